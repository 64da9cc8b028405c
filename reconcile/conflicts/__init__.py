"""Deciding whether a pull request conflicts."""

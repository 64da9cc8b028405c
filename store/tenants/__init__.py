"""Factories, their keys and links, and what each may see."""

"""Knows the state of a GitHub App's repositories, so that gateways need not ask GitHub."""

__version__ = "0.2.0"

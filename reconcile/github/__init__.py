"""Calling GitHub: credentials, quota, and what each kind of failure means."""

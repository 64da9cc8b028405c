"""Stored state: the tables, the one path that changes them, and the queries. All SQL is here."""

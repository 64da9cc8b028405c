"""The two databases, the row mapper and migrations. Nothing here knows GitHub."""

"""The gateway API. Each module under `routes` adds its routes to one table."""

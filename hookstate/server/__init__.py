"""`hookstate serve`: the process, its listener and its metrics."""

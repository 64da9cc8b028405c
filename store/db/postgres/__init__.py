"""PostgreSQL, for several replicas. Only this package imports its driver."""

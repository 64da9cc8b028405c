"""The work queue: enqueueing, leases, and the runs that wait for work."""

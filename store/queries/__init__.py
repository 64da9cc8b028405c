"""Reading stored state. A query that serves a gateway takes the factory whose scope it keeps to."""

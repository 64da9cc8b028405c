"""hookstate beside its peers and its targets. `python -m benchmarks --help` tells how to run it."""

"""Speed and memory, measured. `python -m benchmarks --help` lists the parts."""

"""The benchmarks of docs/speed.md."""

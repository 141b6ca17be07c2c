"""Development tools: benchmarks, reproduction of the papers, and checks. Not installed."""

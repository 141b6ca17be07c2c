"""Optimized forms of `layers/` and `algorithm.py`, with the same results within rounding.

An edited layer is never replaced, and an edited algorithm only if it agrees on `probe.py`'s batch.
"""

"""Tensor operations that both models are built from."""

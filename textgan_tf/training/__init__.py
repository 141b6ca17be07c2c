"""The training system that both models share."""

"""Reproduces the tables and figures of both papers."""

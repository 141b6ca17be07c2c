"""Errors, settings, flags, logging and the batch type. Importing these loads no TensorFlow."""

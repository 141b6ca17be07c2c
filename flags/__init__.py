"""Presets: absl flagfiles, one directory for each model."""

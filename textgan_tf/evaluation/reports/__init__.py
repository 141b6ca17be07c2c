"""The terminal tables and the HTML report."""

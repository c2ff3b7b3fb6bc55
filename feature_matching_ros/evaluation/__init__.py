"""A replay's scores, result files and report."""

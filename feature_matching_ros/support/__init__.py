"""What every package shares: errors, settings, compiled kernels and safe files."""

"""Images: reading them, their pixel formats and their limits."""

"""Place recognition: which photos of a map look like an image."""

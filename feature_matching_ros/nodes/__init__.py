"""A file for each node, and the wiring between them."""

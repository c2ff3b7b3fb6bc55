"""Descriptor distances, nearest-neighbour search, match filters and tracks."""

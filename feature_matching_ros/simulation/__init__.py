"""A small ray-cast street with exact truth."""

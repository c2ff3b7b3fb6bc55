"""Typed topics, and their wire formats."""

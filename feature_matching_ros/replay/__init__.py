"""Plays a recording through the nodes and writes the results."""

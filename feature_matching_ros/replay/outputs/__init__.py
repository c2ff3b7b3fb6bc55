"""Collects the nodes' outputs during a replay: results, debug images and the recorded bag."""

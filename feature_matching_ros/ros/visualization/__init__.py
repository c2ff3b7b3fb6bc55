"""The visualizer's topics, for RViz and the report."""

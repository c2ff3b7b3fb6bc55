"""A node's camera input: from the driver's topics to rectified images."""

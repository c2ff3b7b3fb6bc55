"""Building maps: keyframes, overhead photos and the writer of the map file."""

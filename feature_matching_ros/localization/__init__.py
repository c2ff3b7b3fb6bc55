"""Photo maps, fixes in them, and the filter that joins fixes to odometry."""

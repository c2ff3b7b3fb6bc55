"""The odometry's front end: corners, their depth, and tracks."""

"""Real-time camera perception for ROS 2 vehicles with an ordinary CPU."""

__version__ = "0.3.0"

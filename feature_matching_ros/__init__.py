"""Real-time camera perception for ROS 2 vehicles with an ordinary CPU."""

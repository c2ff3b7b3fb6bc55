"""The inputs beside the camera: an IMU and wheel odometry."""

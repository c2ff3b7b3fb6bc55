"""The motion between frames: IMU preintegration, the wheels, and constant velocity."""

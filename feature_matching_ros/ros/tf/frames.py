"""Being moved to `geometry.frames`."""

from feature_matching_ros.geometry.frames import CameraMount, FrameTree

__all__ = ["CameraMount", "FrameTree"]

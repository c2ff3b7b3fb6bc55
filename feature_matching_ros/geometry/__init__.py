"""Poses, camera models and rectification."""

from feature_matching_ros.geometry.camera import Camera

__all__ = ["Camera"]

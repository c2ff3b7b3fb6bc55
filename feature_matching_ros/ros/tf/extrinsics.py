"""Finds a sensor's pose relative to the camera in a TF tree. This module does not need ROS."""

import numpy as np

from feature_matching_ros.geometry import poses
from feature_matching_ros.geometry.frames import CameraMount, FrameTree


def optical_from_frame(
    tree: FrameTree, frame: str, image_frame: str, camera: CameraMount
) -> np.ndarray | None:
    """The 4x4 pose of `frame` in the camera's optical frame, or None if it is unknown.

    `camera` is the optical frame's mount, which may come from a parameter and not from the tree.
    """
    if not frame:
        return None
    image_frame, prefixed = tree.with_prefix(image_frame, frame)
    if (pose := tree.lookup(image_frame, prefixed)) is not None:
        is_body_frame = tree.is_body_frame(image_frame, tree.lookup(camera.frame, image_frame))
        return poses.BODY_FROM_OPTICAL.T @ pose if is_body_frame else pose
    base_from_frame = tree.lookup(*tree.with_prefix(camera.frame, frame))
    if base_from_frame is None or not camera.is_known:
        return None
    return poses.inverse(camera.base_from_camera) @ base_from_frame

"""Rotates the image of an upside-down or portrait camera, so that vehicles stand upright in it."""

import math

import cv2
import numpy as np

from feature_matching_ros.geometry.camera import Camera

_ROTATIONS = (None, cv2.ROTATE_90_COUNTERCLOCKWISE, cv2.ROTATE_180, cv2.ROTATE_90_CLOCKWISE)
_QUARTER_TURN = np.array([[0, 1], [-1, 0]])  # counter-clockwise, of (u, v)
_MIN_SIDEWAYS_GRAVITY = 0.3  # a camera that looks straight down has no upright


class UprightView:
    """The image rotated by the multiple of 90° that brings the sky to the top.

    `base_from_camera` is the 4x4 pose of the optical frame in a frame with z up. `size` is the
    original image's width and height. The attribute `base_from_camera` is the rotated camera's.
    """

    def __init__(self, base_from_camera: np.ndarray, size: tuple[int, int]) -> None:
        up_u, up_v = base_from_camera[2, :2]
        has_upright = math.hypot(up_u, up_v) > _MIN_SIDEWAYS_GRAVITY
        self.quarter_turns = round(math.atan2(up_u, -up_v) / (math.pi / 2)) % 4 * has_upright
        self._rotation = np.linalg.matrix_power(_QUARTER_TURN, self.quarter_turns)
        self._offset = -np.minimum(self._rotation @ size, 0)  # between the images' corners
        self.base_from_camera = base_from_camera.copy()
        self.base_from_camera[:3, :2] = base_from_camera[:3, :2] @ self._rotation.T

    def image(self, original: np.ndarray) -> np.ndarray:
        code = _ROTATIONS[self.quarter_turns]
        return original if code is None else cv2.rotate(original, code)

    def camera(self, original: Camera) -> Camera:
        """The rotated camera, without a baseline."""
        fx, fy = np.abs(self._rotation @ (original.fx, original.fy)).tolist()
        centre = self._rotation @ (original.cx + 0.5, original.cy + 0.5) + self._offset - 0.5
        return Camera(fx, fy, *centre.tolist())

    def keypoints(self, rows: np.ndarray, original_from_theirs: np.ndarray) -> np.ndarray:
        """Rows of KEYPOINT, with x, y and the inverse depth in the rotated camera's frame.

        `original_from_theirs` is the 3x3 rotation to the original image's frame from that of the
        rows. It is the identity unless they come from another rectification.
        """
        rotation = np.vstack([self._rotation @ original_from_theirs[:2], original_from_theirs[2]])
        if np.abs(rotation - np.eye(3)).max() < 1e-6:
            return rows
        rows = rows.copy()
        x, y, z = rotation[:, :2] @ (rows["x"], rows["y"]) + rotation[:, 2:]
        rows["x"], rows["y"] = x / z, y / z
        rows["inverse_depth"] /= z
        rows["inverse_depth_sigma"] /= z
        return rows

    def original_boxes(self, boxes: np.ndarray) -> np.ndarray:
        """(n, 4) boxes of the upright image, in pixels of the original one."""
        corners = (boxes.reshape(-1, 2, 2) - self._offset) @ self._rotation
        return np.sort(corners, axis=1).reshape(-1, 4)

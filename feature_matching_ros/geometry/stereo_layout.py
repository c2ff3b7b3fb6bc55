"""Stereo pairs in other layouts than left and right: packed in one image, vertical, or in TF."""

import dataclasses

import cv2
import numpy as np

from feature_matching_ros.geometry import poses
from feature_matching_ros.geometry.calibration import Calibration
from feature_matching_ros.geometry.camera import Camera, are_rectified_pair
from feature_matching_ros.geometry.frames import FrameTree
from feature_matching_ros.geometry.rig import stereo_rectify

_PRESUMED_SIZE_TOLERANCE = 0.15


def unpack_pair(
    image: np.ndarray, calibration: Calibration
) -> tuple[np.ndarray, np.ndarray] | None:
    """The halves of an image that is twice as wide, or twice as high, as its calibration says."""
    height, width = image.shape[:2]
    expected = np.array(calibration.image_size)
    tolerance = 0.5 if calibration.width else _PRESUMED_SIZE_TOLERANCE * expected
    if width % 2 == 0 and (abs(expected - (width // 2, height)) < tolerance).all():
        return image[:, : width // 2], image[:, width // 2 :]
    if height % 2 == 0 and (abs(expected - (width, height // 2)) < tolerance).all():
        return image[: height // 2], image[height // 2 :]
    return None


def needs_extrinsics(left: Calibration, right: Calibration) -> bool:
    """Whether each camera was calibrated on its own, so that the two P matrices are no pair."""
    has_baseline = not np.array_equal(left.projection[:2, 3], right.projection[:2, 3])
    return not (has_baseline and are_rectified_pair(left.projection, right.projection))


def pair_from_tf(
    left: Calibration,
    right: Calibration,
    tree: FrameTree,
    frames: tuple[str, str],
    is_rectified: bool,
) -> tuple[Calibration, Calibration] | None:
    """Stereo-rectifies by TF between the frames that the images name. None if it has no baseline.

    `is_rectified` says that each image has been undistorted on its own already.
    """
    left_frame, right_frame = tree.with_prefix(*frames)
    right_from_left = tree.lookup(right_frame, left_frame)
    if right_from_left is None or not right_from_left[:3, 3].any():
        return None
    # A baseline along y or z is that of body frames, with x along the lens, or of a vertical pair.
    axis = abs(right_from_left[:3, 3]).argmax()
    if axis == 2 or (axis == 1 and "optical" not in left_frame.lower()):
        optical_from_body = poses.inverse(poses.BODY_FROM_OPTICAL)
        right_from_left = optical_from_body @ right_from_left @ poses.BODY_FROM_OPTICAL
    if is_rectified:
        left, right = left.undistorted(), right.undistorted()
    return stereo_rectify(left, right, right_from_left)


@dataclasses.dataclass(frozen=True)
class Orientation:
    """A rotation by 90° of both images, which makes a vertical baseline horizontal."""

    quarter_turns: int  # 1: counterclockwise, for a second camera below; -1: above; 0: none
    width: int  # before the rotation
    height: int

    @classmethod
    def of(cls, left: Calibration, right: Calibration | None) -> "Orientation":
        x, y = (0, 0) if right is None else (left.projection - right.projection)[:2, 3]
        return cls(int(np.sign(y)) if abs(y) > abs(x) else 0, left.width, left.height)

    @property
    def rotated_from_rectified(self) -> np.ndarray:
        """The 4x4 rotation about the optical axis."""
        pose = np.eye(4)
        if self.quarter_turns:
            pose[:2, :2] = [[0, self.quarter_turns], [-self.quarter_turns, 0]]
        return pose

    def image(self, image: np.ndarray) -> np.ndarray:
        if not self.quarter_turns:
            return image
        is_clockwise = self.quarter_turns < 0
        return cv2.rotate(
            image, cv2.ROTATE_90_CLOCKWISE if is_clockwise else cv2.ROTATE_90_COUNTERCLOCKWISE
        )

    def pixels(self, pixels: np.ndarray) -> np.ndarray:
        """Rectified pixels (n, 2) as pixels (n, 2) of the rotated image."""
        return pixels @ self._rotated_from_pixel[:2, :2].T + self._rotated_from_pixel[:2, 2]

    def camera(self, left: Calibration, right: Calibration | None) -> tuple[Camera, bool]:
        """The rotated camera, and whether the baseline's sign had to be changed for it."""
        projections = [
            self._rotated_from_pixel @ each.projection @ self.rotated_from_rectified.T
            for each in (left, right)
            if each
        ]
        if has_other_sign := bool(projections[0][0, 3] < projections[-1][0, 3]):
            projections = [each * [1, 1, 1, -1] for each in projections]
        return Camera.from_projections(*projections), has_other_sign

    @property
    def _rotated_from_pixel(self) -> np.ndarray:
        matrix = self.rotated_from_rectified[:3, :3].copy()
        matrix[:2, 2] = {0: (0, 0), 1: (0, self.width - 1), -1: (self.height - 1, 0)}[
            self.quarter_turns
        ]
        return matrix

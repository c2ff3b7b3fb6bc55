"""From the images that a driver gives to those of the pinhole `Camera` that algorithms see."""

import dataclasses
import functools
import re

import cv2
import numpy as np

from feature_matching_ros.geometry.calibration import Calibration
from feature_matching_ros.geometry.camera import Camera
from feature_matching_ros.geometry.depth_registration import depth_at_size
from feature_matching_ros.geometry.poses import pose_from
from feature_matching_ros.geometry.stereo_rows import matching_pixels, row_error_px
from feature_matching_ros.support.errors import InputError

RECTIFY_MODES = ("auto", "always", "never")
BORDER_MARGIN_PX = 8  # a corner nearer than this to the black border may be made by it
MAX_ROW_ERROR = 0.025  # of the focal length; the extractor corrects a smaller offset
FRAMES_BETWEEN_CHECKS = 10  # while the scene is too bare to check the rows


@dataclasses.dataclass(frozen=True)
class RectifiedImages:
    """One exposure, ready for the algorithms."""

    camera: Camera
    image: np.ndarray
    right: np.ndarray | None
    depth_m: np.ndarray | None
    mask: np.ndarray | None  # nonzero where the image is usable; None if all of it is
    optical_from_rectified: np.ndarray  # 4x4; TF knows the first frame, and `camera` the second


def is_named_rectified(topic: str) -> bool:
    """True for `image_rect` and `color/rect/image`, but not for `direct` or `unrectified`."""
    return bool(re.search(r"(?<![A-Za-z])rect|Rect", topic))


def _has_baseline_on_the_left(projections: list[np.ndarray]) -> bool:
    """An OAK-D gives each side the other's P. So do swapped topics: only the images can tell."""
    left, right = projections[0], projections[-1]
    return bool(left[0, 3] < 0 == right[0, 3]) and np.allclose(left[:, :3], right[:, :3])


class Warp:
    """One camera's rectification as a look-up table."""

    def __init__(self, calibration: Calibration) -> None:
        self._calibration = calibration
        self._columns, self._rows = calibration.raw_pixels()

    def image(self, raw: np.ndarray) -> np.ndarray:
        return cv2.remap(raw, self._columns, self._rows, cv2.INTER_LINEAR)

    def nearest(self, raw: np.ndarray) -> np.ndarray:
        """For values that must not be blended."""
        return cv2.remap(raw, self._columns, self._rows, cv2.INTER_NEAREST)

    def depth(self, raw_m: np.ndarray) -> np.ndarray:
        return self.nearest(raw_m) / self._raw_depth_per_rectified

    @functools.cached_property
    def _raw_depth_per_rectified(self) -> np.ndarray:
        """Depth is along the optical axis, which rectification turns."""
        calibration = self._calibration
        axis = calibration.rectified_from_optical[:, 2] @ np.linalg.inv(
            calibration.projection[:, :3]
        )
        rows, columns = np.ogrid[: calibration.height, : calibration.width]
        return (axis[0] * columns + axis[1] * rows + axis[2]).astype(np.float32)

    def valid(self) -> np.ndarray:
        """Where the lens saw something. Far out, a polynomial folds back into the image."""
        seen = self.nearest(np.full(self._rows.shape, 255, np.uint8))
        across = [np.diff(table[1:], axis=1) for table in (self._columns, self._rows)]
        down = [np.diff(table[:, 1:], axis=0) for table in (self._columns, self._rows)]
        is_mirrored = across[0] * down[1] <= across[1] * down[0]
        seen[1:, 1:][is_mirrored] = 0
        seen[0], seen[:, 0] = seen[:2].min(axis=0), seen[:, :2].min(axis=1)
        _, labels = cv2.connectedComponents(seen, connectivity=4)
        centre = labels[labels.shape[0] // 2, labels.shape[1] // 2]
        if not centre:
            raise InputError("the calibration is wrong: the middle of the rectified image is empty")
        seen[labels != centre] = 0
        return cv2.erode(seen, np.ones((2 * BORDER_MARGIN_PX + 1,) * 2, np.uint8))


class Rectifier:
    """Rectifies the images of one camera or pair, unless they are rectified already.

    `topic` is the image's resolved name. `mask` is nonzero where the given image is usable.
    Make a new one when a calibration changes.
    """

    def __init__(
        self,
        left: Calibration,
        right: Calibration | None = None,
        mode: str = "auto",
        topic: str = "",
        mask: np.ndarray | None = None,
    ) -> None:
        self._given = [left] if right is None else [left, right]
        self._given_mask = mask
        if mode == "auto" and is_named_rectified(topic):
            mode = "never"
        self._mode = mode
        self._shape: tuple[int, ...] = ()

    def rectify(
        self, image: np.ndarray, right: np.ndarray | None = None, depth_m: np.ndarray | None = None
    ) -> RectifiedImages:
        """Takes grey images. `right` goes with a right calibration."""
        height, width = image.shape[:2]
        if right is not None and right.shape != image.shape:
            raise InputError(
                f"the left image is {width}x{height}, and the right one "
                f"{right.shape[1]}x{right.shape[0]}"
            )
        if image.shape != self._shape:
            self._fit(width, height)
            self._shape = image.shape
        if right is not None and not self._rows_checked:
            self._check_rows(image, right)
            if self._may_be_swapped and not self._rows_checked:
                raise InputError(
                    "left and right may be swapped: the baseline is in the left camera_info, "
                    "and the images show too little to tell"
                )
        if depth_m is not None:
            depth_m = depth_at_size(depth_m, width, height)
        if self._warps:
            image = self._warps[0].image(image)
            right = None if right is None else self._warps[1].image(right)
            depth_m = None if depth_m is None else self._warps[0].depth(depth_m)
        return RectifiedImages(
            self._camera, image, right, depth_m, self._mask, self._optical_from_rectified
        )

    def _fit(self, width: int, height: int) -> None:
        calibrations = [given.for_image(width, height) for given in self._given]
        projections = [each.projection for each in calibrations]
        self._may_be_swapped = _has_baseline_on_the_left(projections)
        self._camera = Camera.from_projections(*projections[:: -1 if self._may_be_swapped else 1])
        self._calibrations = calibrations
        self._rows_checked, self._frames_to_check = False, 0
        is_raw = not all(each.looks_rectified for each in calibrations)
        self._prepare(self._mode == "always" or (self._mode == "auto" and is_raw))

    def _prepare(self, is_raw: bool) -> None:
        left, mask = self._calibrations[0], self._given_mask
        if mask is not None and mask.shape != (left.height, left.width):
            raise InputError(
                f"the mask is {mask.shape[1]}x{mask.shape[0]}, "
                f"and the image {left.width}x{left.height}"
            )
        self._warps = [Warp(each) for each in self._calibrations] if is_raw else []
        self._optical_from_rectified = np.eye(4)
        if is_raw:
            self._optical_from_rectified = pose_from(left.rectified_from_optical.T, 0)
            valid = self._warps[0].valid()
            mask = valid if mask is None else valid & self._warps[0].nearest(mask)
        self._mask = None if mask is None or mask.all() else mask

    def _check_rows(self, left: np.ndarray, right: np.ndarray) -> None:
        """Lets the images say whether they are raw, as drivers' names and calibrations mislead."""
        self._frames_to_check -= 1
        if self._frames_to_check > 0:
            return
        as_given = matching_pixels(left, right)
        if as_given is None:
            self._frames_to_check = FRAMES_BETWEEN_CHECKS
            return
        if_raw = tuple(map(Calibration.rectify_points, self._calibrations, as_given))
        assumed, other = (if_raw, as_given) if self._warps else (as_given, if_raw)
        other_is_better = row_error_px(*other) < row_error_px(*assumed) / 2 - 0.05
        if other_is_better and self._mode == "auto":
            self._prepare(is_raw=not self._warps)
            assumed, other_is_better = other, False
        limit = 1 / 300 if other_is_better else MAX_ROW_ERROR
        if (error_px := row_error_px(*assumed)) > limit * self._camera.fy:
            cure = f"set rectify to {'never' if self._warps else 'always'}"
            raise InputError(
                f"the rows of the left and right images do not line up, by {error_px:.1f} px: "
                + (cure if other_is_better else "the calibration is wrong, or they are swapped")
            )
        disparity_px = assumed[0][:, 0] - assumed[1][:, 0] - self._camera.disparity_at_infinity_px
        if (usual_px := float(np.median(disparity_px))) < -1:
            raise InputError("the left and right images are swapped: the disparities are negative")
        self._rows_checked = not self._may_be_swapped or usual_px > 1

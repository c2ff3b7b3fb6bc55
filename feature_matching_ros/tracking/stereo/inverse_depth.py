"""Inverse depth of keypoints from a stereo pair, unless the pair is faulty."""

import functools

import numpy as np

from feature_matching_ros.geometry.camera import Camera
from feature_matching_ros.support.errors import InputError
from feature_matching_ros.support.kernels import kernel
from feature_matching_ros.tracking.keypoints import off_axis_factor
from feature_matching_ros.tracking.pyramid import Pyramid
from feature_matching_ros.tracking.stereo.disparity import measure_disparity
from feature_matching_ros.tracking.stereo.exposures import FreezeDetector, LagDetector, MeasuredPair
from feature_matching_ros.tracking.stereo.row_offset import RowOffset

# What a slanted or partly hidden window adds to a disparity. It repeats along a track.
_DISPARITY_FLOOR_PX = 0.2
_NARROWEST_PX = 1280  # small images can afford to search a larger share
_HEALTHY_SHARE, _LEAST_MATCHES = 0.3, 20
_MAX_ROW_OFFSET_PX = 1.0


class StereoDepth:
    def __init__(self) -> None:
        self._freezes, self._lags = FreezeDetector(), LagDetector()
        self._rows, self._has_matched = RowOffset(), False

    def fill_in(
        self,
        keypoints: np.ndarray,
        windows: np.ndarray,
        left: Pyramid,
        right: Pyramid,
        camera: Camera,
        max_disparity: float,
    ) -> None:
        if not camera.baseline_m:
            raise InputError("a right image was given, but the camera has no baseline")
        if frozen := self._freezes.frozen_side(left, right):
            self._lags = LagDetector()  # which checks at once: a lag begins with a repeat
            raise InputError(f"the {frozen} image is frozen: it repeats while the other changes")
        at_infinity = camera.disparity_at_infinity_px / left.fine_step
        most = at_infinity + max_disparity * max(left.fine.shape[1], _NARROWEST_PX)
        in_range = functools.partial(measure_disparity, least=at_infinity, most=most)
        focal_px, match_rows = camera.fy / left.fine_step, functools.partial(in_range, left, right)
        disparities = self._rows.measure(
            match_rows, windows, left.fine.shape, focal_px, left.coarse_step
        )
        pair, plane = MeasuredPair(left, right, windows, disparities), self._rows.plane
        measure = functools.partial(in_range, plane=self._rows.usual_plane)
        per_pixel = left.fine_step / (camera.fx * camera.baseline_m)
        by_roll = self._rows.roll(left.fine.shape) * focal_px
        found, row_offset = _store_disparity(
            pair.disparities, at_infinity, by_roll, per_pixel, keypoints
        )
        if late := self._lags.late_side(pair, found / max(len(windows), 1), measure):
            raise InputError(
                f"the {late} image is a frame older than the other, though their stamps agree: "
                "the cameras are not synchronised"
            )
        if found < _HEALTHY_SHARE * len(windows):
            swapped = measure_disparity(left, right, windows, plane, -most, -at_infinity)
            if np.isfinite(swapped[:, 0]).sum() > max(
                2 * found, 0.2 * len(windows), _LEAST_MATCHES
            ):
                raise InputError("near things lie the wrong way: left and right images are swapped")
        if found <= _LEAST_MATCHES:
            return
        if row_offset <= _MAX_ROW_OFFSET_PX:
            self._has_matched |= found > _HEALTHY_SHARE * len(windows)
        elif self._has_matched:  # the matches are false, as on a pattern that is too near
            keypoints["inverse_depth"], keypoints["inverse_depth_sigma"] = np.nan, np.inf
        else:
            raise InputError(
                f"the left and right rows are {row_offset * left.fine_step:.1f} px apart: "
                "the images are not rectified, or the calibration is not theirs"
            )


@kernel
def _store_disparity(
    measured: np.ndarray,
    at_infinity: float,
    by_roll: float,
    per_pixel: float,
    keypoints: np.ndarray,
) -> tuple[int, float]:
    """Returns how many keypoints have a depth, and how far their rows are off on average.

    `by_roll` is the disparity that the right camera's roll adds at y = 1.
    """
    found, row_offsets = 0, 0.0
    for index in range(len(measured)):
        if not np.isnan(measured[index, 0]):
            keypoint = keypoints[index]
            disparity = measured[index, 0] - at_infinity - by_roll * keypoint["y"]
            keypoint["inverse_depth"] = disparity * per_pixel
            floor_px = _DISPARITY_FLOOR_PX * off_axis_factor(keypoint["x"], keypoint["y"])
            sigma_px = np.sqrt(measured[index, 1] + floor_px**2)
            keypoint["inverse_depth_sigma"] = sigma_px * per_pixel
            found += 1
            row_offsets += abs(measured[index, 2])
    return found, row_offsets / max(found, 1)

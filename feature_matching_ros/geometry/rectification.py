"""From the images that a driver gives to those of the pinhole `Camera` that algorithms see."""

import dataclasses
import re
from collections.abc import Callable, Hashable

import numpy as np

from feature_matching_ros.geometry.calibration import Calibration
from feature_matching_ros.geometry.camera import Camera
from feature_matching_ros.geometry.checks import intrinsics, lens_model, stereo_rows
from feature_matching_ros.geometry.checks.depth import RANGE_WARNING, DepthCheck
from feature_matching_ros.geometry.checks.depth_registration import depth_at_size
from feature_matching_ros.geometry.checks.schedule import Schedule
from feature_matching_ros.geometry.poses import pose_from
from feature_matching_ros.geometry.stereo_layout import Orientation, unpack_pair
from feature_matching_ros.geometry.warp import Warp
from feature_matching_ros.support.errors import InputError

RECTIFY_MODES = ("auto", "always", "never")
MAX_ROW_ERROR = 0.025  # of the focal length; the extractor corrects a smaller offset
_MAX_AVOIDABLE_ROW_ERROR = 1 / 300  # where another `rectify` would do better
_UNKNOWN_SIDES = (
    "left and right may be swapped: the baseline in camera_info has the other sign, "
    "and the images show too little to tell"
)

# Calls the function, or reuses the result of another node with the same image and key.
Share = Callable[[Hashable, Callable[[], np.ndarray]], np.ndarray]


@dataclasses.dataclass(frozen=True)
class RectifiedImages:
    """One exposure, ready for the algorithms. All its images have the same height and width."""

    camera: Camera
    image: np.ndarray
    right: np.ndarray | None
    depth_m: np.ndarray | None  # along the optical axis; 0, NaN or infinite where unknown
    mask: np.ndarray | None  # nonzero where the image is usable; None if all of it is
    optical_from_rectified: np.ndarray  # 4x4; TF has the optical frame, `camera` the rectified one
    warnings: tuple[str, ...] = ()  # what is wrong with the input, and has been corrected


def is_named_rectified(topic: str) -> bool:
    """True for `image_rect` and `color/rect/image`, but not for `direct` or `unrectified`."""
    return bool(re.search(r"(?<![A-Za-z])rect|Rect", topic))


class Rectifier:
    """Rectifies the images of one camera or pair, unless they are rectified already.

    Drivers' names and calibrations mislead, so the first images are tested against them.
    `topic` is the image's resolved name. `mask` is nonzero where the given image is usable.
    Without `check`, only a pair's rows are tested. Make a new one when a calibration changes.
    """

    def __init__(
        self,
        left: Calibration,
        right: Calibration | None = None,
        mode: str = "auto",
        topic: str = "",
        mask: np.ndarray | None = None,
        check: bool = True,
    ) -> None:
        self._given = [left] if right is None else [left, right]
        self._given_mask, self._check = mask, check
        if mode == "auto":
            mode = "always" if left.is_raw else "never" if is_named_rectified(topic) else mode
        self._mode = mode
        self._shape: tuple[int, ...] = ()

    def rectify(
        self,
        image: np.ndarray,
        right: np.ndarray | None = None,
        depth_m: np.ndarray | None = None,
        share: Share = lambda _, compute: compute(),
    ) -> RectifiedImages:
        """Takes 8-bit images, grey for a pair, and float32 depth in metres.

        `right` goes with a right calibration. `image` may also hold both, side by side.
        """
        if right is None and image.shape[:2] != self._shape:
            image, right = self._unpacked(image)
        height, width = image.shape[:2]
        self._examine(image, right)
        if depth_m is not None:
            depth_m = self._checked_depth(image, depth_at_size(depth_m, width, height))
        if self._warps:
            raw, warp = image, self._warps[0]
            image = share(warp.calibration, lambda: warp.image(raw))
            right = None if right is None else self._warps[1].image(right)
            depth_m = None if depth_m is None else warp.depth(depth_m)
        return RectifiedImages(
            self._camera,
            self._orientation.image(image),
            None if right is None else self._orientation.image(right),
            None if depth_m is None else self._orientation.image(depth_m),
            self._mask,
            self._optical_from_rectified,
            self._warnings(),
        )

    def is_raw(self, image: np.ndarray, right: np.ndarray | None = None) -> bool:
        """Whether `rectify` takes these images as raw."""
        self._examine(image, right)
        return self._is_raw

    def _examine(self, image: np.ndarray, right: np.ndarray | None) -> None:
        height, width = image.shape[:2]
        if right is not None and right.shape != image.shape:
            raise InputError(
                f"the left image is {width}x{height}, and the right one "
                f"{right.shape[1]}x{right.shape[0]}"
            )
        if (height, width) != self._shape:
            self._shape = ()
            self._fit(width, height)
            self._shape = height, width
        self._check_lens(image)
        if right is not None:
            self._check_pair(image, right)

    def _unpacked(self, image: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
        if (halves := unpack_pair(image, self._given[0])) is None:
            return image, None
        left, right = map(np.ascontiguousarray, halves)
        return left, right if len(self._given) == 2 else None

    def _fit(self, width: int, height: int) -> None:
        self._declared = [given.for_image(width, height) for given in self._given]
        self._calibrations, left = self._declared, self._declared[0]
        is_raw = self._mode == "always" or (
            self._mode == "auto"
            and not all(each.looks_rectified for each in self._declared)
            and not intrinsics.has_lens_of_a_larger_image(left)
        )
        if self._check:
            whole = self._given[0] if self._given[0].width else left
            intrinsics.check_resolution(whole if is_raw else whole.undistorted())
        self._orientation = Orientation.of(left, self._right)
        self._prepare(is_raw)
        self._lens, self._lens_schedule = "", Schedule()
        self._pair_fault = _UNKNOWN_SIDES if self._has_other_sign else ""
        self._pair_schedule = Schedule()
        self._depth_check: DepthCheck | None = None

    @property
    def _right(self) -> Calibration | None:
        return self._calibrations[1] if len(self._calibrations) == 2 else None

    def _prepare(self, is_raw: bool) -> None:
        left, mask, orientation = self._calibrations[0], self._given_mask, self._orientation
        self._camera, self._has_other_sign = orientation.camera(left, self._right)
        if mask is not None and mask.shape != (left.height, left.width):
            if (halves := unpack_pair(mask, left)) is None:
                raise InputError(
                    f"the mask is {mask.shape[1]}x{mask.shape[0]}, "
                    f"and the image {left.width}x{left.height}"
                )
            mask = np.ascontiguousarray(halves[0])
        self._is_raw, self._warps = is_raw, list[Warp]()
        self._optical_from_rectified = orientation.rotated_from_rectified.T.copy()
        if is_raw and not all(each.is_identity for each in self._calibrations):
            self._warps = [Warp(each) for each in self._calibrations]
            optical_from_unrotated = pose_from(left.rectified_from_optical.T, 0)
            self._optical_from_rectified = optical_from_unrotated @ self._optical_from_rectified
            valid = self._warps[0].valid()
            mask = valid if mask is None else valid & self._warps[0].nearest(mask)
        self._mask = None if mask is None or mask.all() else orientation.image(mask)

    def _lenses(self) -> dict[str, Calibration | None]:
        """What the left image may show, the most likely first."""
        declared = self._declared[0]
        if not self._check or self._mode == "never" or declared.is_raw:
            return {}
        lenses: dict[str, Calibration | None] = {"declared": declared}
        if self._mode == "auto" and declared.has_distortion and self._right is None:
            is_likely = intrinsics.has_lens_of_a_larger_image(declared)
            lenses = {"undistorted": None} | lenses if is_likely else lenses | {"undistorted": None}
        if all(map(lens_model.relabelled, self._declared)):
            other = {"relabelled": lens_model.relabelled(declared)}
            lenses = other | lenses if lens_model.has_fisheye_terms(declared) else lenses | other
        return lenses

    def _check_lens(self, image: np.ndarray) -> None:
        if self._lens_schedule.is_due():
            lenses = self._lenses()
            presumed = next(iter(lenses), "")
            best = lens_model.best_lens(image, lenses) if len(lenses) > 1 else presumed
            self._lens_schedule.is_done = best == presumed
            best = best or self._lens or presumed
            if best != (self._lens or presumed) or (best == "relabelled" and not self._lens):
                self._lens, self._calibrations = best, self._declared
                if best == "relabelled":
                    self._calibrations = [*filter(None, map(lens_model.relabelled, self._declared))]
                self._prepare(is_raw=best != "undistorted")
        if self._lens == "relabelled" and not self._declared[0].has_distortion:
            self._lens_schedule.hurry()
            raise InputError(
                "straight edges are bent as by a fisheye lens, but the calibration has no "
                "distortion: calibrate it with the equidistant model"
            )

    def _check_pair(self, left: np.ndarray, right: np.ndarray) -> None:
        if self._pair_schedule.is_due() and (matches := stereo_rows.matching_pixels(left, right)):
            self._pair_fault = self._fault_of_rows(matches) or self._fault_of_sides(matches)
            self._pair_schedule.is_done = not self._pair_fault
        if self._pair_fault:
            self._pair_schedule.hurry()
            raise InputError(self._pair_fault)

    def _rectified(self, matches: stereo_rows.Matches, is_raw: bool) -> stereo_rows.Matches:
        in_left, in_right = (
            self._orientation.pixels(calibration.rectify_points(pixels) if is_raw else pixels)
            for calibration, pixels in zip(self._calibrations, matches, strict=True)
        )
        return in_left, in_right

    def _fault_of_rows(self, matches: stereo_rows.Matches) -> str:
        """Takes the pair as raw or as rectified, whichever aligns its rows."""
        assumed, other = (self._rectified(matches, raw) for raw in (self._is_raw, not self._is_raw))
        other_is_better = stereo_rows.is_better_aligned(other, assumed)
        if other_is_better and self._mode == "auto":
            self._prepare(not self._is_raw)
            assumed, other_is_better = other, False
        limit = _MAX_AVOIDABLE_ROW_ERROR if other_is_better else MAX_ROW_ERROR
        if (error_px := stereo_rows.row_error_px(*assumed)) <= limit * self._camera.fy:
            return ""
        advice = f"set rectify to {'never' if self._is_raw else 'always'}"
        return f"the rows of the left and right images do not line up, by {error_px:.1f} px: " + (
            advice if other_is_better else "the calibration is wrong, or they are swapped"
        )

    def _fault_of_sides(self, matches: stereo_rows.Matches) -> str:
        """The disparities show which camera is which, whatever the baseline's sign says."""
        in_left, in_right = self._rectified(matches, self._is_raw)
        disparity_px = np.median((in_left - in_right)[:, 0]) - self._camera.disparity_at_infinity_px
        if disparity_px < -1 and self._orientation.quarter_turns:
            self._orientation = dataclasses.replace(
                self._orientation, quarter_turns=-self._orientation.quarter_turns
            )
            self._prepare(self._is_raw)
        elif disparity_px < -1:
            return "the left and right images are swapped: the disparities are negative"
        elif disparity_px <= 1 and self._has_other_sign:
            return _UNKNOWN_SIDES
        return ""

    def _checked_depth(self, image: np.ndarray, depth_m: np.ndarray) -> np.ndarray:
        left = self._calibrations[0]
        if not self._check:
            return depth_m
        if self._depth_check is None:
            matrix = left.camera_matrix if self._is_raw else left.projection
            self._depth_check = DepthCheck(matrix, left.width, left.height)
        return self._depth_check.corrected(image, depth_m)

    def _warnings(self) -> tuple[str, ...]:
        warnings = (RANGE_WARNING,) if self._depth_check and self._depth_check.is_range else ()
        if self._lens != "relabelled":
            return warnings
        declared, found = (
            each[0].distortion_model for each in (self._declared, self._calibrations)
        )
        return (
            *warnings,
            f"the distortion model is given as {declared}, but its coefficients fit this lens "
            f"only as those of the {found} model, which is used: correct distortion_model",
        )

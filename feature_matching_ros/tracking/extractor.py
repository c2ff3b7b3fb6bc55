"""From one camera frame to its table of keypoints."""

import dataclasses
import math

import numpy as np

from feature_matching_ros.geometry.camera import Camera
from feature_matching_ros.support.errors import InputError
from feature_matching_ros.support.kernels import kernel
from feature_matching_ros.support.lanes import WINDOW
from feature_matching_ros.support.settings import Settings, setting
from feature_matching_ros.tracking import projector
from feature_matching_ros.tracking.corners import (
    BORDER,
    corner_strength,
    find_peaks,
    strongest_peaks,
)
from feature_matching_ros.tracking.depth import sample_depth
from feature_matching_ros.tracking.description import describe
from feature_matching_ros.tracking.keypoints import KEYPOINT, MAX_KEYPOINTS, off_axis_factor
from feature_matching_ros.tracking.pyramid import Pyramid, build_pyramid
from feature_matching_ros.tracking.stereo.inverse_depth import StereoDepth

_CENTRE = (WINDOW - 1) / 2
# A depth camera's colour has a rolling shutter, and is not exposed together with its depth.
_IMAGE_SIGMA_PX, _RGBD_IMAGE_SIGMA_PX = 0.05, 0.5


@dataclasses.dataclass(frozen=True)
class ExtractorSettings(Settings):
    max_keypoints: int = setting(
        1000, "The most keypoints kept in a frame.", limits=(50, MAX_KEYPOINTS)
    )
    min_corner_contrast: float = setting(
        0.7, "A corner's least gradient, in grey levels a pixel.", limits=(0.1, 50.0)
    )
    max_disparity: float = setting(
        0.09, "The stereo search covers at least this share of the width.", limits=(0.01, 0.5)
    )


class FeatureExtractor:
    """Finds and describes corners, and measures their depth."""

    def __init__(self, camera: Camera, settings: ExtractorSettings | None = None) -> None:
        if not isinstance(camera, Camera):
            raise InputError(f"camera must be a geometry.Camera, not {type(camera).__name__}")
        self.camera = camera
        self.settings = settings or ExtractorSettings()
        self.warnings: tuple[str, ...] = ()  # of the last frame
        self._stereo, self._dots = StereoDepth(), projector.DotDetector()

    def extract(
        self,
        left: np.ndarray,
        right: np.ndarray | None = None,
        depth_m: np.ndarray | None = None,
        mask: np.ndarray | None = None,
    ) -> np.ndarray:
        """Takes rectified images, and gives `KEYPOINT` rows. A mask is zero where not to look.

        With a right image, a depth image is not used.
        """
        pyramid = self._pyramid(left)
        _check_sizes(left, {"right image": right, "depth image": depth_m, "mask": mask})
        return self._describe(self._corners(pyramid, mask), pyramid, right, depth_m)

    def inverse_depths(
        self,
        pixels: np.ndarray,
        left: np.ndarray,
        right: np.ndarray | None = None,
        depth_m: np.ndarray | None = None,
    ) -> np.ndarray:
        """At pixels (u, v) of the caller's choice; NaN near the border and where unknown."""
        pyramid = self._pyramid(left)
        _check_sizes(left, {"right image": right, "depth image": depth_m})
        coarse = (pixels + 0.5) / (pyramid.fine_step * pyramid.coarse_step) - 0.5
        far_edges = np.array(pyramid.coarse.shape[::-1]) - 1 - BORDER
        inside = ((coarse >= BORDER) & (coarse <= far_edges)).all(axis=1)
        peaks = np.pad(coarse[inside], ((0, 0), (0, 1))).astype(np.float32)
        inverse_depths = np.full(len(pixels), np.nan)
        inverse_depths[inside] = self._describe(peaks, pyramid, right, depth_m)["inverse_depth"]
        return inverse_depths

    def _pyramid(self, image: np.ndarray) -> Pyramid:
        return build_pyramid(image, self.settings.max_keypoints)

    def _describe(
        self,
        peaks: np.ndarray,
        pyramid: Pyramid,
        right: np.ndarray | None,
        depth_m: np.ndarray | None,
    ) -> np.ndarray:
        keypoints = np.empty(len(peaks), KEYPOINT)
        camera = self.camera
        intrinsics = float(camera.fx), float(camera.fy), float(camera.cx), float(camera.cy)
        no_depth_sigma = math.nan if right is None and depth_m is None else math.inf
        steps = pyramid.fine_step, pyramid.coarse_step
        sigma_px = _IMAGE_SIGMA_PX if right is not None or depth_m is None else _RGBD_IMAGE_SIGMA_PX
        windows = _place(peaks, *steps, intrinsics, sigma_px, no_depth_sigma, keypoints)
        keypoints["baseline"] = 0.0 if right is None else camera.baseline_m
        describe(pyramid.fine, pyramid.coarse, pyramid.coarse_step, windows, keypoints)
        if right is not None:
            pair = pyramid, self._pyramid(right)
            self._stereo.fill_in(keypoints, windows, *pair, camera, self.settings.max_disparity)
        elif depth_m is not None:
            if (depth_m := np.asarray(depth_m)).dtype.kind != "f":
                raise InputError(f"depth must be in metres, as floats, not {depth_m.dtype}")
            sample_depth(
                np.require(depth_m, np.float32, ["C", "W"]), 3 * pyramid.fine_step, keypoints
            )
        return keypoints

    def _corners(self, pyramid: Pyramid, mask: np.ndarray | None) -> np.ndarray:
        wanted = self.settings.max_keypoints
        radius = max(1, round((math.sqrt(pyramid.coarse.size / wanted) * 0.75 - 1) / 2))
        least = self.settings.min_corner_contrast**2
        peaks = find_peaks(corner_strength(pyramid.coarse), radius, least)
        if mask is not None:
            peaks = peaks[_clear_of_mask(peaks, pyramid, np.asarray(mask))]
        strongest, self.warnings = strongest_peaks(peaks, wanted), ()
        if self._dots.has_dots(pyramid, strongest):
            is_clear = projector.clear_of_dots(pyramid, peaks)
            strongest, self.warnings = (
                strongest_peaks(peaks[is_clear], wanted),
                (projector.WARNING,),
            )
        return strongest


def warm_up() -> None:
    """Compiles or loads every kernel."""
    image = np.random.default_rng(0).integers(0, 256, (500, 500), np.uint8)  # it gets halved
    extractor = FeatureExtractor(Camera(1.0, 1.0, 0.0, 0.0, 1.0))
    extractor.extract(image, image)
    extractor.extract(image, depth_m=image.astype(np.float32))


def _check_sizes(left: np.ndarray, others: dict[str, np.ndarray | None]) -> None:
    for name, other in others.items():
        if other is None:
            continue
        shape = np.shape(other)[:2] if name == "right image" else np.shape(other)
        if len(shape) != 2:
            raise InputError(f"the {name} must be one plane of pixels, not of the shape {shape}")
        if shape != np.shape(left)[:2]:
            size, other_size = ("x".join(map(str, s[::-1])) for s in (np.shape(left)[:2], shape))
            raise InputError(f"the {name} is {other_size}, but the image is {size}")


def _clear_of_mask(peaks: np.ndarray, pyramid: Pyramid, mask: np.ndarray) -> np.ndarray:
    """Tries the middle, sides and corners of each window, as a mask's own edge makes corners."""
    step = pyramid.fine_step * pyramid.coarse_step
    columns, rows = ((peaks[:, :2].T + 0.5) * step).astype(int)
    around = np.array([-1, 0, 1]) * (WINDOW // 2 + 1) * pyramid.fine_step
    return mask[rows + around[:, None, None], columns + around[:, None]].all(axis=(0, 1))


@kernel
def _place(
    peaks: np.ndarray,
    fine_step: int,
    coarse_step: int,
    intrinsics: tuple[float, float, float, float],
    sigma_px: float,
    no_depth_sigma: float,
    keypoints: np.ndarray,
) -> np.ndarray:
    """Puts each keypoint in the middle of the nearest fine window, and returns their top lefts."""
    fx, fy, cx, cy = intrinsics
    windows = np.empty((len(peaks), 2), np.int64)
    for index in range(len(peaks)):
        for axis in range(2):
            windows[index, axis] = int((peaks[index, axis] + 0.5) * coarse_step - _CENTRE)
        u = (windows[index, 0] + _CENTRE + 0.5) * fine_step - 0.5
        v = (windows[index, 1] + _CENTRE + 0.5) * fine_step - 0.5
        keypoint = keypoints[index]
        keypoint["u"], keypoint["v"] = u, v
        keypoint["x"], keypoint["y"] = (u - cx) / fx, (v - cy) / fy
        keypoint["sigma"] = (
            sigma_px * fine_step / fx * off_axis_factor(keypoint["x"], keypoint["y"])
        )
        keypoint["inverse_depth"], keypoint["inverse_depth_sigma"] = np.nan, no_depth_sigma
        keypoint["strength"] = peaks[index, 2]
        keypoint["fx"], keypoint["fy"], keypoint["patch_step"] = fx, fy, fine_step
    return windows

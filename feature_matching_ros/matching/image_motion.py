"""The 2-D transform of a plane's image from frame to frame. It needs no calibration."""

import dataclasses

import cv2
import numpy as np

from feature_matching_ros.matching.photos import Photo
from feature_matching_ros.matching.relating import (
    PLANAR_MODELS,
    MatchSettings,
    Relation,
    matched_pixels,
)
from feature_matching_ros.ransac import ransac
from feature_matching_ros.support.settings import setting

IMAGE_MOTION = np.dtype(
    [
        ("matrix", "f8", (9,)),  # row by row: takes (u, v, 1) of the frame before to this one
        ("interval_s", "f8"),  # since that frame
        ("matches", "u4"),
        ("inliers", "u4"),
    ]
)
MAX_PIXELS = 600_000  # larger frames are downscaled, which bounds the time per frame
_MAX_ITERATIONS = 20_000


@dataclasses.dataclass(frozen=True)
class ImageMotionSettings(MatchSettings):
    motion_model: str = setting(
        "homography",
        "The transform from each frame to the next.",
        choices=tuple(PLANAR_MODELS),
        live=False,
    )


class ImageMotionEstimator:
    """Matches each frame with the previous one, and fits a 2-D transform."""

    def __init__(self, settings: ImageMotionSettings | None = None) -> None:
        self.settings = settings or ImageMotionSettings()
        self._previous: Photo | None = None

    def reset(self) -> None:
        self._previous = None

    def follow(self, image: np.ndarray, mask: np.ndarray | None = None) -> Relation | None:
        """The transform from the previous frame to this one, in pixels.

        `image` is uint8, grey or BGR. `mask` is (height, width), and zero where not to look.
        Returns None for the first frame, and when the size changes.
        """
        previous, current = self._previous, Photo(image, self.settings, mask, MAX_PIXELS)
        self._previous = current
        if previous is None or previous.shape != current.shape:
            return None
        source, target = matched_pixels(previous.features, current.features, self.settings)
        model = PLANAR_MODELS[self.settings.motion_model]()
        fit = ransac(model, source, target, current.threshold_px, max_iterations=_MAX_ITERATIONS)
        return Relation(source, target, fit)


def as_table(relation: Relation | None, interval_s: float) -> np.ndarray:
    """One row of `IMAGE_MOTION`, or none where the motion is not known."""
    if relation is None or relation.fit.parameters is None:
        return np.empty(0, IMAGE_MOTION)
    counts = len(relation.source), relation.fit.inliers.sum()
    return np.array([(relation.fit.parameters.ravel(), interval_s, *counts)], IMAGE_MOTION)


def warm_up(settings: ImageMotionSettings) -> None:
    """Compiles or loads the kernels that these settings need, and no others."""
    noise = np.random.default_rng(0).integers(0, 256, (40, 40), np.uint8)
    image = cv2.resize(noise, (240, 240), interpolation=cv2.INTER_CUBIC)
    estimator = ImageMotionEstimator(settings)
    estimator.follow(image)
    estimator.follow(image)

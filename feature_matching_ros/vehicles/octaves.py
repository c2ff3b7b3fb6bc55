"""The HOG pyramid that the network reads: one level for each octave."""

import math

import cv2
import numpy as np

from feature_matching_ros.vehicles.hog import CELL_PX, hog

OCTAVES = 4
MIN_HEIGHT_PX = 24.0  # of the vehicles that are found reliably in the working image
# Vehicles are wider than tall, so the working image is narrowed. That saves a third of the time.
WIDTH_SCALE = 2 / 3
SIZE_STEP_PX = CELL_PX << (OCTAVES - 1)  # every octave then has whole cells
FULL_RESOLUTION_PIXELS = 960 * 540


def default_scale(width: int, height: int) -> float:
    """Larger images are reduced to a fixed area, which bounds the time of a frame."""
    return min(math.sqrt(FULL_RESOLUTION_PIXELS / (width * height)), 1.0)


def working_image(grey: np.ndarray, scale: float) -> np.ndarray:
    """The image scaled and narrowed, to the nearest size that `hog_octaves` takes."""
    width, height = (
        max(round(side * scale / SIZE_STEP_PX), 1) * SIZE_STEP_PX
        for side in (grey.shape[1] * WIDTH_SCALE, grey.shape[0])
    )
    return resized(grey, width, height)


def resized(grey: np.ndarray, width: int, height: int) -> np.ndarray:
    """Halves the image first where it can, as bilinear interpolation alone would alias."""
    while grey.shape[1] >= 2.5 * width and grey.shape[0] >= 1.67 * height:
        grey = _halved(grey)
    return cv2.resize(grey, (width, height), interpolation=cv2.INTER_LINEAR)


def hog_octaves(working: np.ndarray) -> list[np.ndarray]:
    """The HOG of each octave, finest first. The image's sides are multiples of SIZE_STEP_PX."""
    images = [working]
    while len(images) < OCTAVES:
        images.append(_halved(images[-1]))
    return [hog(image) for image in images]


def _halved(grey: np.ndarray) -> np.ndarray:
    half = grey.shape[1] // 2, grey.shape[0] // 2
    return cv2.resize(grey, half, interpolation=cv2.INTER_LINEAR)

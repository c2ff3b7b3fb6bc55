"""Shows what the detector sees."""

import cv2
import numpy as np

from feature_matching_ros.vehicles.hog import CELL_PX, MAX_VALUE, ORIENTATIONS, hog

GLYPH_PX = 9
MAX_WIDTH_PX = 1280  # of the image that is drawn; the result is 9 / 4 of that


def hog_image(grey: np.ndarray) -> np.ndarray:
    """A star for each cell, with a stroke along each edge as bright as its share."""
    if (shrink := MAX_WIDTH_PX / max(grey.shape)) < 1:
        size = [max(round(side * shrink), 1) for side in grey.shape[::-1]]
        grey = cv2.resize(grey, size, interpolation=cv2.INTER_AREA)
    cells = hog(cv2.copyMakeBorder(grey, 0, CELL_PX, 0, CELL_PX, cv2.BORDER_REPLICATE))
    strengths = (cells[:ORIENTATIONS] / np.float32(MAX_VALUE)) ** 2
    strokes = (np.kron(strength, _stroke(bin)) for bin, strength in enumerate(strengths))
    return cv2.convertScaleAbs(np.asarray(sum(strokes)), alpha=400)


def _stroke(orientation: int) -> np.ndarray:
    angle = np.pi * orientation / ORIENTATIONS  # of the gradient, which is across the edge
    y, x = np.mgrid[:GLYPH_PX, :GLYPH_PX] - GLYPH_PX // 2
    line = np.maximum(1 - np.abs(x * np.cos(angle) + y * np.sin(angle)), 0)
    return (line * (np.hypot(x, y) < GLYPH_PX / 2)).astype(np.float32)

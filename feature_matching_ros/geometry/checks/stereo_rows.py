"""How well the rows of a stereo pair line up, by the images alone."""

import cv2
import numpy as np

MIN_PAIRS = 30
_MATCHING_WIDTH_PX = 640

Matches = tuple[np.ndarray, np.ndarray]  # (n, 2) pixels in the left image, and in the right one


def matching_pixels(left: np.ndarray, right: np.ndarray) -> Matches | None:
    """Pixels that show the same points, found without the calibration. None if few."""
    shrink = max(1, round(max(left.shape) / _MATCHING_WIDTH_PX))
    if min(left.shape) < 64 * shrink:
        return None
    orb = cv2.ORB_create(400, nlevels=1, edgeThreshold=16, fastThreshold=10)  # type: ignore[attr-defined]
    left_small, right_small = (
        cv2.resize(image, None, fx=1 / shrink, fy=1 / shrink, interpolation=cv2.INTER_AREA)
        for image in (left, right)
    )
    left_corners, left_descriptors = orb.detectAndCompute(left_small, None)
    right_corners, right_descriptors = orb.detectAndCompute(right_small, None)
    if min(len(left_corners), len(right_corners)) < MIN_PAIRS:
        return None
    nearest = cv2.BFMatcher(cv2.NORM_HAMMING).knnMatch(left_descriptors, right_descriptors, k=2)
    pairs = [
        (left_corners[best.queryIdx].pt, right_corners[best.trainIdx].pt)
        for best, second in nearest
        if best.distance < min(50, 0.7 * second.distance)
    ]
    if len(pairs) < MIN_PAIRS:
        return None
    in_left, guess = (shrink * np.array(side, np.float32) for side in zip(*pairs, strict=True))
    in_right, found, _ = cv2.calcOpticalFlowPyrLK(
        left, right, in_left, guess.copy(), maxLevel=0, flags=cv2.OPTFLOW_USE_INITIAL_FLOW
    )
    kept = (found.ravel() > 0) & (np.abs(in_right - guess).max(axis=1) < 2 * shrink)
    return (in_left[kept], in_right[kept]) if kept.sum() >= MIN_PAIRS else None


def row_error_px(in_left: np.ndarray, in_right: np.ndarray) -> float:
    return float(np.median(np.abs(in_left[:, 1] - in_right[:, 1])))


def is_better_aligned(one: Matches, other: Matches) -> bool:
    """Whether `one` has clearly smaller row errors than `other`.

    An offset of all rows has little weight, since a knock to one camera causes that too.
    """

    def misalignment(in_left: np.ndarray, in_right: np.ndarray) -> float:
        errors = in_left[:, 1] - in_right[:, 1]
        offset = np.median(errors)
        return float(np.median(np.abs(errors - offset)) + abs(offset) / 4)

    return misalignment(*one) < misalignment(*other) / 2 - 0.05

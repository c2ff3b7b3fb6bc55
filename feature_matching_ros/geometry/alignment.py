"""Whether a second image lines up with the first: a stereo pair's rows, and depth's pixels."""

import re

import cv2
import numpy as np

from feature_matching_ros.support.errors import InputError

SYNC_TOLERANCE_S = 0.012  # between the stamps of one exposure's two images
MAX_SHARE_OF_PERIOD = 0.35  # further apart, two stamps may be of neighbouring exposures
MIN_PAIRS = 30
_MATCHING_WIDTH_PX = 640


def matching_pixels(left: np.ndarray, right: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
    """Pixels that show the same points, found with no trust in the calibration. None if few."""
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


def is_registered(image_frame: str, depth_frame: str, depth_topic: str) -> bool:
    """Whether depth is from the image's own camera, going by its header and its topic's name."""
    # RealSense's first infrared camera is its depth's own, under another frame's name.
    frames = {
        frame.lstrip("/").replace("_infra1_", "_depth_") for frame in (image_frame, depth_frame)
    }
    return len(frames - {""}) < 2 or bool(re.search(r"(?<![a-z])(aligned|registered)", depth_topic))


def check_depth_frame(image_frame: str, depth_frame: str, depth_topic: str) -> None:
    if not is_registered(image_frame, depth_frame, depth_topic):
        raise _unregistered(f"it is in the frame {depth_frame}, and the image in {image_frame}")


def depth_at_size(depth_m: np.ndarray, width: int, height: int) -> np.ndarray:
    """Registered depth may have fewer or more pixels than its image, but has the same shape."""
    depth_height, depth_width = depth_m.shape
    if (depth_width, depth_height) == (width, height):
        return depth_m
    if abs(depth_height * width / depth_width - height) > 1:
        raise _unregistered(f"it is {depth_width}x{depth_height}, and the image {width}x{height}")
    return cv2.resize(depth_m, (width, height), interpolation=cv2.INTER_NEAREST_EXACT)


def _unregistered(evidence: str) -> InputError:
    return InputError(
        f"the depth is not aligned to the image: {evidence}. Have the driver register it "
        "(RealSense: align_depth.enable:=true, then the topic aligned_depth_to_color/image_raw; "
        "OAK-D: stereo.i_align_depth; Orbbec: depth_registration:=true)"
    )

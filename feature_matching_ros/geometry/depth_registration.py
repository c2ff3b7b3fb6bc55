"""Whether a depth image's pixels are those of its camera's image."""

import re

import cv2
import numpy as np

from feature_matching_ros.support.errors import InputError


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

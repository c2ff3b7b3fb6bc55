"""Whether a depth image's pixels are those of its camera's image."""

import re

import cv2
import numpy as np

from feature_matching_ros.geometry.calibration import Calibration
from feature_matching_ros.support.errors import InputError

_MAX_INTRINSICS_DIFFERENCE = 0.03  # of the focal length


def is_registered(image_frame: str, depth_frame: str, depth_topic: str) -> bool:
    """Whether depth is from the image's own camera, going by its header and its topic's name."""
    # RealSense's first infrared camera is its depth's own, under another frame's name.
    frames = {
        frame.lstrip("/").replace("_infra1_", "_depth_") for frame in (image_frame, depth_frame)
    }
    return len(frames - {""}) < 2 or _is_named_registered(depth_topic)


def check_depth_frame(image_frame: str, depth_frame: str, depth_topic: str) -> None:
    if not is_registered(image_frame, depth_frame, depth_topic):
        raise unregistered(f"it is in the frame {depth_frame}, and the image in {image_frame}")


def check_depth_intrinsics(image: Calibration, depth: Calibration, depth_topic: str) -> None:
    """Refuses depth whose own `camera_info` has another field of view than the image's."""
    if _is_named_registered(depth_topic) or not (image.width and depth.width):
        return
    if all(
        abs(of_image - of_depth).max() > _MAX_INTRINSICS_DIFFERENCE * of_image[0, 0]
        for of_image in _views(image)
        for of_depth in _views(depth)
    ):
        image_deg, depth_deg = (
            2 * np.degrees(np.arctan(0.5 / _views(each)[0][0, 0])) for each in (image, depth)
        )
        raise unregistered(
            f"its camera_info is of another camera, {depth_deg:.0f}° wide, "
            f"where the image's is {image_deg:.0f}°"
        )


def _views(calibration: Calibration) -> list[np.ndarray]:
    """The upper rows of K and of P, in units of the image's width."""
    matrices = calibration.camera_matrix, calibration.projection
    return [matrix[:2, :3] / calibration.width for matrix in matrices]


def _is_named_registered(depth_topic: str) -> bool:
    return bool(re.search(r"(?<![a-z])(aligned|registered)", depth_topic))


def depth_at_size(depth_m: np.ndarray, width: int, height: int) -> np.ndarray:
    """Registered depth may have fewer or more pixels than its image, but has the same shape."""
    depth_height, depth_width = depth_m.shape
    if (depth_width, depth_height) == (width, height):
        return depth_m
    if abs(depth_height * width / depth_width - height) > 1:
        raise unregistered(f"it is {depth_width}x{depth_height}, and the image {width}x{height}")
    return cv2.resize(depth_m, (width, height), interpolation=cv2.INTER_NEAREST_EXACT)


def unregistered(evidence: str) -> InputError:
    return InputError(
        f"the depth is not aligned to the image: {evidence}. Have the driver register it "
        "(RealSense: align_depth.enable:=true, then the topic aligned_depth_to_color/image_raw; "
        "OAK-D: stereo.i_align_depth; Orbbec: depth_registration:=true)"
    )

"""Ground and streets to localise in, with exact truth."""

import cv2
import numpy as np

from feature_matching_ros.geometry import Camera, poses
from feature_matching_ros.geometry.rectification import RectifiedImages
from feature_matching_ros.localization.describer import Describer
from feature_matching_ros.mapping import PosedImages, write_survey

AERIAL = Camera(300.0, 300.0, 159.5, 119.5)
AERIAL_SIZE = (320, 240)
PIXEL_M = 0.2
describer = Describer.for_new_map


def ground(seed, width=600, height=600):
    """A texture with detail at every scale."""
    random = np.random.default_rng(seed)
    layers = (
        random.normal(size=(height // step + 2, width // step + 2)) for step in (3, 6, 12, 24)
    )
    summed = sum(
        cv2.resize(layer, (width, height), interpolation=cv2.INTER_CUBIC) for layer in layers
    )
    return np.clip(120 + 20 * summed, 0, 255).astype(np.uint8)


def save_with_world_file(path, image, west=0.0, north=0.0):
    """`west` and `north` are of the image's outer corner."""
    cv2.imwrite(str(path), image)
    numbers = PIXEL_M, 0, 0, -PIXEL_M, west + PIXEL_M / 2, north - PIXEL_M / 2
    path.with_suffix(".pgw").write_text("".join(f"{number!r}\n" for number in numbers))
    return path


def looking_down(east, north, height=60.0, heading=0.0, tilt=0.1):
    return poses.pose_from(poses.rotation_from_rpy(np.pi + tilt, 0, heading), (east, north, height))


def aerial_view(image, map_from_camera, west=0.0, north=0.0):
    ground_from_pixel = [
        [PIXEL_M, 0, west + PIXEL_M / 2],
        [0, -PIXEL_M, north - PIXEL_M / 2],
        [0, 0, 1],
    ]
    homography = AERIAL.matrix @ poses.inverse(map_from_camera)[:3, [0, 1, 3]] @ ground_from_pixel
    return cv2.warpPerspective(image, homography, AERIAL_SIZE)


def distance(pose, other):
    return np.linalg.norm(pose[:3, 3] - other[:3, 3])


def images_of(camera, left, right=None, depth_m=None):
    return RectifiedImages(camera, left, right, depth_m, None, np.eye(4))


def write_street_map(path, drive, moved=lambda pose: pose):
    posed = (
        PosedImages(
            frame.stamp,
            moved(frame.world_from_camera),
            images_of(drive.camera, frame.left, frame.right),
        )
        for frame in drive
    )
    write_survey(path, posed)
    return path

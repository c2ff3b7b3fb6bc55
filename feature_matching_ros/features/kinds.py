"""Each kind of feature behind one call: `find_features(image, "sift")`."""

import dataclasses
from collections.abc import Callable, Sequence

import cv2
import numpy as np

from feature_matching_ros.features.blob_histograms import HISTOGRAM_SIZE, described_blobs
from feature_matching_ros.geometry.camera import Camera
from feature_matching_ros.imaging.images import to_grey
from feature_matching_ros.support.errors import InputError
from feature_matching_ros.tracking.extractor import ExtractorSettings, FeatureExtractor
from feature_matching_ros.tracking.keypoints import DESCRIPTOR_BYTES, MAX_KEYPOINTS
from feature_matching_ros.tracking.pyramid import MIN_SIDE_PX

MIN_FEATURES = 50
PixelsAndDescriptors = tuple[np.ndarray, np.ndarray]


@dataclasses.dataclass(frozen=True, eq=False)
class Features:
    """The keypoints of one image, and their descriptors."""

    pixels: np.ndarray  # (n, 2) of (u, v), with (0, 0) at the centre of the first pixel
    descriptors: np.ndarray  # (n, width): packed bits as uint8, or float32

    def __len__(self) -> int:
        return len(self.pixels)

    @property
    def are_binary(self) -> bool:
        return bool(self.descriptors.dtype == np.uint8)


def _corners(image: np.ndarray, count: int, mask: np.ndarray | None) -> PixelsAndDescriptors:
    """The odometry's corners: the fastest, but not invariant to rotation or scale."""
    extractor = FeatureExtractor(Camera(1.0, 1.0, 0.0, 0.0), ExtractorSettings(max_keypoints=count))
    keypoints = extractor.extract(image, mask=mask)
    return np.column_stack([keypoints["u"], keypoints["v"]]), keypoints["descriptor"]


def _blobs(image: np.ndarray, count: int, mask: np.ndarray | None) -> PixelsAndDescriptors:
    """The localizer's blobs: invariant to rotation and scale like SIFT, and much faster."""
    keypoints, histograms = described_blobs(image, count, mask)
    return keypoints[:, :2], histograms


def _orb(image: np.ndarray, count: int, mask: np.ndarray | None) -> PixelsAndDescriptors:
    keypoints, descriptors = cv2.ORB.create(count).detectAndCompute(image, mask)
    # OpenCV scales each level's coordinates about the first pixel's centre, not about its corner.
    offsets = [(1.2**keypoint.octave - 1) / 2 for keypoint in keypoints]
    return _pixels_of(keypoints) + np.reshape(offsets, (-1, 1)), descriptors


def _sift(image: np.ndarray, count: int, mask: np.ndarray | None) -> PixelsAndDescriptors:
    keypoints, descriptors = cv2.SIFT.create(count).detectAndCompute(image, mask)
    return _pixels_of(keypoints) - 0.25, descriptors  # the same, for its doubled image


def _pixels_of(keypoints: Sequence[cv2.KeyPoint]) -> np.ndarray:
    return np.reshape(cv2.KeyPoint.convert(keypoints), (-1, 2))


# How to find each kind, and its descriptors' width and type.
KINDS: dict[str, tuple[Callable[..., PixelsAndDescriptors], int, type]] = {
    "blobs": (_blobs, HISTOGRAM_SIZE, np.float32),
    "corners": (_corners, DESCRIPTOR_BYTES, np.uint8),
    "orb": (_orb, 32, np.uint8),
    "sift": (_sift, 128, np.float32),
}


def checked_mask(mask: np.ndarray, grey: np.ndarray) -> np.ndarray:
    if (mask := np.asarray(mask)).shape != grey.shape:
        raise InputError(f"the mask has the shape {mask.shape}, but the image {grey.shape}")
    return mask


def find_features(
    image: np.ndarray, kind: str = "blobs", count: int = 2000, mask: np.ndarray | None = None
) -> Features:
    """About `count` features of a uint8 image, (height, width) grey or (height, width, 3) BGR.

    `kind` is "blobs", "corners", "orb" or "sift". `mask` is (height, width), and zero where not
    to look.
    """
    if kind not in KINDS:
        raise InputError(f"the feature must be one of {', '.join(KINDS)}, not {kind!r}")
    if not MIN_FEATURES <= count <= MAX_KEYPOINTS:
        raise InputError(f"count must be from {MIN_FEATURES} to {MAX_KEYPOINTS}, not {count}")
    grey = to_grey(image)
    if mask is not None:
        mask = (checked_mask(mask, grey) != 0) * np.uint8(255)
    find, width, dtype = KINDS[kind]
    if min(grey.shape) >= MIN_SIDE_PX:
        pixels, descriptors = find(grey, int(count), mask)
        if len(pixels):
            return Features(np.asarray(pixels, float), np.ascontiguousarray(descriptors))
    return Features(np.empty((0, 2)), np.empty((0, width), dtype))

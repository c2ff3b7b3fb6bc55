"""Wide-baseline matching of two photos.

Features are invariant to rotation and scale, but not to strong perspective. If the photos hardly
match, each is also warped by simulated tilts, as in ASIFT. Once a homography is known, one photo
is warped onto the other and they are matched again, which makes the keypoints more repeatable.
"""

import dataclasses
import itertools
import math
from collections.abc import Iterator

import cv2
import numpy as np

from feature_matching_ros.features.kinds import Features, checked_mask
from feature_matching_ros.imaging.images import to_grey
from feature_matching_ros.matching.relating import MatchSettings, Relation, matched_pixels
from feature_matching_ros.ransac import Homography, ransac
from feature_matching_ros.ransac.model import BaseModel

MAX_PIXELS = 1_500_000  # larger photos are downscaled
_ENOUGH_INLIERS = 40
_TILT = 2.5  # a plane seen from 66 degrees
_TILT_DIRECTIONS = 6
_EDGE_PX = 6


def relate_photos(
    source: np.ndarray,
    target: np.ndarray,
    model: BaseModel | None = None,
    settings: MatchSettings | None = None,
) -> Relation:
    """Matches two uint8 photos, grey or BGR, and fits a model: by default a homography.

    The model maps pixels of `source` to pixels of `target`.
    """
    model, settings = model or Homography(), settings or MatchSettings()
    first, second = Photo(source, settings), Photo(target, settings)

    def fitted(matches: list[tuple[np.ndarray, np.ndarray]]) -> Relation:
        sources, targets = (np.concatenate(side) for side in zip(*matches, strict=True))
        return Relation(sources, targets, ransac(model, sources, targets, second.threshold_px))

    matches = [matched_pixels(first.features, second.features, settings)]
    relation = fitted(matches)
    if relation.fit.inliers.sum() < _ENOUGH_INLIERS and model.sample_size > 2:
        matches.append(matched_pixels(first.tilted_features(), second.features, settings))
        matches.append(matched_pixels(second.tilted_features(), first.features, settings)[::-1])
        relation = _better(relation, fitted(matches))
    if relation.fit and isinstance(model, Homography):
        relation = _better(relation, fitted([_rematched(first, second, relation)]))
    return relation


class Photo:
    """An image's features, and those of its warped views, in the original's pixels."""

    def __init__(
        self,
        image: np.ndarray,
        settings: MatchSettings,
        mask: np.ndarray | None = None,
        max_pixels: int = MAX_PIXELS,
    ) -> None:
        self.image, self.settings = to_grey(image), settings
        height, width = self.shape = self.image.shape
        mask = None if mask is None else checked_mask(mask, self.image)
        self.downscale = math.ceil(math.sqrt(height * width / max_pixels))
        if self.downscale > 1:  # by an integer factor, which is much faster
            size = max(1, width // self.downscale), max(1, height // self.downscale)
            whole = np.s_[: size[1] * self.downscale, : size[0] * self.downscale]
            self.image = cv2.resize(self.image[whole], size, interpolation=cv2.INTER_AREA)
            mask = None if mask is None else mask[whole][:: self.downscale, :: self.downscale]
        self.original_from_image = _scaling(self.downscale)
        self.features = _transformed(
            settings.features_of(self.image, mask), self.original_from_image
        )

    @property
    def threshold_px(self) -> float:
        """Features are only as precise as the pixels in which they were found."""
        return self.settings.inlier_threshold_px * self.downscale

    def warped_features(self, view_from_image: np.ndarray, size: tuple[int, int]) -> Features:
        """The view is drawn twice as large and then halved, so that it does not alias."""
        large = _scaling(2) @ view_from_image, (2 * size[0], 2 * size[1])
        view = cv2.warpPerspective(self.image, *large, borderMode=cv2.BORDER_REPLICATE)
        view = cv2.resize(view, size, interpolation=cv2.INTER_AREA)
        inside = np.zeros_like(self.image)
        inside[_EDGE_PX:-_EDGE_PX, _EDGE_PX:-_EDGE_PX] = 1
        mask = cv2.warpPerspective(inside, view_from_image, size, flags=cv2.INTER_NEAREST)
        features = self.settings.features_of(view, mask)
        return _transformed(features, self.original_from_image @ np.linalg.inv(view_from_image))

    def tilted_features(self) -> Features:
        views = [self.warped_features(*tilt) for tilt in _tilts(self.image.shape)]
        pixels = np.concatenate([view.pixels for view in views])
        return Features(pixels, np.concatenate([view.descriptors for view in views]))


def _tilts(shape: tuple[int, ...]) -> Iterator[tuple[np.ndarray, tuple[int, int]]]:
    """Affine warps that compress an image in each direction, and the warped sizes."""
    corners = np.array(list(itertools.product((0, shape[1]), (0, shape[0]))))
    for angle in np.arange(_TILT_DIRECTIONS) * np.pi / _TILT_DIRECTIONS:
        across = np.array([np.cos(angle), np.sin(angle)])
        squeeze = np.eye(3)
        squeeze[:2, :2] -= (1 - 1 / _TILT) * np.outer(across, across)
        squeeze[:2, 2] = -_transformed_pixels(squeeze, corners).min(axis=0)
        width, height = np.ceil(_transformed_pixels(squeeze, corners).max(axis=0))
        yield squeeze, (int(width), int(height))


def _rematched(first: Photo, second: Photo, relation: Relation) -> tuple[np.ndarray, np.ndarray]:
    """Matches again, after warping the photo that shows the plane larger onto the other."""
    assert relation.fit.parameters is not None
    matrix, inliers = relation.fit.parameters, relation.fit.inliers
    source_area, target_area = (
        np.linalg.det(np.cov(pixels[inliers].T / photo.downscale)) ** 0.5
        for pixels, photo in ((relation.source, first), (relation.target, second))
    )
    if swapped := source_area < target_area:
        first, second, matrix = second, first, np.linalg.inv(matrix)
    view_from_image = np.linalg.inv(second.original_from_image) @ matrix @ first.original_from_image
    height, width = second.image.shape
    features = first.warped_features(view_from_image, (width, height))
    near, far = matched_pixels(features, second.features, first.settings)
    return (far, near) if swapped else (near, far)


def _better(old: Relation, new: Relation) -> Relation:
    return new if new.fit.inliers.sum() > old.fit.inliers.sum() else old


def _scaling(factor: float) -> np.ndarray:
    """The transform that `cv2.resize` applies to pixel centres."""
    return np.array([[factor, 0, (factor - 1) / 2], [0, factor, (factor - 1) / 2], [0, 0, 1]])


def _transformed_pixels(matrix: np.ndarray, pixels: np.ndarray) -> np.ndarray:
    images = pixels @ matrix[:, :2].T + matrix[:, 2]
    return images[:, :2] / images[:, 2:]


def _transformed(features: Features, matrix: np.ndarray) -> Features:
    return dataclasses.replace(features, pixels=_transformed_pixels(matrix, features.pixels))

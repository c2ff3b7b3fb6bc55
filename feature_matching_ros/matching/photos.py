"""The model between two photos, however far apart their viewpoints are.

Features survive a turn and a zoom, but not a steep view. So if the photos hardly match as they
are, each is also tried tilted in several directions, as in ASIFT. Once a homography is known, the
photos are matched again with one laid over the other, where features are found in the same places.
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

MAX_PIXELS = 1_500_000  # larger photos are shrunk
_PLENTY_OF_INLIERS = 40
_TILT = 2.5  # a plane seen from 66 degrees
_TILT_DIRECTIONS = 6
_EDGE_PX = 6


def relate_photos(
    source: np.ndarray,
    target: np.ndarray,
    model: BaseModel | None = None,
    settings: MatchSettings | None = None,
) -> Relation:
    """Matches two 8-bit photos, and fits a model of pairs of pixels: by default a homography."""
    model, settings = model or Homography(), settings or MatchSettings()
    first, second = Photo(source, settings), Photo(target, settings)

    def fitted(matches: list[tuple[np.ndarray, np.ndarray]]) -> Relation:
        sources, targets = (np.concatenate(side) for side in zip(*matches, strict=True))
        return Relation(sources, targets, ransac(model, sources, targets, second.threshold_px))

    matches = [matched_pixels(first.features, second.features, settings)]
    relation = fitted(matches)
    if relation.fit.inliers.sum() < _PLENTY_OF_INLIERS and model.sample_size > 2:
        matches.append(matched_pixels(first.tilted(), second.features, settings))
        matches.append(matched_pixels(second.tilted(), first.features, settings)[::-1])
        relation = _better(relation, fitted(matches))
    if relation.fit and isinstance(model, Homography):
        relation = _better(relation, fitted([_overlaid(first, second, relation)]))
    return relation


class Photo:
    """Gives features of views of itself, always at their places in the original."""

    def __init__(
        self,
        image: np.ndarray,
        settings: MatchSettings,
        mask: np.ndarray | None = None,
        most_pixels: int = MAX_PIXELS,
    ) -> None:
        self.image, self.settings = to_grey(image), settings
        height, width = self.shape = self.image.shape
        mask = None if mask is None else checked_mask(mask, self.image)
        self.shrink = math.ceil(math.sqrt(height * width / most_pixels))
        if self.shrink > 1:  # by a whole factor, which is much the quickest
            size = max(1, width // self.shrink), max(1, height // self.shrink)
            whole = np.s_[: size[1] * self.shrink, : size[0] * self.shrink]
            self.image = cv2.resize(self.image[whole], size, interpolation=cv2.INTER_AREA)
            mask = None if mask is None else mask[whole][:: self.shrink, :: self.shrink]
        self.original_from_image = _zoom(self.shrink)
        self.features = _moved(settings.features_of(self.image, mask), self.original_from_image)

    @property
    def threshold_px(self) -> float:
        """Features are only as precise as the pixels in which they were found."""
        return self.settings.inlier_threshold_px * self.shrink

    def seen_as(self, view_from_image: np.ndarray, size: tuple[int, int]) -> Features:
        """The view is drawn twice as large and then halved, so that it does not alias."""
        large = _zoom(2) @ view_from_image, (2 * size[0], 2 * size[1])
        view = cv2.warpPerspective(self.image, *large, borderMode=cv2.BORDER_REPLICATE)
        view = cv2.resize(view, size, interpolation=cv2.INTER_AREA)
        inside = np.zeros_like(self.image)
        inside[_EDGE_PX:-_EDGE_PX, _EDGE_PX:-_EDGE_PX] = 1
        mask = cv2.warpPerspective(inside, view_from_image, size, flags=cv2.INTER_NEAREST)
        features = self.settings.features_of(view, mask)
        return _moved(features, self.original_from_image @ np.linalg.inv(view_from_image))

    def tilted(self) -> Features:
        views = [self.seen_as(*tilt) for tilt in _tilts(self.image.shape)]
        pixels = np.concatenate([view.pixels for view in views])
        return Features(pixels, np.concatenate([view.descriptors for view in views]))


def _tilts(shape: tuple[int, ...]) -> Iterator[tuple[np.ndarray, tuple[int, int]]]:
    """Maps that squeeze an image in each direction, and the size of what they give."""
    corners = np.array(list(itertools.product((0, shape[1]), (0, shape[0]))))
    for angle in np.arange(_TILT_DIRECTIONS) * np.pi / _TILT_DIRECTIONS:
        across = np.array([np.cos(angle), np.sin(angle)])
        squeeze = np.eye(3)
        squeeze[:2, :2] -= (1 - 1 / _TILT) * np.outer(across, across)
        squeeze[:2, 2] = -_mapped(squeeze, corners).min(axis=0)
        width, height = np.ceil(_mapped(squeeze, corners).max(axis=0))
        yield squeeze, (int(width), int(height))


def _overlaid(first: Photo, second: Photo, relation: Relation) -> tuple[np.ndarray, np.ndarray]:
    """Matches with the photo that shows the plane larger redrawn as the other shows it."""
    assert relation.fit.parameters is not None
    matrix, inliers = relation.fit.parameters, relation.fit.inliers
    source_area, target_area = (
        np.linalg.det(np.cov(pixels[inliers].T / photo.shrink)) ** 0.5
        for pixels, photo in ((relation.source, first), (relation.target, second))
    )
    if swapped := source_area < target_area:
        first, second, matrix = second, first, np.linalg.inv(matrix)
    view_from_image = np.linalg.inv(second.original_from_image) @ matrix @ first.original_from_image
    height, width = second.image.shape
    features = first.seen_as(view_from_image, (width, height))
    near, far = matched_pixels(features, second.features, first.settings)
    return (far, near) if swapped else (near, far)


def _better(old: Relation, new: Relation) -> Relation:
    return new if new.fit.inliers.sum() > old.fit.inliers.sum() else old


def _zoom(factor: float) -> np.ndarray:
    """As `cv2.resize` moves the middles of pixels."""
    return np.array([[factor, 0, (factor - 1) / 2], [0, factor, (factor - 1) / 2], [0, 0, 1]])


def _mapped(matrix: np.ndarray, pixels: np.ndarray) -> np.ndarray:
    images = pixels @ matrix[:, :2].T + matrix[:, 2]
    return images[:, :2] / images[:, 2:]


def _moved(features: Features, matrix: np.ndarray) -> Features:
    return dataclasses.replace(features, pixels=_mapped(matrix, features.pixels))

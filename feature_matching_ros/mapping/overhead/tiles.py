"""Cuts overhead photos of any size into tiles, with landmarks on the ground plane."""

import itertools
import math
from collections.abc import Iterator
from typing import Any

import cv2
import numpy as np
import rasterio
from rasterio.enums import ColorInterp, MaskFlags, Resampling
from rasterio.windows import Window

from feature_matching_ros.localization.describer import Describer
from feature_matching_ros.localization.photos import PLACE, Photo, new_landmarks
from feature_matching_ros.mapping.overhead.georeference import Georeference, GroundFrame, open_photo
from feature_matching_ros.support.errors import InputError

_TILE_PX = 560
_MARGIN_PX = 48  # read around a tile, so that blobs at its edge are described whole
_PIXELS_PER_FEATURE = 110
_OCTAVES_PER_LAYER = 2  # larger blobs are in the next layer, whose tiles span more ground
_SMALLEST_LAYER_PX = 48
_PIXEL_LIMITS_M = (1e-4, 1e4)
# A low camera shares only the finest blobs with a photo coarser than this. As in SIFT, such a photo
# is doubled in size, so that the detector finds them.
_COARSE_PIXEL_M = 0.3
_RELIEF_PX = 2.0  # things stand on the ground, and a plane does not know how tall
_SEAM_PX = 0.5  # how well neighbouring photos line up, at best
_DOWN = np.array([0, 0, -1])


def ground_photos(
    reference: Georeference, frame: GroundFrame, describer: Describer
) -> Iterator[tuple[Photo, float]]:
    """Layers of tiles, from the photo's own resolution to a coarse view of all of it. Each comes
    with its share of the work."""
    size = np.array(reference.size)
    steps = frame.steps(reference, size / 2)
    lengths = np.linalg.norm(steps, axis=1)
    least_m, most_m = _PIXEL_LIMITS_M
    if not all(least_m <= side <= most_m for side in np.linalg.svd(steps)[1]):
        raise InputError(
            f"the geo-reference of {reference.path} gives its pixels an area of "
            f"{abs(np.linalg.det(steps)):g} m²: each side must be {least_m:g} to {most_m:g} m"
        )
    is_mirrored = np.linalg.det(steps) > 0  # seen from above, rows run clockwise from columns
    own_pixel_m = math.sqrt(lengths.prod())  # pixels in degrees are oblong, and are made square
    zoom = 2 if own_pixel_m > _COARSE_PIXEL_M else 1
    pixel_m = own_pixel_m / zoom
    with open_photo(reference.path) as dataset:
        while (layer := size * lengths / pixel_m).min() >= _SMALLEST_LAYER_PX:
            scale = np.where(abs(pixel_m / lengths - 1) < 0.01, 1, pixel_m / lengths)
            for low, high in _tiles(size, np.ceil(layer / _TILE_PX).astype(int)):
                start = np.maximum(low - np.ceil(_MARGIN_PX * scale), 0)
                span = np.minimum(high + np.ceil(_MARGIN_PX * scale), size) - start
                image, mask = _read(dataset, start, span, np.rint(span / scale).astype(int))
                features, at = _describe(describer, image, mask, is_mirrored)
                pixels = start + at * span
                own = ((low <= pixels) & (pixels < high)).all(axis=1)
                ground = frame.metres(reference, np.vstack([(low + high) / 2, low, pixels[own]]))
                share = np.prod((high - low) / scale / size) * (1 - 4.0**-_OCTAVES_PER_LAYER)
                yield _on_the_ground(features[own], ground, pixel_m), float(share) / zoom**2
            pixel_m *= 2**_OCTAVES_PER_LAYER


def _tiles(size: np.ndarray, counts: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Row by row, which is the order that JPEG and PNG decode in."""
    for row, column in itertools.product(range(counts[1]), range(counts[0])):
        yield size * (column, row) // counts, size * (column + 1, row + 1) // counts


def _describe(
    describer: Describer, image: np.ndarray, mask: np.ndarray | None, is_mirrored: bool
) -> tuple[np.ndarray, np.ndarray]:
    """The features, and where they are, as shares of the width and the height."""
    if is_mirrored:
        image, mask = cv2.flip(image, 0), None if mask is None else cv2.flip(mask, 0)
    features = describer.describe(
        image, image.size // _PIXELS_PER_FEATURE, mask, _OCTAVES_PER_LAYER
    )
    across, down = (features["u"] + 0.5) / image.shape[1], (features["v"] + 0.5) / image.shape[0]
    return features, np.column_stack([across, 1 - down if is_mirrored else down]).astype(float)


def _on_the_ground(features: np.ndarray, ground: np.ndarray, pixel_m: float) -> Photo:
    """`ground` holds the tile's middle, one of its corners, and then each feature."""
    points = np.column_stack([ground, np.zeros(len(ground))])
    variances = (_SEAM_PX * pixel_m) ** 2, 0
    place = np.array((points[0], _DOWN, math.dist(points[0], points[1]), pixel_m, variances), PLACE)
    error = _DOWN * _RELIEF_PX * pixel_m
    return Photo(place, new_landmarks(features, points[2:] - points[0], error, pixel_m))


def _read(
    dataset: Any, start: np.ndarray, span: np.ndarray, size: np.ndarray
) -> tuple[np.ndarray, np.ndarray | None]:
    """A window as 8-bit grey of this size, and where it holds data if not everywhere."""
    window, shape = Window(*start, *span), tuple(size[::-1])
    has_palette = dataset.colorinterp[0] == ColorInterp.palette
    bands = [1, 2, 3] if dataset.count >= 3 else [1]
    resampling = Resampling.cubic if size[0] > 1.5 * span[0] else Resampling.bilinear
    resampling = Resampling.nearest if has_palette else resampling
    try:
        planes = dataset.read(
            bands, window=window, out_shape=(len(bands), *shape), resampling=resampling
        )
        valid = None
        if dataset.mask_flag_enums[0] != [MaskFlags.all_valid]:
            valid = dataset.read_masks(bands, window=window, out_shape=planes.shape).max(axis=0)
    except (rasterio.errors.RasterioError, OSError) as error:
        raise InputError(f"{dataset.name} is damaged or cut off") from error
    pixels = np.moveaxis(planes, 0, 2)
    if has_palette:
        pixels = np.array(list(dataset.colormap(1).values()), np.uint8)[planes[0], :3]
    if pixels.dtype != np.uint8:
        pixels = _stretched(pixels.astype(np.float32), valid)
    grey = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY) if pixels.shape[2] == 3 else pixels[..., 0]
    return grey, None if valid is None else cv2.erode(valid, np.ones((17, 17), np.uint8))


def _stretched(pixels: np.ndarray, valid: np.ndarray | None) -> np.ndarray:
    """Features do not depend on the exposure, so each tile may have its own."""
    values = pixels.ravel() if valid is None else pixels[valid > 0].ravel()
    values = values[np.isfinite(values)]
    low, high = np.percentile(values, [0.1, 99.9]) if len(values) else (0, 0)
    stretched = np.nan_to_num((pixels - low) * (255 / ((high - low) or 1)))
    return np.clip(stretched, 0, 255).astype(np.uint8)

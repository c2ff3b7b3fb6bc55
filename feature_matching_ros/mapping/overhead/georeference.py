"""Where an overhead photo lies, in the metres east and north that the whole map shares."""

import dataclasses
import math
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
import rasterio.warp
from rasterio.crs import CRS

from feature_matching_ros.localization.filter_state import MAX_COORDINATE_M
from feature_matching_ros.mapping.overhead.files import DRIVERS, side_file, world_suffixes
from feature_matching_ros.recordings.text_tables import Row, read_rows
from feature_matching_ros.support.errors import InputError

_NEIGHBOURS = np.array([[0, 0], [1, 0], [0, 1]])
_DEGREES = CRS.from_epsg(4326)
_COARSEST_DEGREES = 3e-4  # a pixel of 30 m; as metres, that would be a third of a millimetre
_MAX_STRETCH = 0.01  # Web Mercator's "metres" are half a metre long in Finland


def open_photo(path: Path) -> Any:
    """A rasterio dataset."""
    try:
        # Listing the folder for side files at each photo would take time quadratic in its size.
        with warnings.catch_warnings(), rasterio.Env(GDAL_DISABLE_READDIR_ON_OPEN="TRUE"):
            warnings.simplefilter("ignore", rasterio.errors.NotGeoreferencedWarning)
            return rasterio.open(path.resolve(), driver=DRIVERS[path.suffix.lower()])
    except (rasterio.errors.RasterioError, OSError, KeyError) as error:
        raise InputError(f"{path} is not a readable photo") from error


@dataclasses.dataclass(frozen=True)
class Georeference:
    path: Path
    size: tuple[int, int]  # width, height
    matrix: np.ndarray  # 2x3, from a pixel's corner to the photo's own coordinates
    crs: Any  # None where a world file gives plain metres

    @classmethod
    def read(cls, path: Path) -> "Georeference":
        world_file = side_file(path, world_suffixes(path.suffix))
        with open_photo(path) as photo:
            size, crs, transform = (photo.width, photo.height), photo.crs or None, photo.transform
            places_itself = crs is not None and not transform.is_identity
            if world_file and places_itself:
                places_itself = world_file.name not in (Path(file).name for file in photo.files)
        if world_file and not places_itself:
            matrix = _read_world_file(world_file)  # GDAL would take a faulty number for zero
        elif transform.is_identity:
            expected = path.with_suffix(world_suffixes(path.suffix)[0]).name
            raise InputError(f"{path} has no geo-reference, in it or in {expected} beside it")
        else:
            matrix = np.reshape(transform[:6], (2, 3))
        if not (abs(matrix) <= MAX_COORDINATE_M).all():
            raise InputError(f"the geo-reference of {path} is not on Earth: {abs(matrix).max():g}")
        if not np.linalg.det(matrix[:, :2]):
            raise InputError(f"the geo-reference of {path} gives its pixels no area")
        crs = crs or _projection_file(path)
        is_on_earth = abs(matrix[0, 2]) <= 360 and abs(matrix[1, 2]) <= 90
        if crs is None and is_on_earth and abs(matrix[:, :2]).max() < _COARSEST_DEGREES:
            crs = _DEGREES
        return cls(
            path, size, matrix, crs if crs and (crs.is_geographic or crs.is_projected) else None
        )

    def coordinates(self, pixels: np.ndarray, crs: Any) -> np.ndarray:
        """Of positions counted from the photo's top left corner, in another system."""
        own = pixels @ self.matrix[:, :2].T + self.matrix[:, 2]
        if self.crs is None or self.crs == crs or not len(own):
            return own
        return _converted(own, self.crs, crs, self.path)


@dataclasses.dataclass(frozen=True)
class GroundFrame:
    """The first photo's own system if its lengths are true, and otherwise its UTM zone."""

    crs: Any

    @classmethod
    def of(cls, references: list[Georeference]) -> "GroundFrame":
        first = next((reference for reference in references if reference.crs), None)
        if first is None:
            return cls(None)
        pixels = np.divide(first.size, 2) + _NEIGHBOURS
        longitude, latitude = first.coordinates(pixels, _DEGREES)[0]
        zone = math.floor((longitude + 180) / 6) % 60 + 1
        utm, own = cls(CRS.from_epsg((32600 if latitude >= 0 else 32700) + zone)), cls(first.crs)
        frame = utm
        if first.crs.is_projected:
            stretch = np.linalg.solve(utm.steps(first, pixels[0]), own.steps(first, pixels[0]))
            frame = own if abs(np.linalg.svd(stretch)[1] - 1).max() < _MAX_STRETCH else utm
        plain = next((reference for reference in references if not reference.crs), None)
        if plain and frame is utm:
            raise InputError(
                f"{plain.path} names no coordinate system, but {first.path} is in {first.crs}"
            )
        return frame

    def __str__(self) -> str:
        return f"metres east, north and up in {self.crs or 'the coordinates of the world files'}"

    def metres(self, reference: Georeference, pixels: np.ndarray) -> np.ndarray:
        metres_per_unit = self.crs.linear_units_factor[1] if self.crs else 1.0
        return reference.coordinates(pixels, self.crs) * metres_per_unit

    def steps(self, reference: Georeference, pixel: np.ndarray) -> np.ndarray:
        """Metres east and north: a row for one pixel to the right, and a row for one down."""
        here, *neighbours = self.metres(reference, pixel + _NEIGHBOURS)
        return np.array(neighbours) - here


def _converted(points: np.ndarray, source: Any, target: Any, path: Path) -> np.ndarray:
    try:
        converted = np.transpose(rasterio.warp.transform(source, target, *points.T))
    except Exception as error:  # GDAL's errors have no public base class
        raise InputError(f"{path} does not lie within {target}: {error}") from error
    if not np.isfinite(converted).all():
        raise InputError(f"{path} does not lie within {target}")
    return converted


def _read_world_file(file: Path) -> np.ndarray:
    numbers = np.array([_only_number(row) for row in read_rows(file)])
    if len(numbers) != 6:
        raise InputError(f"the world file {file} holds {len(numbers)} numbers, not 6")
    matrix = numbers.reshape(3, 2).T.copy()
    matrix[:, 2] -= matrix[:, :2].sum(axis=1) / 2  # it gives the first pixel's middle
    return matrix


def _only_number(row: Row) -> float:
    """With one number a line, a comma can only be a decimal one."""
    return row._replace(cells=[",".join(row.cells)]).number(0)


def _projection_file(path: Path) -> Any:
    if not (file := side_file(path, [".prj"])):
        return None
    try:
        return CRS.from_wkt(file.read_text("utf-8-sig"))
    except ValueError as error:
        raise InputError(f"{file} names no coordinate system") from error

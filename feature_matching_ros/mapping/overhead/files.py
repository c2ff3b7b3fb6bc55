"""Finds overhead photos, and the files beside them."""

from collections.abc import Sequence
from pathlib import Path

from feature_matching_ros.support.errors import InputError

# GDAL's name for each format. Naming it keeps GDAL from following what a file refers to.
DRIVERS = {".tif": "GTiff", ".tiff": "GTiff", ".jpg": "JPEG", ".jpeg": "JPEG", ".png": "PNG"}
DRIVERS |= {".jp2": "JP2OpenJPEG", ".bmp": "BMP", ".webp": "WEBP"}
_SIGNS_OF_A_RECORDING = (
    "metadata.yaml",
    "calib.txt",
    "image_0",
    "image_00",
    "image_2",
    "left",
    "cam0",
)


def holds_overhead_photos(path: Path) -> bool:
    """Whether a path is meant as such. Photos that lack their geo-reference are."""
    if not path.is_dir():
        return _is_photo(path) or path.suffix.lower() in _SIDE_SUFFIXES
    if any((path / name).exists() for name in _SIGNS_OF_A_RECORDING):
        return False
    signs = (".tif", ".tiff", ".jp2", *_ALL_WORLD_SUFFIXES)
    return any(map(_is_photo, path.iterdir())) or any(
        file.suffix.lower() in signs for file in path.rglob("*")
    )


def find_photos(inputs: Sequence[Path]) -> list[Path]:
    """The named photos, and those in the named folders and below, each once."""
    found: list[Path] = []
    for path in inputs:
        if not path.exists():
            raise InputError(f"{path} does not exist")
        found += filter(_is_photo, sorted(path.rglob("*")) if path.is_dir() else [path])
    if not found:
        raise InputError(f"{inputs[0]} holds no photo ({', '.join(DRIVERS)})")
    return list(dict.fromkeys(found))


def world_suffixes(suffix: str) -> list[str]:
    """What the world file of such a photo may end in: .jgw, .jpgw or .wld."""
    return [f".{suffix[1]}{suffix[-1]}w".lower(), f"{suffix}w".lower(), ".wld"]


def side_file(photo: Path, suffixes: Sequence[str]) -> Path | None:
    spelt = (
        photo.with_suffix(case(suffix)) for suffix in suffixes for case in (str.lower, str.upper)
    )
    return next(filter(Path.is_file, spelt), None)


def _is_photo(path: Path) -> bool:
    return path.suffix.lower() in DRIVERS and not path.name.startswith(".")


_ALL_WORLD_SUFFIXES = {world for suffix in DRIVERS for world in world_suffixes(suffix)}
_SIDE_SUFFIXES = {*_ALL_WORLD_SUFFIXES, ".prj", ".xml", ".ovr", ".msk"}  # `photos/*` lists them too

"""Reads crops from a folder or a zip that holds `vehicles/` and `non-vehicles/`."""

import contextlib
import itertools
import re
import zipfile
import zlib
from collections.abc import Collection, Iterator
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import cv2
import natsort
import numpy as np

from feature_matching_ros.imaging.images import IMAGE_SUFFIXES, decode_image, read_image
from feature_matching_ros.support.errors import InputError

MAX_CROPS = 500_000
MAX_CROP_BYTES = 32 << 20
CROP_PX = 64
_IS_VEHICLE = {"vehicles": True, "nonvehicles": False}


class CropFolder(NamedTuple):
    is_vehicle: bool
    crops: list[np.ndarray]  # grey, in the natural order of their names


def read_crops(source: Path, excluded: Collection[str] = ()) -> list[CropFolder]:
    """One entry for each folder of images, but those at or below a folder named in `excluded`."""
    unwanted = {f"/{name.strip('/').lower()}/" for name in excluded}
    with _opened(source) as archive:
        names = _names(source, archive)
        if unused := [name for name in unwanted if not any(_is_in(each, name) for each in names)]:
            raise InputError(f"{source} has no folder {unused[0].strip('/')} to exclude")
        names = [each for each in names if not any(_is_in(each, name) for name in unwanted)]
        for kind, folder in ((True, "vehicles"), (False, "non-vehicles")):
            if not any(_kind(name) is kind for name in names):
                raise InputError(f"{source / folder} is missing or holds no images")
        return [
            CropFolder(bool(_kind(folder / "_")), [_read(source, archive, name) for name in inside])
            for folder, inside in itertools.groupby(names, lambda name: name.parent)
        ]


@contextlib.contextmanager
def _opened(source: Path) -> Iterator[zipfile.ZipFile | None]:
    if source.is_dir():
        yield None
    elif not source.exists():
        raise InputError(f"{source} does not exist")
    else:
        try:
            with zipfile.ZipFile(source) as archive:
                yield archive
        except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
            raise InputError(f"{source} is no folder or readable zip: {error}") from error


def _names(source: Path, archive: zipfile.ZipFile | None) -> list[PurePosixPath]:
    # Folders one and two down are often links, which `rglob` alone would not enter.
    files = (file for depth in ("", "*/", "*/*/") for file in source.glob(f"{depth}**/*"))
    texts = archive.namelist() if archive else {str(file.relative_to(source)) for file in files}
    names = [
        name
        for name in map(PurePosixPath, texts)
        if name.suffix.lower() in IMAGE_SUFFIXES
        and not any(part.startswith(".") for part in name.parts)
        and _kind(name) is not None
    ]
    if len(names) > MAX_CROPS:
        raise InputError(f"{source} holds {len(names)} crops, and the limit is {MAX_CROPS}")
    return natsort.natsorted(names, key=lambda name: (str(name.parent), name.name))


def _kind(name: PurePosixPath) -> bool | None:
    """By the innermost folder that says, however its name is spelt."""
    kinds = (_IS_VEHICLE.get(re.sub(r"[-_ ]", "", part.lower())) for part in name.parts[-2::-1])
    return next((kind for kind in kinds if kind is not None), None)


def _is_in(name: PurePosixPath, folder: str) -> bool:
    return folder in f"/{name}".lower()


def _read(source: Path, archive: zipfile.ZipFile | None, name: PurePosixPath) -> np.ndarray:
    if archive is None:
        crop = read_image(source / name)
    elif archive.getinfo(str(name)).file_size > MAX_CROP_BYTES:
        raise InputError(f"{source / name} is over {MAX_CROP_BYTES >> 20} MB: too large for a crop")
    else:
        crop = decode_image(archive.read(str(name)), cv2.IMREAD_GRAYSCALE, str(source / name))
    width = min(max(round(CROP_PX * crop.shape[1] / crop.shape[0]), CROP_PX // 2), 4 * CROP_PX)
    return cv2.resize(crop, (width, CROP_PX), interpolation=cv2.INTER_AREA)

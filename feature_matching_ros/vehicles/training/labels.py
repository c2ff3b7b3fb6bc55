"""Reads labelled frames: a folder of pictures, with our CSV or a folder of KITTI's label files."""

import collections
from pathlib import Path
from typing import NamedTuple

import numpy as np

from feature_matching_ros.imaging.images import read_image
from feature_matching_ros.recordings.folders import image_files
from feature_matching_ros.recordings.text_tables import Row, read_columns, read_rows
from feature_matching_ros.support.errors import InputError
from feature_matching_ros.vehicles import boxes as box
from feature_matching_ros.vehicles.training.examples import Frame

VEHICLES = ("car", "van", "truck", "lorry", "bus", "suv", "pickup", "vehicle")
IGNORED = ("tram", "train", "trailer", "motorcycle", "misc", "dontcare")
BACKGROUND = ("pedestrian", "person", "person_sitting", "cyclist", "bicycle", "background")
MAX_OCCLUDED = 1  # KITTI's "partly"
MAX_TRUNCATED = 0.8
MAX_PIXELS = 8 * 10**9  # all frames are held in memory, a byte a pixel

_COLUMNS = ("image", "label", "left", "top", "right", "bottom")
_OPTIONAL = ("truncated", "occluded")
_KITTI_CELLS = (15, 16)  # the last is a score
_KITTI_COLUMNS = (0, 4, 5, 6, 7, 1, 2)  # in the order of ours


class _Label(NamedTuple):
    row: Row
    box: list[float]
    is_vehicle: bool  # otherwise it counts neither way


def read_frames(images: Path, labels: Path) -> list[Frame]:
    """Only the pictures that the labels name: any other may hold unlabelled vehicles."""
    pictures = _Pictures(images)
    by_file = _read_kitti(labels, pictures) if labels.is_dir() else _read_csv(labels, pictures)
    if not by_file:
        raise InputError(f"{labels} holds no labels")
    frames, pixels = [], 0
    for file in sorted(by_file):
        frames.append(_frame(file, by_file[file]))
        if (pixels := pixels + frames[-1].grey.size) > MAX_PIXELS:
            raise InputError(f"{images} holds over {MAX_PIXELS // 10**9} gigapixels of frames")
    return frames


class _Pictures:
    """Finds a picture by its name or stem, also after a spreadsheet has dropped leading zeros."""

    def __init__(self, folder: Path) -> None:
        if not folder.is_dir():
            raise InputError(f"{folder} is not a folder of frames")
        self.folder = folder
        self._exact, self._loose = collections.defaultdict(list), collections.defaultdict(list)
        for file in image_files(folder):
            for name in (file.name, file.stem):
                self._exact[name].append(file)
                self._loose[name.lower().lstrip("0")].append(file)
        if not self._exact:
            raise InputError(f"{folder} holds no pictures")

    def find(self, name: str, asked_by: str) -> Path:
        files = self._exact.get(name) or (name and self._loose.get(name.lower().lstrip("0"))) or []
        if len(files) != 1:
            amount = "several pictures" if files else "no picture"
            raise InputError(f"{asked_by}: {self.folder} has {amount} called {name!r}")
        return files[0]


def _read_csv(path: Path, pictures: _Pictures) -> dict[Path, list[_Label]]:
    cells = {cell.lower() for row in read_rows(path)[:20] for cell in row.cells}
    names = [*_COLUMNS, *(name for name in _OPTIONAL if name in cells)]
    by_file: dict[Path, list[_Label]] = {}
    for row in read_columns(path, names):
        named = dict(zip(names, row.cells, strict=True))
        labels = by_file.setdefault(pictures.find(named["image"], f"{path}, line {row.line}"), [])
        if any(row.cells[1:]):  # a name alone marks a frame with no vehicle
            ordered = [*row.cells[1:6], *(named.get(name) or "0" for name in _OPTIONAL)]
            labels += _labels(row._replace(cells=ordered))
    return by_file


def _read_kitti(folder: Path, pictures: _Pictures) -> dict[Path, list[_Label]]:
    by_file: dict[Path, list[_Label]] = {}
    for path in sorted(folder.glob("[!.]*.[tT][xX][tT]")):
        labels = by_file.setdefault(pictures.find(path.stem, str(path)), [])
        for row in read_rows(path):
            if len(row.cells) not in _KITTI_CELLS:
                raise row.error(f"{len(row.cells)} values, where a KITTI label has 15")
            labels += _labels(row._replace(cells=[row.cells[at] for at in _KITTI_COLUMNS]))
    return by_file


def _labels(row: Row) -> list[_Label]:
    """From the cells label, left, top, right, bottom, truncated and occluded."""
    kind = row.cells[0].lower()
    left, top, right, bottom, truncated, occluded = row.numbers(1)
    if not kind:
        raise row.error("the box has no label")
    if kind not in (known := VEHICLES + IGNORED + BACKGROUND):
        raise row.error(f"the label {row.cells[0]!r} is none of {', '.join(known)}")
    if right < left or bottom < top:
        raise row.error("a box must be left, top, right, bottom, and this one is inside out")
    if kind in BACKGROUND:
        return []
    is_clear = truncated <= MAX_TRUNCATED and occluded <= MAX_OCCLUDED
    return [_Label(row, [left, top, right, bottom], kind in VEHICLES and is_clear)]


def _frame(file: Path, labels: list[_Label]) -> Frame:
    grey = read_image(file)
    height, width = grey.shape
    boxes = box.clipped(np.reshape([label.box for label in labels], (-1, 4)), width, height)
    is_vehicle = np.array([label.is_vehicle for label in labels], bool)
    for index in np.flatnonzero(is_vehicle & (box.sizes(boxes).min(axis=1) < 1)):
        problem = f"the box covers no pixel of {file.name}, which is {width}x{height}"
        raise labels[index].row.error(problem)
    return Frame(file.stem, grey, boxes[is_vehicle], boxes[~is_vehicle])

"""Reads labelled frames: a folder of images, and their labels in any format."""

import collections
import re
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from feature_matching_ros.imaging.images import read_image
from feature_matching_ros.recordings.folders import image_files
from feature_matching_ros.support.errors import InputError
from feature_matching_ros.vehicles import boxes as box
from feature_matching_ros.vehicles.training.examples import Frame
from feature_matching_ros.vehicles.training.label_formats import Label, LabelledImage, read_labels

NAMES_OF_KIND = {
    "car": ("car", "van", "suv", "pickup", "vehicle"),
    "truck": ("truck", "lorry", "bus"),
    "ignore": ("tram", "train", "trailer", "motorcycle", "motorbike", "motor", "misc", "dontcare"),
    "background": (
        *("pedestrian", "person", "person_sitting", "cyclist", "rider", "bicycle", "bike"),
        *("traffic_light", "traffic_sign", "stop_sign", "background"),
    ),
}
ANY_OTHER_NAME = "*"
MAX_PIXELS = 8 * 10**9  # all frames are held in memory, a byte for each pixel


def read_frames(
    images: Path, labels: Path, own_kinds: Mapping[str, str] | None = None, dataset: int = 0
) -> list[Frame]:
    """Only the images that the labels name: any other may hold unlabelled vehicles.

    `own_kinds` maps more label names to the keys of NAMES_OF_KIND.
    """
    kinds = {name: kind for kind, names in NAMES_OF_KIND.items() for name in names}
    kinds |= {_spelling(name): kind for name, kind in (own_kinds or {}).items()}
    folder, by_file = _ImageFolder(images), collections.defaultdict(list)
    for entry in read_labels(labels):
        for label in entry.labels:  # before the slow reading of the images
            _check(label, kinds)
        by_file[folder.find(entry.name, entry.source)].append(entry)
    if not by_file:
        raise InputError(f"{labels} holds no labels")
    frames, pixels = [], 0
    for file in sorted(by_file):
        frames.append(_frame(file, by_file[file], kinds, dataset))
        if (pixels := pixels + frames[-1].grey.size) > MAX_PIXELS:
            raise InputError(f"{images} holds over {MAX_PIXELS // 10**9} gigapixels of frames")
    return frames


class _ImageFolder:
    """Finds an image by its name or stem, also after a spreadsheet has dropped leading zeros."""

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
            raise InputError(f"{folder} holds no images")

    def find(self, name: str, source: str) -> Path:
        files = self._exact.get(name) or (name and self._loose.get(name.lower().lstrip("0"))) or []
        if len(files) != 1:
            amount = "several images" if files else "no image"
            raise InputError(f"{source}: {self.folder} has {amount} called {name!r}")
        return files[0]


def _spelling(name: str) -> str:
    return re.sub(r"[-\s]", "_", name.strip().lower())


def _kind(label: Label, kinds: Mapping[str, str]) -> str | None:
    return kinds.get(_spelling(label.name), kinds.get(ANY_OTHER_NAME))


def _check(label: Label, kinds: Mapping[str, str]) -> None:
    left, top, right, bottom = label.box
    if not label.name.strip():
        raise InputError(f"{label.source}: the box has no label")
    if not _kind(label, kinds):  # taken as background, a misspelt vehicle would spoil the model
        raise InputError(
            f"{label.source}: the label {label.name!r} is none of {', '.join(kinds)}. "
            f"Say what it is, as in --label '{label.name}=background'"
        )
    if right < left or bottom < top:
        raise InputError(f"{label.source}: the box has a negative width or height")


def _frame(
    file: Path, entries: list[LabelledImage], kinds: Mapping[str, str], dataset: int
) -> Frame:
    grey = read_image(file)
    height, width = grey.shape
    for entry in entries:
        if entry.size and entry.size != (width, height):
            raise InputError(
                f"{entry.source}: the labels are for {entry.size[0]:g}x{entry.size[1]:g} pixels, "
                f"but {file.name} is {width}x{height}"
            )
    labels = [each for entry in entries for each in entry.labels]
    labels = [each for each in labels if _kind(each, kinds) != "background"]
    boxes = np.reshape([label.box for label in labels], (-1, 4))
    boxes[[label.is_relative for label in labels]] *= [width, height] * 2
    boxes = box.clipped(boxes, width, height)
    kind = np.array(
        ["ignore" if each.is_unclear else _kind(each, kinds) for each in labels], object
    )
    is_vehicle = kind != "ignore"
    for index in np.flatnonzero(is_vehicle & (box.sizes(boxes).min(axis=1) < 1)):
        problem = f"the box covers no pixel of {file.name}, which is {width}x{height}"
        raise InputError(f"{labels[index].source}: {problem}")
    is_truck = kind[is_vehicle] == "truck"
    return Frame(file.stem, grey, boxes[is_vehicle], is_truck, boxes[~is_vehicle], dataset)

"""Parses label files: our CSV, KITTI, YOLO, Pascal VOC and COCO."""

import json
import math
from collections.abc import Iterator
from pathlib import Path, PureWindowsPath
from typing import Any, NamedTuple
from xml.etree import ElementTree

import yaml

from feature_matching_ros.recordings.text_tables import MAX_FILE_BYTES, Row, read_columns, read_rows
from feature_matching_ros.support.errors import InputError

MAX_OCCLUDED = 2  # KITTI's "largely"; 3 is "unknown"
CLASS_LISTS = ("classes.txt", "obj.names", "data.yaml", "dataset.yaml", "data.yml")

_CSV_COLUMNS = ("image", "label", "left", "top", "right", "bottom")
_KITTI_CELLS = (15, 16)  # the last is a score
_KITTI_COLUMNS = (0, 4, 5, 6, 7, 2)  # the label, the box and `occluded`


class Label(NamedTuple):
    source: str  # the file and the place in it, for messages
    name: str
    box: list[float]  # left, top, right, bottom
    is_unclear: bool = False  # marked as difficult, as a crowd or as of unknown occlusion
    is_relative: bool = False  # the box is in shares of the image's size, not in pixels


class LabelledImage(NamedTuple):
    """An image may come several times, and with no label."""

    source: str
    name: str
    labels: list[Label]
    size: tuple[float, float] | None = None  # the width and height that the labels assume


def read_labels(path: Path) -> Iterator[LabelledImage]:
    """`path` is a CSV file, a COCO `.json`, or a folder with a file for each image."""
    if not path.is_dir():
        return _read_coco(path) if path.suffix.lower() == ".json" else _read_csv(path)
    files = sorted(file for file in path.iterdir() if not file.name.startswith("."))
    texts = [file for file in files if file.suffix.lower() == ".txt"]
    texts = [file for file in texts if file.name.lower() not in CLASS_LISTS]
    xmls = [file for file in files if file.suffix.lower() == ".xml"]
    if texts and xmls:
        raise InputError(f"{path} holds both {texts[0].name} and {xmls[0].name}: keep one format")
    return map(_read_voc, xmls) if xmls else _read_texts(path, texts)


def _read_csv(path: Path) -> Iterator[LabelledImage]:
    has_occluded = any(
        cell.lower() == "occluded" for row in read_rows(path)[:20] for cell in row.cells
    )
    for row in read_columns(path, _CSV_COLUMNS + ("occluded",) * has_occluded):
        image, *cells = row.cells
        ordered = row._replace(cells=[*cells[:5], "".join(cells[5:]) or "0"])
        # A name alone marks a frame with no vehicle.
        yield LabelledImage(_place(row), image, [_pixel_label(ordered)] if any(cells) else [])


def _read_texts(folder: Path, files: list[Path]) -> Iterator[LabelledImage]:
    """A row of KITTI's starts with its label, and one of YOLO's with the number of its class."""
    classes: dict[int, str] = {}
    for file in files:
        labels = []
        for row in read_rows(file):
            if row.cells[0][:1].isdigit():
                labels.append(_yolo_label(row, classes := classes or _yolo_classes(folder)))
            elif len(row.cells) in _KITTI_CELLS:
                cells = [row.cells[column] for column in _KITTI_COLUMNS]
                labels.append(_pixel_label(row._replace(cells=cells)))
            else:
                raise row.error(f"{len(row.cells)} values, where a KITTI label has 15")
        yield LabelledImage(str(file), file.stem, labels)


def _pixel_label(row: Row) -> Label:
    """From the cells label, left, top, right, bottom and occluded."""
    *box, occluded = row.numbers(1)
    return Label(_place(row), row.cells[0], box, is_unclear=occluded > MAX_OCCLUDED)


def _yolo_label(row: Row, classes: dict[int, str]) -> Label:
    """The class, and then a centre and a size (and perhaps a score), or a polygon's corners."""
    number, *values = row.numbers()
    if not number.is_integer() or int(number) not in classes:
        raise row.error(f"class {row.cells[0]} is not among the {len(classes)} named classes")
    if len(values) in (4, 5):
        x, y, width, height = values[:4]
        box = [x - width / 2, y - height / 2, x + width / 2, y + height / 2]
    elif len(values) >= 6 and len(values) % 2 == 0:
        box = [min(values[::2]), min(values[1::2]), max(values[::2]), max(values[1::2])]
    else:
        raise row.error(f"{len(row.cells)} values, where a YOLO label has 5")
    if max(values) > 2:
        raise row.error("YOLO's coordinates are shares of the image's size, and these are pixels")
    return Label(_place(row), classes[int(number)], box, is_relative=True)


def _yolo_classes(folder: Path) -> dict[int, str]:
    """The list is beside the labels, or above them as in `data.yaml` and `labels/train/`."""
    folders = [folder, *list(folder.absolute().parents)[:2]]
    lists = (place / name for place in folders for name in CLASS_LISTS)
    if not (path := next(filter(Path.is_file, lists), None)):
        raise InputError(
            f"{folder} holds YOLO labels, but no names for their classes: "
            f"put one of {', '.join(CLASS_LISTS)} in it, or at most two folders above"
        )
    try:
        text = _contents(path).decode("utf-8-sig")
        is_yaml = path.suffix in (".yaml", ".yml")
        names = yaml.safe_load(text)["names"] if is_yaml else text.strip().splitlines()
        if isinstance(names, str):
            raise TypeError("`names` is one word")
        numbered = names.items() if isinstance(names, dict) else enumerate(names)
        return {int(number): str(name) for number, name in numbered}
    except (ValueError, KeyError, TypeError, yaml.YAMLError) as error:
        raise InputError(f"{path} is not a list of class names: {error}") from error


def _read_voc(path: Path) -> LabelledImage:
    """The file's own name tells the image: its `filename` is often stale."""
    try:
        root = ElementTree.fromstring(_contents(path))
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise InputError(f"{path} is not readable XML: {error}") from error
    if root.tag != "annotation":
        raise InputError(f"{path} is not Pascal VOC: it starts with <{root.tag}>, not <annotation>")
    labels = []
    for index, element in enumerate(root.findall("object"), 1):
        source = f"{path}, object {index}"
        sides = (element.findtext(f"bndbox/{side}") for side in ("xmin", "ymin", "xmax", "ymax"))
        box = [_number(side, source) for side in sides]
        is_difficult = element.findtext("difficult", "").strip().lower() in ("1", "true")
        labels.append(Label(source, element.findtext("name", ""), box, is_difficult))
    size = _size(root.findtext("size/width"), root.findtext("size/height"), str(path))
    return LabelledImage(str(path), path.stem, labels, size)


def _read_coco(path: Path) -> Iterator[LabelledImage]:
    contents, source = _contents(path), str(path)
    try:
        coco = json.loads(contents)
        names = {category["id"]: str(category["name"]) for category in coco["categories"]}
        images = {}
        for index, image in enumerate(coco["images"], 1):
            source = f"{path}, image {index}"
            if image["id"] in images:
                raise ValueError(f"the id {image['id']!r} is there twice")
            size = _size(image.get("width"), image.get("height"), source)
            name = PureWindowsPath(image["file_name"]).name  # which splits at both kinds of slash
            images[image["id"]] = LabelledImage(source, name, [], size)
        for index, note in enumerate(coco["annotations"], 1):
            source = f"{path}, annotation {index}"
            left, top, width, height = (_number(value, source) for value in note["bbox"])
            box = [left, top, left + width, top + height]
            label = Label(source, names[note["category_id"]], box, bool(note.get("iscrowd")))
            images[note["image_id"]].labels.append(label)
    except InputError:
        raise
    except KeyError as error:
        raise InputError(f"{source}: the key or id {error} is missing") from error
    except (ValueError, TypeError, AttributeError, RecursionError) as error:
        raise InputError(f"{source} is not in COCO's format: {error}") from error
    return iter(images.values())


def _contents(path: Path) -> bytes:
    if not path.is_file():
        raise InputError(f"{path} does not exist")
    if path.stat().st_size > MAX_FILE_BYTES:
        raise InputError(f"{path} is over {MAX_FILE_BYTES >> 20} MB: too large for labels")
    return path.read_bytes()


def _place(row: Row) -> str:
    return f"{row.path}, line {row.line}"


def _size(width: Any, height: Any, source: str) -> tuple[float, float] | None:
    """Some tools leave it out, or write zeros."""
    size = _number(width or 0, source), _number(height or 0, source)
    return size if all(size) else None


def _number(value: Any, source: str) -> float:
    if value is None:
        raise InputError(f"{source}: a side of the box is missing")
    try:
        number = float(value)
    except (ValueError, OverflowError):
        number = math.nan
    if not math.isfinite(number):
        raise InputError(f"{source}: {value!r} is not a finite number")
    return number

"""Label files of each format, as users and their tools save them."""

import json

import cv2
import numpy as np
import pytest

from feature_matching_ros.cli.main import main
from feature_matching_ros.support.errors import InputError
from feature_matching_ros.vehicles.training import read_frames

HEADER = "image,label,left,top,right,bottom,truncated,occluded\n"
ROWS = "007,Car,10.5,20,50,60,0,0\n007,Tram,60,20,90,60,0,0\n"
ROWS += "007,Van,5,5,30,30,0,3\n007,Cyclist,1,1,9,9,0,0\n"
YOLO = "1 0.3 0.5 0.4 0.5\n2 0.75 0.5 0.3 0.5\n0 0.1 0.1 0.1 0.1\n"
NAMES = ["traffic light", "Car", "bus"]


@pytest.fixture
def frames(tmp_path):
    (tmp_path / "frames").mkdir()
    for name in ("007", "008"):
        cv2.imwrite(str(tmp_path / f"frames/{name}.png"), np.zeros((80, 100), np.uint8))
    return tmp_path / "frames"


@pytest.mark.parametrize(
    "text",
    [
        HEADER + ROWS,
        "\ufeffMy labels\r\n\r\n" + (HEADER + ROWS).upper().replace("\n", "\r\n"),
        (HEADER + ROWS).replace(",", ";").replace(".", ",").replace("007", "7"),
        (HEADER + ROWS).replace(",", "\t").replace("007", "007.png"),
    ],
)
def test_csv_labels_however_they_are_saved(frames, tmp_path, text):
    (tmp_path / "labels.csv").write_bytes(text.encode())
    (frame,) = read_frames(frames, tmp_path / "labels.csv")
    assert frame.vehicles.tolist() == [[10.5, 20, 50, 60]]
    assert frame.ignored.tolist() == [[60, 20, 90, 60], [5, 5, 30, 30]]


def test_kitti_labels(frames, tmp_path):
    (tmp_path / "007.txt").write_text(
        "Car 0.00 0 1.5 10.5 20 50 60 1.5 1.6 4 1 1 20 1.5\n"
        "DontCare -1 -1 -10 60 20 90 60 -1 -1 -1 -1000 -1000 -1000 -10\n"
    )
    (tmp_path / "008.txt").touch()
    labelled, empty = read_frames(frames, tmp_path)
    assert (labelled.vehicles.tolist(), len(labelled.ignored)) == ([[10.5, 20, 50, 60]], 1)
    assert empty.vehicles.shape == (0, 4)
    (tmp_path / "008.txt").write_text("Car 0.5 0.5 0.1 0.1\n")
    with pytest.raises(InputError, match=r"008\.txt, line 1: 5 values"):
        read_frames(frames, tmp_path)


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("007,Car,ten,20,50,60,0,0", "'ten' is not"),
        ("007,Car,nan,20,50,60,0,0", "'nan' is not"),
        ("007,Car,50,20,10,60,0,0", "negative width"),
        ("007,Car,500,20,600,60,0,0", "covers no pixel"),
        ("007,Car,0.1,0.2,0.5,0.6,0,0", "covers no pixel"),
        ("007,,10,20,50,60,0,0", "no label"),
        ("007,Cra,10,20,50,60,0,0", "'Cra' is none of car"),
        ("007,Car,10,20", "'' is not"),
        ("009,Car,10,20,50,60,0,0", "no image called '009'"),
    ],
)
def test_a_bad_label_row_is_named(frames, tmp_path, row, message):
    (tmp_path / "labels.csv").write_text(HEADER + ROWS + row)
    with pytest.raises(InputError, match=rf"labels\.csv, line 6: .*{message}"):
        read_frames(frames, tmp_path / "labels.csv")


def voc_object(name, sides, more=""):
    tags = zip(("xmin", "ymin", "xmax", "ymax"), sides, strict=False)
    box = "".join(f"<{tag}>{side}</{tag}>" for tag, side in tags)
    return f"<object><name>{name}</name>{more}<bndbox>{box}</bndbox></object>"


def voc(*objects, width=100):
    size = f"<size><width>{width}</width><height>80</height></size>"
    return f"<annotation><filename>old.jpg</filename>{size}{''.join(objects)}</annotation>"


def coco(**changes):
    boxes = [[1, 1, 9, 9], [10, 20, 40, 40], [60, 20, 30, 40]]
    notes = [{"image_id": 5, "category_id": at, "bbox": box} for at, box in enumerate(boxes)]
    notes[1] |= changes
    images = [{"id": 5, "file_name": "data\\007.png", "width": 100, "height": 80}]
    categories = [{"id": at, "name": name} for at, name in enumerate(NAMES)]
    return json.dumps({"images": images, "annotations": notes, "categories": categories})


def written(folder, files, windows=False):
    """Returns the path to give to `read_frames`, which is that of the first file or its folder."""
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        saved = "\ufeff" + text.replace("\n", "\r\n") if windows else text
        (folder / name).write_bytes(saved.encode())
    first = folder / next(iter(files))
    return first if first.suffix == ".json" else first.parent


WHEEL = "<part><name>wheel</name><bndbox><xmin>1</xmin></bndbox></part>"
POLYGONS = "1 0.1 0.25 0.5 0.25 0.3 0.75\n2 0.75 0.5 0.3 0.5 0.9\n"


@pytest.mark.parametrize("windows", [False, True])
@pytest.mark.parametrize(
    "files",
    [
        {"yolo/007.txt": YOLO, "yolo/classes.txt": "\n".join(NAMES) + "\n\n"},
        {"labels/train/007.txt": YOLO, "data.yaml": f"nc: 3\nnames: {NAMES}"},
        {"labels/007.TXT": POLYGONS, "data.yaml": "names:\n  1: car\n  2: truck\n"},
        {
            "voc/007.xml": voc(
                voc_object("car", (10, 20, 50.0, 60), WHEEL), voc_object("Bus", (60, 20, 90, 60))
            )
        },
        {"coco.json": coco()},
    ],
)
def test_yolo_voc_and_coco_give_the_same_frame(frames, tmp_path, files, windows):
    (frame,) = read_frames(frames, written(tmp_path, files, windows))
    np.testing.assert_allclose(frame.vehicles, [[10, 20, 50, 60], [60, 20, 90, 60]])
    assert (frame.is_truck.tolist(), len(frame.ignored)) == ([False, True], 0)


@pytest.mark.parametrize(
    "files",
    [
        {"voc/007.xml": voc(voc_object("car", (10, 20, 50, 60), "<difficult>1</difficult>"))},
        {"coco.json": coco(iscrowd=1)},
    ],
)
def test_difficult_vehicles_and_crowds_are_ignored(frames, tmp_path, files):
    (frame,) = read_frames(frames, written(tmp_path, files))
    assert frame.ignored.tolist() == [[10, 20, 50, 60]]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"a/007.txt": YOLO}, "no names for their classes"),
        ({"a/007.txt": YOLO, "a/classes.txt": "car"}, "line 1: class 1 is not among"),
        ({"a/007.txt": "0 30 40 40 40", "a/classes.txt": "car"}, "these are pixels"),
        ({"a/007.txt": "0 0.5 0.5", "a/classes.txt": "car"}, "line 1: 3 values"),
        ({"a/007.txt": YOLO, "data.yaml": "names: car"}, "not a list of class names"),
        ({"a/007.txt": YOLO, "a/007.xml": voc()}, "keep one format"),
        ({"a/007.xml": voc()[:-5]}, "not readable XML"),
        ({"a/007.xml": "<annotations/>"}, "not Pascal VOC"),
        ({"a/007.xml": voc(voc_object("car", (1, 2, 30)))}, "object 1: a side .* is missing"),
        ({"a/007.xml": voc(width=200)}, "for 200x80 pixels, but 007.png is 100x80"),
        ({"coco.json": coco()[:-5]}, "not in COCO's format"),
        ({"coco.json": "[]"}, "not in COCO's format"),
        ({"coco.json": coco(category_id=9)}, "annotation 2: the key or id 9 is missing"),
        ({"coco.json": coco(bbox=[1, 2, 3])}, "annotation 2 is not in COCO's format"),
        ({"coco.json": coco(bbox=[1, 2, 3, np.nan])}, "annotation 2: nan is not a finite"),
    ],
)
def test_a_bad_label_file_is_named(frames, tmp_path, files, message):
    with pytest.raises(InputError, match=message):
        read_frames(frames, written(tmp_path, files))


def test_own_label_names_must_be_explained(frames, tmp_path, capsys):
    objects = voc_object("Fire engine", (10, 20, 50, 60)), voc_object("dog", (1, 1, 9, 9))
    labels = written(tmp_path, {"voc/007.xml": voc(*objects)})
    with pytest.raises(InputError, match="--label 'Fire engine=background'"):
        read_frames(frames, labels)
    (frame,) = read_frames(frames, labels, {"fire engine": "truck", "*": "background"})
    assert frame.is_truck.tolist() == [True]
    assert main(["train", "--label", "dog=animal", "--out", str(tmp_path / "m.npz")]) == 1
    assert "--label must be NAME=car|truck" in capsys.readouterr().err

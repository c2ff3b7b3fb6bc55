import re
import shutil

import cv2
import numpy as np
import pytest

from benchmarks.vehicles import crop_accuracy
from feature_matching_ros.cli.main import main
from feature_matching_ros.support.errors import InputError
from feature_matching_ros.vehicles import DetectorSettings, VehicleDetector
from feature_matching_ros.vehicles import boxes as box
from feature_matching_ros.vehicles.training.crops import read_crops
from feature_matching_ros.vehicles.training.examples import Crops, Frame
from feature_matching_ros.vehicles.training.holding_back import split_frames
from feature_matching_ros.vehicles.training.labels import read_frames
from feature_matching_ros.vehicles.training.views import ViewMaker

HEADER = "image,label,left,top,right,bottom,truncated,occluded\n"
ROWS = "007,Car,10.5,20,50,60,0,0\n007,Tram,60,20,90,60,0,0\n"
ROWS += "007,Van,5,5,30,30,0,2\n007,Cyclist,1,1,9,9,0,0\n"


def clutter(random, shape):
    return cv2.resize(
        random.integers(40, 200, (shape[0] // 6, shape[1] // 6), np.uint8), shape[::-1]
    )


def toy_car(width, height):
    car = np.full((40, 60), 220, np.uint8)
    car[5:16, 10:50] = car[32:] = 15
    return cv2.resize(car, (width, height), interpolation=cv2.INTER_AREA)


def toy_frame(random):
    grey = clutter(random, (120, 240))
    left, top, height = random.integers((0, 0, 30), (150, 60, 56)).tolist()
    grey[top : top + height, left : left + height * 3 // 2] = toy_car(height * 3 // 2, height)
    return grey, np.array([left, top, left + height * 3 // 2, top + height])


@pytest.fixture
def frames(tmp_path):
    (tmp_path / "frames").mkdir()
    for name in ("007", "008"):
        cv2.imwrite(str(tmp_path / f"frames/{name}.png"), np.zeros((80, 100), np.uint8))
    return tmp_path / "frames"


@pytest.fixture
def crops(tmp_path):
    random = np.random.default_rng(0)
    for folder in ("Vehicles/a", "Vehicles/b", "non_vehicles"):
        (tmp_path / "crops" / folder).mkdir(parents=True)
        for index in range(10):
            crop = toy_car(64, 64) if folder[0] == "V" else clutter(random, (64, 64))
            cv2.imwrite(str(tmp_path / "crops" / folder / f"{index}.png"), crop)
    return tmp_path / "crops"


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
    (tmp_path / "008.txt").write_text("0 0.5 0.5 0.1 0.1\n")
    with pytest.raises(InputError, match=r"008\.txt, line 1: 5 values"):
        read_frames(frames, tmp_path)


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("007,Car,ten,20,50,60,0,0", "'ten' is not"),
        ("007,Car,nan,20,50,60,0,0", "'nan' is not"),
        ("007,Car,50,20,10,60,0,0", "inside out"),
        ("007,Car,500,20,600,60,0,0", "covers no pixel"),
        ("007,Car,0.1,0.2,0.5,0.6,0,0", "covers no pixel"),
        ("007,,10,20,50,60,0,0", "no label"),
        ("007,Cra,10,20,50,60,0,0", "'Cra' is none of car"),
        ("007,Car,10,20", "'' is not"),
        ("009,Car,10,20,50,60,0,0", "no picture called '009'"),
    ],
)
def test_a_bad_label_row_is_named(frames, tmp_path, row, message):
    (tmp_path / "labels.csv").write_text(HEADER + ROWS + row)
    with pytest.raises(InputError, match=rf"labels\.csv, line 6: .*{message}"):
        read_frames(frames, tmp_path / "labels.csv")


def test_crops_from_a_folder_or_a_zip(crops, tmp_path):
    archive = tmp_path / shutil.make_archive(tmp_path / "all", "zip", tmp_path, "crops")
    for source in (crops, archive):
        folders = read_crops(source, ["vehicles/b"])
        assert [(kind, len(found)) for kind, found in folders] == [(True, 10), (False, 10)]
        with pytest.raises(InputError, match="no folder c to exclude"):
            read_crops(source, ["c"])


def test_an_empty_folder_is_named(crops, tmp_path, capsys):
    for file in (crops / "non_vehicles").iterdir():
        file.unlink()
    assert main(["train", "--crops", str(crops), "--out", str(tmp_path / "m.npz")]) == 1
    assert "non-vehicles is missing or holds no pictures" in capsys.readouterr().err
    assert not (tmp_path / "m.npz").exists()


def test_views_keep_boxes_on_their_vehicles():
    grey = np.zeros((300, 900), np.uint8)
    grey[120:200, 300:420] = 255
    frame = Frame("", grey, np.array([[300.0, 120, 420, 200]]), np.zeros((0, 4)))
    make_view, fits = ViewMaker([frame], Crops(), np.random.default_rng(0)), []
    for view in (make_view.cut() for _ in range(60)):
        if len(view.vehicles):
            x, y, width, height = cv2.boundingRect((view.grey > 128).astype(np.uint8))
            fits.append(
                box.overlaps(view.vehicles, np.array([[x, y, x + width, y + height]])).item()
            )
    assert len(fits) > 30
    assert np.median(fits) > 0.88
    assert min(fits) > 0.7


def test_near_copies_are_held_back_together():
    random, none = np.random.default_rng(0), np.zeros((0, 4))
    scenes = [clutter(random, (36, 96)) for _ in range(20)]
    frames = [Frame(str(at % 20), scenes[at % 20] + at // 20, none, none) for at in range(100)]
    kept, held = split_frames(frames, 0.2, 0)
    assert len(held) == 20
    assert not {frame.name for frame in kept} & {frame.name for frame in held}


def test_training_on_frames_learns_a_new_kind_of_vehicle(tmp_path, capsys):
    random, rows = np.random.default_rng(0), [HEADER]
    for index in range(30):
        grey, car = toy_frame(random)
        cv2.imwrite(str(tmp_path / f"{index}.png"), grey)
        rows.append(f"{index},Car,{','.join(map(str, car))},0,0\n")
    labels, model = tmp_path / "labels.csv", str(tmp_path / "m.npz")
    labels.write_text("".join(rows))
    assert (
        main(["train", "--frames", str(tmp_path), str(labels), "--rounds", "5", "--out", model])
        == 0
    )
    assert float(re.search(r"held-back frames: (\S+)", capsys.readouterr().out)[1]) > 0.8
    grey, car = toy_frame(random)
    found = VehicleDetector(DetectorSettings(vehicle_model=model)).detect(grey)
    assert box.overlaps(found.boxes[:1], car[None]) > 0.6


def test_training_on_crops_alone_is_repeatable(crops, tmp_path, capsys):
    for name in ("a.npz", "b.npz"):
        assert (
            main(["train", "--crops", str(crops), "--rounds", "1", "--out", str(tmp_path / name)])
            == 0
        )
        assert "6 held-back crops" in capsys.readouterr().out
    with np.load(tmp_path / "a.npz") as first, np.load(tmp_path / "b.npz") as second:
        for key in first:
            np.testing.assert_array_equal(first[key], second[key])


def test_a_linear_classifier_tells_held_back_crops(shared_data):
    assert crop_accuracy() >= 0.97

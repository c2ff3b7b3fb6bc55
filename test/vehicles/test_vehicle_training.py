import importlib.util
import re
import shutil

import cv2
import numpy as np
import pytest

from benchmarks.vehicles import crop_accuracy
from feature_matching_ros.cli.main import main
from feature_matching_ros.support.errors import InputError
from feature_matching_ros.vehicles import VehicleDetector, layers, load_model
from feature_matching_ros.vehicles import boxes as box
from feature_matching_ros.vehicles.training import views
from feature_matching_ros.vehicles.training.crops import read_crops
from feature_matching_ros.vehicles.training.examples import Frame
from feature_matching_ros.vehicles.training.holding_back import split_frames
from feature_matching_ros.vehicles.training.targets import assign

needs_torch = pytest.mark.skipif(
    not importlib.util.find_spec("torch"), reason="training needs PyTorch, of the `train` extra"
)
HEADER = "image,label,left,top,right,bottom,truncated,occluded\n"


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
def crops(tmp_path):
    random = np.random.default_rng(0)
    for folder in ("Vehicles/a", "Vehicles/b", "non_vehicles"):
        (tmp_path / "crops" / folder).mkdir(parents=True)
        for index in range(10):
            crop = toy_car(64, 64) if folder[0] == "V" else clutter(random, (64, 64))
            cv2.imwrite(str(tmp_path / "crops" / folder / f"{index}.png"), crop)
    return tmp_path / "crops"


def test_crops_from_a_folder_or_a_zip(crops, tmp_path):
    archive = tmp_path / shutil.make_archive(tmp_path / "all", "zip", tmp_path, "crops")
    for source in (crops, archive):
        folders = read_crops(source, ["vehicles/b"])
        assert [(kind, len(found)) for kind, found in folders] == [(True, 10), (False, 10)]
        with pytest.raises(InputError, match="no folder c to exclude"):
            read_crops(source, ["c"])


@needs_torch
def test_an_empty_folder_is_named(crops, tmp_path, capsys):
    for file in (crops / "non_vehicles").iterdir():
        file.unlink()
    assert main(["train", "--crops", str(crops), "--out", str(tmp_path / "m.npz")]) == 1
    assert "non-vehicles is missing or holds no images" in capsys.readouterr().err
    assert not (tmp_path / "m.npz").exists()


def labelled(grey, vehicles, ignored=()):
    vehicles, ignored = np.reshape(vehicles, (-1, 4)), np.reshape(ignored, (-1, 4))
    return Frame("", grey, vehicles.astype(float), np.zeros(len(vehicles), bool), ignored)


@pytest.mark.parametrize("kind", ["detail", "overview"])
def test_views_keep_boxes_on_their_vehicles(kind, monkeypatch):
    monkeypatch.setattr(views, "relit", lambda grey, _: grey)
    grey = np.zeros((300, 900), np.uint8)
    grey[120:200, 300:420] = 255
    sample = getattr(views.ViewSampler([labelled(grey, [300, 120, 420, 200])]), kind)
    random, fits = np.random.default_rng(0), []
    for view in (sample((256, 160), random) for _ in range(60)):
        assert view.grey.shape == (160, 256)
        if len(view.vehicles):
            is_bright = view.grey > 128
            x, y, width, height = cv2.boundingRect(is_bright.astype(np.uint8))
            drawn = np.array([[x, y, x + width, y + height]])
            fits.append(box.overlaps(view.vehicles, drawn).item())
    assert len(fits) > 30
    assert np.median(fits) > 0.95
    assert min(fits) > 0.7


def test_empty_views_show_no_part_of_a_vehicle(monkeypatch):
    monkeypatch.setattr(views, "relit", lambda grey, _: grey)
    grey, random = np.full((300, 900), 7, np.uint8), np.random.default_rng(0)
    grey[120:200, 300:600] = 8
    sampler = views.ViewSampler([labelled(grey, [300, 120, 600, 200])])
    levels = [set(np.unique(sampler.empty((256, 160), random).grey)) for _ in range(60)]
    assert 20 < levels.count({7}) < 55  # the others are noise
    assert {7, 8} not in levels


def test_a_vehicle_of_any_size_gets_points_whose_distances_give_its_box():
    random, grey = np.random.default_rng(0), np.zeros((512, 640), np.uint8)
    points = layers.grid_points(640, 512)
    for height in np.geomspace(15, 400, 50):
        size = np.array([height * random.uniform(0.6, 1.5), height])
        vehicle = box.around(random.uniform(size / 2, (640, 512) - size / 2), size)
        targets = assign([labelled(grey, []), labelled(grey, vehicle)])
        assert len(targets.positives)
        chosen = points[targets.positives - len(points)]
        boxes = np.tile(chosen[:, :2], 2) + targets.distances * chosen[:, 2:] * [-1, -1, 1, 1]
        np.testing.assert_allclose(boxes - vehicle, 0, atol=1e-3)


def test_ignored_regions_are_not_background():
    targets = assign([labelled(np.zeros((64, 64), np.uint8), [], [30, 0, 64, 20])])
    x, y, _ = layers.grid_points(64, 64).T
    np.testing.assert_array_equal(targets.weights == 0, (x > 30) & (y > 0) & (y < 20))


@needs_torch
@pytest.mark.parametrize("shape", [(32, 32), (96, 160), (224, 64)])
def test_the_numba_network_agrees_with_pytorch(shape):
    import torch

    from feature_matching_ros.vehicles.training.torch_network import TorchNetwork

    model, network = load_model(), TorchNetwork(torch.Generator())
    for name, convolution in network.convolutions.items():
        arrays = {"weight": model.weights[name], "bias": model.biases[name]}
        convolution.load_state_dict({key: torch.from_numpy(each) for key, each in arrays.items()})
    image = clutter(np.random.default_rng(0), shape)
    np.testing.assert_allclose(model.outputs(image), network([image]).detach(), atol=1e-3)


@needs_torch
def test_muon_keeps_singular_vectors_and_moves_singular_values_near_one():
    import torch

    from feature_matching_ros.vehicles.training.muon import orthogonalised

    matrix = np.random.default_rng(0).normal(size=(16, 50)) * np.geomspace(0.05, 1, 16)[:, None]
    left, _, right = np.linalg.svd(matrix, full_matrices=False)
    values = left.T @ orthogonalised(torch.tensor(matrix).float()).numpy() @ right.T
    np.testing.assert_allclose(values, np.diag(values.diagonal()), atol=0.01)
    np.testing.assert_allclose(values.diagonal(), 1, atol=0.35)


def test_near_duplicates_are_held_back_together():
    random, none = np.random.default_rng(0), np.zeros((0, 4))
    scenes = [clutter(random, (36, 96)) for _ in range(20)]
    frames = [
        Frame(str(at % 20), scenes[at % 20] + at // 20, none, none[:, 0], none) for at in range(100)
    ]
    kept, held = split_frames(frames, 0.2, 0)
    assert len(held) == 20
    assert not {frame.name for frame in kept} & {frame.name for frame in held}


@needs_torch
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
    found = VehicleDetector(model).detect(grey)
    assert box.overlaps(found.boxes[:1], car[None]) > 0.6


@needs_torch
def test_training_on_crops_alone_is_repeatable(crops, tmp_path, capsys, monkeypatch):
    # Enough for each shape of view, at a rising and at a falling learning rate.
    monkeypatch.setattr("feature_matching_ros.vehicles.training.trainer.STEPS_PER_ROUND", 8)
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

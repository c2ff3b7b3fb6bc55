"""Models of format 1, and their kernels against plain NumPy and SciPy."""

from pathlib import Path

import cv2
import numpy as np
import pytest
from scipy import ndimage, signal

from feature_matching_ros.support.errors import InputError
from feature_matching_ros.vehicles import VehicleDetector, hog, load_model
from feature_matching_ros.vehicles import boxes as box
from feature_matching_ros.vehicles.cascade import scanning
from feature_matching_ros.vehicles.cascade.network import Layer, Network
from feature_matching_ros.vehicles.cascade.pyramid import Pyramid, lay_out

MODEL = Path(__file__).with_name("model_format_1.npz")  # the one that version 0.2.0 shipped


def texture(seed, shape=(96, 160), blur=1.5):
    noise = cv2.GaussianBlur(np.random.default_rng(seed).random(shape), (0, 0), blur)
    return cv2.normalize(noise, None, 0, 255, cv2.NORM_MINMAX).astype(np.uint8)


def test_a_model_gives_what_its_release_gave(shared_data):
    image = cv2.imread(str(shared_data / "vehicles/dashcam/test1.jpg"))
    found = VehicleDetector(MODEL).detect(image)
    expected = np.array(
        [[826.54, 409.2, 943.53, 493.7, 1.0], [1038.04, 402.4, 1266.64, 511.13, 0.91]]
    )
    np.testing.assert_allclose(found.boxes[:2], expected[:, :4], atol=1)
    np.testing.assert_allclose(found.scores[:2], expected[:, 4], atol=0.02)
    assert found.class_ids.tolist() == [0] * len(found)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"taps": None}, "lacks 'taps'"),
        ({"taps": np.zeros((1, 8, 3))}, "do not fit"),
        ({"judge_grid": [5, 5]}, "damaged"),
        ({"judge_strides": [1]}, "lacks a layer"),
        ({"screen_biases_0": np.array([{}])}, "corrupt"),
    ],
)
def test_a_damaged_model_is_named(tmp_path, changes, message):
    with np.load(MODEL) as shipped:
        arrays = {key: value for key, value in {**shipped, **changes}.items() if value is not None}
    np.savez(tmp_path / "mine.npz", **arrays)
    with pytest.raises(InputError, match=rf"mine\.npz.*{message}"):
        load_model(tmp_path / "mine.npz")


@pytest.mark.parametrize("shape", [(1, 1), (3, 500), (500, 3), (11, 12), (13, 13)])
def test_tiny_images_have_features(shape):
    grids = Pyramid(np.zeros(shape, np.uint8), 24).sample(np.array([[-9, -9, 900, 900]]), 8, 10)
    assert not grids.any()


def test_levels_never_overlap_and_reach_the_whole_image():
    for width, height in np.random.default_rng(0).integers(40, 2000, (30, 2)).tolist():
        layout = lay_out(width, height, 24)
        for level, (_, _, columns, rows) in enumerate(layout.tiles):
            assert (layout.level_at == level).sum() == (columns + 1) * (rows + 1)
        assert 6 * layout.cell_px[-1].max() > 0.8 * min(width, height)


@pytest.mark.parametrize("level", [0, 2])
def test_sampling_is_bilinear(level):
    pyramid = Pyramid(texture(1, (160, 240)), 24)
    corner = np.array([3.25, 2.5])
    window = np.hstack([corner, corner + np.array([7, 5])]) * np.tile(
        pyramid.layout.cell_px[level], 2
    )
    grid = pyramid.sample(window[None], 8, 10).view(np.uint8)[0]
    left, top = pyramid.layout.tiles[level, :2] + corner - 1
    places = np.meshgrid(top + np.arange(8), left + np.arange(10), indexing="ij")
    for channel, plane in enumerate(pyramid.cells.astype(float)):
        expected = ndimage.map_coordinates(plane, places, order=1)
        np.testing.assert_allclose(grid[..., channel], expected, atol=1)


def test_scan_scores_each_window_as_a_dot_product_of_its_samples():
    random = np.random.default_rng(0)
    taps = random.integers([0, -3, -4], [16, 4, 5], (2, 32, 3))
    weights = random.integers(-9, 10, (2, 32)).astype(np.int16)
    templates = scanning.Templates(np.array([8, 8]), taps, weights, np.array([500, -70], np.int16))
    pyramid = Pyramid(texture(2, (200, 300)), 24)
    windows = scanning.scan(pyramid, templates, -30, 300)
    assert (np.diff(windows.scores) <= 0).all()
    inside = (windows.boxes == box.clipped(windows.boxes, 300, 200)).all(axis=1)
    assert inside.sum() > 100
    grids = pyramid.sample(windows.boxes, 9, 11).view(np.uint8).astype(int)
    for grid, score, index in zip(
        grids[inside], windows.scores[inside], windows.templates[inside], strict=True
    ):
        channel, row, column = taps[index].T
        expected = grid[row + 4, column + 5, channel] @ weights[index] + templates.biases[index]
        assert score * scanning.SCORE_UNIT == expected


@pytest.fixture
def small_network():
    random, layers = np.random.default_rng(0), []
    for shape, stride in ((8, 16, 3, 3), 1), ((16, 8, 2, 2), 2), ((8, 16, 2, 3), 1):
        weights, biases = random.normal(0, 0.1, shape), random.normal(0, 0.1, shape[0])
        layers.append(Layer(np.float32(weights), np.float32(biases), stride))
    grids = random.integers(0, 128, (77, 6, 8, 16), np.uint8).view(np.uint64)
    return Network((6, 8), tuple(layers)), grids


def plain_outputs(network, grids):
    outputs = []
    for values in (np.moveaxis(grids.view(np.uint8), 3, 1) - 40.0) / 24:
        for layer in network.layers:
            planes = [
                signal.correlate(values, kernel.astype(float), "valid", "direct")[0]
                for kernel in layer.weights
            ]
            last = (
                np.array(planes)[:, :: layer.stride, :: layer.stride] + layer.biases[:, None, None]
            )
            values = np.maximum(last, 0)
        outputs.append(last.ravel())
    return np.array(outputs)


def test_network_agrees_with_scipy(small_network):
    network, grids = small_network
    expected = plain_outputs(network, grids)[:, :5]
    np.testing.assert_allclose(np.column_stack(network(grids)), expected, atol=1e-4)


def test_a_flipped_network_sees_the_flipped_image(small_network):
    network, grey = small_network[0], texture(3)

    def classified(network, cells):
        return network(np.ascontiguousarray(np.moveaxis(cells, 0, 2))[None].view(np.uint64))

    score, moves = classified(network, hog.hog(cv2.flip(grey, 1))[:, 5:11, 28:36])
    flipped_score, flipped_moves = classified(network.flipped(), hog.hog(grey)[:, 5:11, 5:13])
    assert flipped_score == pytest.approx(score, abs=0.02)
    np.testing.assert_allclose(flipped_moves, moves[:, [2, 1, 0, 3]] * [-1, 1, -1, 1], atol=0.02)

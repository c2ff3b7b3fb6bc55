"""The kernels, against plain NumPy and SciPy."""

import cv2
import numpy as np
import pytest
from scipy import ndimage, signal

from feature_matching_ros.vehicles import boxes as box
from feature_matching_ros.vehicles import heat, hog, scanning
from feature_matching_ros.vehicles.hog_image import GLYPH_PX, hog_image
from feature_matching_ros.vehicles.pyramid import Pyramid, lay_out
from feature_matching_ros.vehicles.training import descent


def texture(seed, shape=(96, 160), blur=1.5):
    noise = cv2.GaussianBlur(np.random.default_rng(seed).random(shape), (0, 0), blur)
    return cv2.normalize(noise, None, 0, 255, cv2.NORM_MINMAX).astype(np.uint8)


def pooled(plane):
    taps = np.array([1, 3, 5, 7, 7, 5, 3, 1]) / 32
    return ndimage.correlate(plane, np.outer(taps, taps))[::4, ::4]


def textbook_hog(grey):
    """With angles and floats: the parallelogram rule is the law of sines."""
    gy, gx = 2 * np.array(np.gradient(grey.astype(float)))
    length, angle = np.hypot(gx, gy), np.arctan2(gy, gx)
    bins = []
    for count, turn, first in ((8, np.pi, 0), (6, 2 * np.pi, np.pi / 2)):
        step = turn / count
        for centre in first + step * np.arange(count):
            away = np.abs((angle - centre + turn / 2) % turn - turn / 2)
            bins.append(pooled(length * np.sin(np.maximum(step - away, 0)) / np.sin(step)))
    energy = ndimage.uniform_filter(sum(bins[:8]), 3)
    return 127 * np.minimum(np.sqrt(np.array(bins) / (energy + 2)), 1)


@pytest.mark.parametrize("seed", range(3))
def test_hog_agrees_with_a_float_implementation(seed):
    harsh = (texture(seed) > 128).astype(np.uint8) * 255  # the most that 16 bits must hold
    for grey in (texture(seed), harsh):
        errors = np.abs(hog.hog(grey)[:14] - textbook_hog(grey))[:, 3:-2, 3:-2]
        assert errors.mean() < 1.5
        assert errors.max() < 10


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
    random = np.random.default_rng(0)
    network = descent.new_network((6, 8), ((8, 3, 3, 1), (16, 2, 2, 2), (8, 2, 3, 1)), random)
    return network, random.integers(0, 128, (77, 6, 8, 16), np.uint8).view(np.uint64)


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


def test_gradients_agree_with_finite_differences(small_network):
    network, grids = small_network
    grids, random = grids[:5], np.random.default_rng(1)
    targets = random.random((5, 6)).astype(np.float32)

    def loss():
        outputs, knee = plain_outputs(network, grids), descent.HUBER_KNEE
        errors = np.abs(outputs[:, 1:5] - targets[:, 1:5])
        huber = np.where(errors < knee, errors**2 / (2 * knee), errors - knee / 2).sum(axis=1)
        entropy = np.logaddexp(0, outputs[:, 0]) - targets[:, 0] * outputs[:, 0]
        return (entropy + targets[:, 5] * huber).mean()

    slopes = descent.gradients(network, grids, targets)
    for values, slope in zip(descent.Adam(network).values, slopes, strict=True):
        at, before = np.abs(slope).argmax(), loss()
        values.flat[at] += 1e-4
        assert (loss() - before) / 1e-4 == pytest.approx(slope.flat[at], rel=0.03)


def test_corrections_lead_to_their_targets():
    random = np.random.default_rng(0)
    boxes = box.around(random.uniform(0, 500, (50, 2)), random.uniform(30, 90, (50, 2)))
    targets = boxes + random.uniform(-10, 10, boxes.shape)
    np.testing.assert_allclose(
        box.corrected(boxes, box.corrections(boxes, targets)), targets, atol=1e-3
    )
    assert (box.sizes(box.corrected(boxes, random.normal(0, 100, boxes.shape))) > 0).all()


def test_heat_keeps_neighbours_apart_and_ranks_a_lone_window_last():
    cars = np.array([[100.0, 50, 160, 90], [155, 50, 215, 90]])
    shaken = np.repeat(cars, 5, axis=0) + np.random.default_rng(0).normal(0, 2, (10, 4))
    windows = np.vstack([shaken, [400, 50, 460, 90]])
    boxes, scores = heat.merge(windows, np.append(np.full(10, 0.8), 0.9))
    assert len(boxes) == 3
    assert (box.overlaps(cars, boxes[:2]).max(axis=1) > 0.9).all()
    picture = heat.heatmap(windows, np.ones(11), 500, 120)
    assert picture[17, 32] > 2 * picture[17, 107] > picture[17, 75] == 0
    assert scores[2] < scores[1] - 0.15


def test_hog_image_draws_strokes_along_edges():
    stripes = np.tile(np.repeat([0, 200], 4).astype(np.uint8), (40, 5))
    glyph = hog_image(stripes)[4 * GLYPH_PX :, 4 * GLYPH_PX :][:GLYPH_PX, :GLYPH_PX]
    assert glyph[:, GLYPH_PX // 2].min() > 200
    assert glyph[GLYPH_PX // 2, 0] == 0


def test_a_mirrored_network_sees_the_mirror_image(small_network):
    network, grey = small_network[0], texture(3)

    def judged(network, cells):
        return network(np.ascontiguousarray(np.moveaxis(cells, 0, 2))[None].view(np.uint64))

    score, moves = judged(network, hog.hog(cv2.flip(grey, 1))[:, 5:11, 28:36])
    mirrored_score, mirrored_moves = judged(network.mirrored(), hog.hog(grey)[:, 5:11, 5:13])
    assert mirrored_score == pytest.approx(score, abs=0.005)
    np.testing.assert_allclose(mirrored_moves, moves[:, [2, 1, 0, 3]] * [-1, 1, -1, 1], atol=0.005)

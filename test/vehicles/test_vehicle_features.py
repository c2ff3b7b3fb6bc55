"""The kernels, against plain NumPy and SciPy."""

import cv2
import numpy as np
import pytest
from scipy import ndimage, signal

from feature_matching_ros.vehicles import boxes as box
from feature_matching_ros.vehicles import convolution, heat, hog, layers, octaves
from feature_matching_ros.vehicles.hog_image import GLYPH_PX, hog_image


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
    for count, period, first in ((8, np.pi, 0), (6, 2 * np.pi, np.pi / 2)):
        step = period / count
        for centre in first + step * np.arange(count):
            away = np.abs((angle - centre + period / 2) % period - period / 2)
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


@pytest.mark.parametrize("seed", range(12))
def test_convolution_agrees_with_scipy(seed):
    random = np.random.default_rng(seed)
    size, stride, relu = [(3, 1), (3, 2), (1, 1)][seed % 3] + (seed % 2 == 0,)
    (rows, columns), (inputs, outputs) = random.integers(1, 14, 2), 16 * random.integers(1, 4, 2)
    cells = -(-rows // stride), -(-columns // stride)
    repeats = 1 + seed % 4 // 3
    maps = convolution.empty_maps(
        {
            "source": (rows, columns, inputs),
            "added": (-(-cells[0] // repeats), -(-cells[1] // repeats), outputs),
            "output": (*cells, outputs),
        }
    )
    source, added, _ = (each[1:-1, 1:-1] for each in maps.values())
    source[:], added[:] = random.normal(size=source.shape), random.normal(size=added.shape)
    weights = random.normal(size=(outputs, inputs, size, size))
    biases = random.normal(size=outputs).astype(np.float32)
    addend = maps["added"] if seed % 4 else None
    convolution.Convolution(weights, biases, stride, relu)(maps["source"], addend, maps["output"])

    padded = np.pad(source.astype(float), [(size // 2, size // 2)] * 2 + [(0, 0)])
    planes = [signal.correlate(padded, kernel.transpose(1, 2, 0), "valid") for kernel in weights]
    expected = np.dstack(planes)[::stride, ::stride] + biases
    if addend is not None:
        expected += added.repeat(repeats, 0).repeat(repeats, 1)[: cells[0], : cells[1]]
    expected = np.pad(np.maximum(expected, 0) if relu else expected, [(1, 1), (1, 1), (0, 0)])
    np.testing.assert_allclose(maps["output"], expected, atol=1e-3)


def test_every_working_image_has_whole_octaves_and_points_all_over():
    for width, height in np.random.default_rng(0).integers(1, 1500, (20, 2)).tolist():
        scale = octaves.default_scale(width, height)
        working = octaves.working_image(np.zeros((height, width), np.uint8), scale)
        for octave, cells in enumerate(octaves.hog_octaves(working)):
            assert tuple(np.array(cells.shape[1:]) * hog.CELL_PX << octave) == working.shape
        points = layers.grid_points(*working.shape[::-1])
        assert len(np.unique(points, axis=0)) == len(points)
        assert (points[:, 2] == 8).sum() == working.size // 64


def test_heat_keeps_neighbours_apart_and_ranks_a_lone_window_last():
    cars = np.array([[100.0, 50, 160, 90], [155, 50, 215, 90]])
    shaken = np.repeat(cars, 5, axis=0) + np.random.default_rng(0).normal(0, 2, (10, 4))
    windows = np.vstack([shaken, [400, 50, 460, 90]])
    truck_log_odds = np.array([-2, -2, -2, 1, -2, 2, 2, -1, 2, 2, -2])
    found = heat.merge(windows, np.repeat([0.7, 0.6, 0.6], [5, 5, 1]), truck_log_odds)
    assert found.class_ids.tolist() == [0, 1, 0]
    assert (box.overlaps(cars, found.boxes[:2]).diagonal() > 0.9).all()
    image = heat.heatmap(windows, np.ones(11), 500, 120)
    assert image[17, 32] > 2 * image[17, 107] > image[17, 75] == 0


def test_hog_image_draws_strokes_along_edges():
    stripes = np.tile(np.repeat([0, 200], 4).astype(np.uint8), (40, 5))
    glyph = hog_image(stripes)[4 * GLYPH_PX :, 4 * GLYPH_PX :][:GLYPH_PX, :GLYPH_PX]
    assert glyph[:, GLYPH_PX // 2].min() > 200
    assert glyph[GLYPH_PX // 2, 0] == 0

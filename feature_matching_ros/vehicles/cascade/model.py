"""A model of format 1, and its arrays in a file."""

from collections.abc import Mapping

import numpy as np

from feature_matching_ros.vehicles import boxes as box
from feature_matching_ros.vehicles.cascade import stages
from feature_matching_ros.vehicles.cascade.network import BLOCK, OUTPUTS, Layer, Network
from feature_matching_ros.vehicles.cascade.pyramid import Pyramid
from feature_matching_ros.vehicles.cascade.scanning import Templates
from feature_matching_ros.vehicles.detections import Detections
from feature_matching_ros.vehicles.hog import CHANNELS

MIN_HEIGHT_PX = 24.0  # what the networks were trained for
MAX_GRID_CELLS = 64


class CascadeModel:
    """Three stages, each slower than the last and run on far fewer windows. It knows no classes.

    It raises KeyError or ValueError for arrays that do not fit, as its kernels check no bounds.
    """

    def __init__(self, arrays: Mapping[str, np.ndarray]) -> None:
        self.second_stage = _network(arrays, "screen")
        self.third_stage = _network(arrays, "judge")
        self.templates = _templates(arrays)
        self._flipped = self.third_stage.flipped()

    def detect(self, grey: np.ndarray, min_height_px: float | None = None) -> Detections:
        pyramid = Pyramid(grey, min_height_px or MIN_HEIGHT_PX)
        windows = stages.propose(pyramid, self.templates).boxes
        windows = stages.shortlist(pyramid, *stages.refine(pyramid, self.second_stage, windows))
        windows, log_odds = stages.refine_both_ways(
            pyramid, self.third_stage, self._flipped, windows
        )
        window_scores = (1 + np.tanh(log_odds / 2)) / 2 * (box.sizes(windows).min(axis=1) >= 1)
        return Detections(*stages.merge(windows, window_scores), windows, window_scores)

    def warm_up(self) -> None:
        blank = np.zeros((64, 64), np.uint8)
        self.detect(blank)
        stages.refine(Pyramid(blank, MIN_HEIGHT_PX), self.third_stage, np.array([[0.0, 0, 32, 32]]))


def _require(condition: object, fault: str) -> None:
    if not condition:
        raise ValueError(fault)


def _templates(arrays: Mapping[str, np.ndarray]) -> Templates:
    widths, taps = arrays["widths"].astype(int), arrays["taps"].astype(int)
    weights, biases = (np.ascontiguousarray(arrays[key], np.int16) for key in ("weights", "biases"))
    count, tap_count = weights.shape
    _require(
        widths.shape == biases.shape == (count,) and taps.shape == (count, tap_count, 3),
        "its templates do not fit together",
    )
    _require(
        0 <= taps[..., 0].min() <= taps[..., 0].max() < CHANNELS and widths.min() > 0,
        "its templates read features that do not exist",
    )
    return Templates(widths, taps, weights, biases)


def _network(arrays: Mapping[str, np.ndarray], name: str) -> Network:
    grid = rows, columns = tuple(map(int, arrays[f"{name}_grid"]))
    _require(3 < min(grid) <= max(grid) <= MAX_GRID_CELLS, f"its {name} has a grid of {grid}")
    channels, layers = CHANNELS, []
    for index, stride in enumerate(map(int, arrays[f"{name}_strides"])):
        weights = np.ascontiguousarray(arrays[f"{name}_weights_{index}"], np.float32)
        biases = np.ascontiguousarray(arrays[f"{name}_biases_{index}"], np.float32)
        outputs, inputs, height, width = weights.shape
        _require(
            inputs == channels
            and biases.shape == (outputs,)
            and outputs % BLOCK == 0
            and weights.size
            and height <= rows
            and width <= columns
            and stride > 0
            and np.isfinite(weights.sum() + biases.sum()),
            f"layer {index} of its {name} is damaged",
        )
        channels = outputs
        rows, columns = (rows - height) // stride + 1, (columns - width) // stride + 1
        layers.append(Layer(weights, biases, stride))
    _require((channels, rows, columns) == (OUTPUTS, 1, 1), f"its {name} lacks a layer")
    return Network((grid[0], grid[1]), tuple(layers))

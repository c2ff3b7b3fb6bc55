"""A trained detection network, and how its outputs become boxes."""

import functools
import threading
from collections.abc import Mapping

import numpy as np

from feature_matching_ros.vehicles import boxes as box
from feature_matching_ros.vehicles import convolution, heat, layers, octaves
from feature_matching_ros.vehicles.detections import Detections
from feature_matching_ros.vehicles.hog import CELL_PX

MIN_LOG_ODDS = -2.0  # of a window
MAX_WINDOWS = 800  # which bounds the time of a crowded frame
MIN_BOX_HEIGHT_PX = 0.75 * octaves.MIN_HEIGHT_PX  # training ignores much lower vehicles
MIN_IMAGE_SIDE_PX = 48  # in a smaller image, the network sees mostly its own padding
MAX_SCALE_RATIO = 1.5  # in a larger working image, a near vehicle outgrows what the network sees


class Model:
    """For each layer, `weights` are outputs x inputs x rows x columns, and `biases` are outputs."""

    def __init__(self, weights: Mapping[str, np.ndarray], biases: Mapping[str, np.ndarray]) -> None:
        self.weights = weights
        self.biases = {name: np.asarray(each, np.float32) for name, each in biases.items()}
        self._convolutions = [
            convolution.Convolution(
                weights[layer.name], biases[layer.name], layer.stride, layer.relu
            )
            for layer in layers.LAYERS
        ]

    def detect(self, grey: np.ndarray, min_height_px: float | None = None) -> Detections:
        if min(grey.shape) < MIN_IMAGE_SIDE_PX:
            return heat.merge(np.zeros((0, 4), np.float32), np.zeros(0), np.zeros(0))
        default_scale = octaves.default_scale(*grey.shape[::-1])
        scales = [octaves.MIN_HEIGHT_PX / min_height_px if min_height_px else default_scale]
        if scales[0] > MAX_SCALE_RATIO * default_scale:
            scales.append(default_scale)
        windows = zip(*(self._windows(grey, scale) for scale in scales), strict=True)
        found = heat.merge(*map(np.concatenate, windows))
        return found.only(box.sizes(found.boxes)[:, 1] * scales[0] >= MIN_BOX_HEIGHT_PX)

    def warm_up(self) -> None:
        self.detect(np.zeros((64, 64), np.uint8))

    def outputs(self, working: np.ndarray) -> np.ndarray:
        """The network's values at the `grid_points` of a working image: (points, POINT_VALUES)."""
        maps = _feature_maps(*working.shape, threading.get_ident())
        for name, cells in zip(layers.INPUTS, octaves.hog_octaves(working), strict=True):
            convolution.standardise(cells, layers.FEATURE_MEAN, layers.FEATURE_SPREAD, maps[name])
        for layer, convolve in zip(layers.LAYERS, self._convolutions, strict=True):
            convolve(
                maps[layer.source], maps[layer.added] if layer.added else None, maps[layer.name]
            )
        outputs = (maps[name][1:-1, 1:-1] for name in layers.OUTPUTS)
        return np.vstack([output.reshape(-1, layers.POINT_VALUES) for output in outputs])

    def _windows(self, grey: np.ndarray, scale: float) -> tuple[np.ndarray, ...]:
        """The likeliest points' boxes in the image, and their log-odds of a vehicle and a truck."""
        working = octaves.working_image(grey, scale)
        outputs = self.outputs(working)
        chosen = np.flatnonzero(outputs[:, layers.SCORE] > MIN_LOG_ODDS)
        chosen = chosen[np.argsort(-outputs[chosen, layers.SCORE], kind="stable")[:MAX_WINDOWS]]
        outputs, points = outputs[chosen], layers.grid_points(*working.shape[::-1])[chosen]
        log_distances = np.minimum(outputs[:, layers.SIDES], layers.MAX_LOG_DISTANCE)
        distances = layers.DISTANCE_UNIT * points[:, 2:] * np.exp(log_distances)
        windows = np.hstack([points[:, :2] - distances[:, :2], points[:, :2] + distances[:, 2:]])
        windows *= [grey.shape[1] / working.shape[1], len(grey) / len(working)] * 2
        windows = box.clipped(windows, *grey.shape[::-1])
        is_box = box.sizes(windows).min(axis=1) >= 1
        return windows[is_box], outputs[is_box, layers.SCORE], outputs[is_box, layers.TRUCK]


@functools.lru_cache(maxsize=4)
def _feature_maps(height: int, width: int, thread: int) -> dict[str, np.ndarray]:
    """Each thread reuses its maps, since only their borders need to be zero."""
    sizes = {
        name: (height // CELL_PX >> octave, width // CELL_PX >> octave)
        for octave, name in enumerate(layers.INPUTS)
    }
    for layer in layers.LAYERS:
        rows, columns = sizes[layer.source]
        sizes[layer.name] = -(-rows // layer.stride), -(-columns // layer.stride)
    return convolution.empty_maps(
        {name: (*size, layers.CHANNELS_OF[name]) for name, size in sizes.items()}
    )

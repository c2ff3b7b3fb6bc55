"""A trained detection network, and how its outputs become boxes."""

from collections.abc import Mapping

import numpy as np

from feature_matching_ros.vehicles import boxes as box
from feature_matching_ros.vehicles import convolution, heat, layers, octaves
from feature_matching_ros.vehicles.detections import Detections

MIN_LOG_ODDS = -2.5  # of a window
MAX_WINDOWS = 800  # which bounds the time of a crowded frame
MIN_BOX_HEIGHT_PX = 0.75 * octaves.MIN_HEIGHT_PX  # training ignores much lower vehicles
MAX_SCALE_RATIO = 1.5  # in a larger working image, a near vehicle outgrows what the network sees


class Model:
    """For each layer, `weights` are outputs x inputs x rows x columns, and `biases` are outputs."""

    def __init__(self, weights: Mapping[str, np.ndarray], biases: Mapping[str, np.ndarray]) -> None:
        self.weights = weights
        self.biases = {
            name: np.ascontiguousarray(each, np.float32) for name, each in biases.items()
        }
        self._packed = {name: convolution.packed(each) for name, each in weights.items()}

    def detect(self, grey: np.ndarray, min_height_px: float | None = None) -> Detections:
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
        cells = dict(zip(layers.INPUTS, octaves.hog_octaves(working), strict=True))
        sizes = {name: each.shape[1:] for name, each in cells.items()}
        for layer in layers.LAYERS:
            sizes[layer.name] = tuple(-(-side // layer.stride) for side in sizes[layer.source])
        maps = convolution.empty_maps(
            {name: (*size, layers.CHANNELS_OF[name]) for name, size in sizes.items()}
        )
        for name, each in cells.items():
            convolution.standardise(each, layers.FEATURE_MEAN, layers.FEATURE_SPREAD, maps[name])
        for name, source, _, _, stride, added, relu in layers.LAYERS:
            weights, biases = self._packed[name], self.biases[name]
            addend = maps[added] if added else None
            convolution.convolve(maps[source], weights, biases, stride, addend, relu, maps[name])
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
        windows *= np.tile(np.divide(grey.shape, working.shape)[::-1], 2)
        windows = box.clipped(windows, *grey.shape[::-1])
        is_box = box.sizes(windows).min(axis=1) >= 1
        return windows[is_box], outputs[is_box, layers.SCORE], outputs[is_box, layers.TRUCK]

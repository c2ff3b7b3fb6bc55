"""Fits the linear classifiers: each round mines harder negatives and drops the weakest weights."""

import warnings
from collections.abc import Callable, Iterable

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression

from feature_matching_ros.vehicles import boxes as box
from feature_matching_ros.vehicles.cascade import propose
from feature_matching_ros.vehicles.hog import CHANNELS
from feature_matching_ros.vehicles.pyramid import WINDOW_CELLS, Pyramid
from feature_matching_ros.vehicles.scanning import SCORE_UNIT, Templates
from feature_matching_ros.vehicles.training.matching import BACKGROUND_OVERLAP, truth_of
from feature_matching_ros.vehicles.training.views import View

WIDTHS = np.array([8, 10, 14, 18])  # from a car's rear to its side
TAPS_BY_ROUND = (1024, 640, 448, 320, 256)
MAX_STRETCH = 1.3  # a vehicle teaches each template whose shape is this near its own
NEGATIVES_A_VIEW = 8
REGULARISATION = 0.004

_ROWS = WINDOW_CELLS + 3  # a window's cells and one more all round
_MEAN, _SPREAD = 32, 32


class TemplateTrainer:
    def __init__(self, random: np.random.Generator) -> None:
        self.random = random
        self.positives: list[list[np.ndarray]] = [[] for _ in WIDTHS]
        self.negatives: list[list[np.ndarray]] = [[] for _ in WIDTHS]
        self.kept = [np.arange(_ROWS * (width + 3) * CHANNELS) for width in WIDTHS]

    def train(self, views: Callable[[], Iterable[tuple[View, Pyramid]]]) -> Templates:
        templates = None
        for taps in TAPS_BY_ROUND:
            for view, pyramid in views():
                self._collect(view, pyramid, templates)
            fits = [self._fit(index, taps) for index in range(len(WIDTHS))]
            templates = Templates(WIDTHS, *map(np.array, zip(*fits, strict=True)))
        assert templates is not None
        return templates

    def _collect(self, view: View, pyramid: Pyramid, templates: Templates | None) -> None:
        mined = None if templates is None else propose(pyramid, templates)
        sizes = box.sizes(view.vehicles)
        for index, width in enumerate(WIDTHS):
            stretch = sizes[:, 0] / sizes[:, 1] * WINDOW_CELLS / width
            alike = np.abs(np.log(stretch)) < np.log(MAX_STRETCH)
            positives = _nearest_windows(pyramid, view.vehicles[alike], width)
            if mined is None:
                negatives = self._random_windows(pyramid, width)
            else:
                negatives = mined.boxes[mined.templates == index][: 5 * NEGATIVES_A_VIEW]
            truth = truth_of(view, negatives)
            negatives = negatives[truth.known & (truth.overlaps < BACKGROUND_OVERLAP)]
            negatives = self.random.permutation(negatives)[:NEGATIVES_A_VIEW]
            for store, boxes in ((self.positives, positives), (self.negatives, negatives)):
                store[index].append(pyramid.sample(boxes, _ROWS, width + 3))

    def _random_windows(self, pyramid: Pyramid, width: int) -> np.ndarray:
        places = self.random.random((NEGATIVES_A_VIEW, 2)) * (pyramid.width, pyramid.height)
        heights = 25 + self.random.exponential(25, (NEGATIVES_A_VIEW, 1))
        return _nearest_windows(pyramid, box.around(places, heights), width)

    def _fit(self, index: int, taps: int) -> tuple[np.ndarray, np.ndarray, np.int16]:
        """One template's taps, weights and bias."""
        positives, negatives = np.vstack(self.positives[index]), np.vstack(self.negatives[index])
        if not len(positives) or not len(negatives):  # no vehicle has this shape
            return np.zeros((taps, 3), int), np.zeros(taps, np.int16), np.int16(-20 * SCORE_UNIT)
        cells = np.vstack([positives, negatives]).view(np.uint8)
        features = cells.reshape(len(cells), -1)
        is_vehicle = np.arange(len(cells)) < len(positives)
        weights, _ = _fit_linear(features.take(self.kept[index], axis=1), is_vehicle)
        kept = self.kept[index] = np.sort(self.kept[index][np.argsort(-abs(weights))[:taps]])
        weights, bias = _fit_linear(features.take(kept, axis=1), is_vehicle)
        rounded = np.rint(weights * SCORE_UNIT)
        bias = bias * SCORE_UNIT + (weights * SCORE_UNIT - rounded).sum() * _MEAN
        row, column, channel = np.unravel_index(kept, cells.shape[1:])
        places = np.column_stack([channel, row - _ROWS // 2, column - cells.shape[2] // 2])
        return places, rounded.astype(np.int16), np.int64(round(bias)).astype(np.int16)


def _fit_linear(features: np.ndarray, is_vehicle: np.ndarray) -> tuple[np.ndarray, float]:
    """The weights and bias that give log-odds from rows of 8-bit HOG features."""
    scaled = features.astype(np.float32)
    scaled -= _MEAN
    scaled /= _SPREAD
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # more steps gain nothing
        fit = LogisticRegression(C=REGULARISATION, max_iter=40).fit(scaled, is_vehicle)
    weights = fit.coef_[0] / _SPREAD
    return weights, float(fit.intercept_[0] - weights.sum() * _MEAN)


def _nearest_windows(pyramid: Pyramid, boxes: np.ndarray, width: int) -> np.ndarray:
    """For each box, the window of this width that the scan would place on it."""
    cell_px = pyramid.layout.cell_px
    misfit = np.abs(np.log(box.sizes(boxes)[:, 1:] / (WINDOW_CELLS * cell_px[:, 1])))
    cell_px = cell_px[misfit.argmin(axis=1)]
    centres = np.rint(box.centres(boxes) / cell_px) * cell_px
    return box.around(centres, cell_px * (width, WINDOW_CELLS))

"""Trains the two networks on the windows that the stage before each really hands it."""

import math
from collections.abc import Callable, Iterable

import numpy as np

from feature_matching_ros.vehicles import boxes as box
from feature_matching_ros.vehicles.cascade import MIN_JUDGE_SCORE, propose, refine, shortlist
from feature_matching_ros.vehicles.network import Network
from feature_matching_ros.vehicles.pyramid import WORDS, Pyramid
from feature_matching_ros.vehicles.scanning import Templates
from feature_matching_ros.vehicles.training.descent import TARGET_SIZE, Adam, gradients, new_network
from feature_matching_ros.vehicles.training.matching import Truth, truth_of
from feature_matching_ros.vehicles.training.views import View

SCREEN_GRID, SCREEN_LAYERS = (8, 10), ((24, 2, 2, 2), (48, 4, 5, 1))
JUDGE_GRID, JUDGE_LAYERS = (10, 14), ((32, 3, 3, 1), (48, 2, 2, 2), (64, 3, 3, 1), (64, 2, 4, 1))
# From the first overlap with a vehicle to the second, a window's target rises from 0 to 1.
SCREEN_OVERLAPS, JUDGE_OVERLAPS = (0.3, 0.55), (0.4, 0.7)
EASY_SCORE = -3.0  # log-odds
BOX_WEIGHT = 0.4
BATCH = 64
PEAK_RATE = 2e-3
WINDOWS_REMEMBERED = 100_000


class Pupil:
    """A network, and the windows of the last rounds that it learns from."""

    def __init__(
        self, network: Network, overlaps: tuple[float, float], random: np.random.Generator
    ) -> None:
        self.network, self.overlaps, self.random = network, overlaps, random
        self.optimiser = Adam(network)
        self.grids = np.zeros((WINDOWS_REMEMBERED, *network.grid, WORDS), np.uint64)
        self.targets = np.zeros((WINDOWS_REMEMBERED, TARGET_SIZE), np.float32)
        self.added = self.studied = 0

    def add(self, view: View, pyramid: Pyramid, boxes: np.ndarray) -> None:
        boxes = boxes[box.sizes(boxes).min(axis=1) >= 4]
        truth = truth_of(view, boxes)
        slots = (self.added + np.arange(truth.known.sum())) % WINDOWS_REMEMBERED
        self.grids[slots] = pyramid.sample(boxes[truth.known], *self.network.grid)
        self.targets[slots] = self._targets(boxes, truth)[truth.known]
        self.added += len(slots)

    def _targets(self, boxes: np.ndarray, truth: Truth) -> np.ndarray:
        near = truth.exact & (truth.overlaps > self.overlaps[0])
        moves = box.corrections(boxes, truth.vehicles)
        columns = [np.interp(truth.overlaps, self.overlaps, (0, 1)), moves, BOX_WEIGHT * near]
        return np.column_stack(columns).astype(np.float32)

    def study(self, rate: float, passes: float) -> None:
        """Sees each window `passes` times on average before it is forgotten."""
        for _ in range(math.ceil(passes * (self.added - self.studied) / BATCH)):
            batch = self.random.integers(min(self.added, WINDOWS_REMEMBERED), size=BATCH)
            slopes = gradients(self.network, self.grids[batch], self.targets[batch])
            self.optimiser.step(slopes, rate)
        self.studied = self.added


def train_networks(
    templates: Templates,
    views: Callable[[], Iterable[tuple[View, Pyramid]]],
    rounds: int,
    random: np.random.Generator,
) -> tuple[Network, Network]:
    screen = Pupil(new_network(SCREEN_GRID, SCREEN_LAYERS, random), SCREEN_OVERLAPS, random)
    judge = Pupil(new_network(JUDGE_GRID, JUDGE_LAYERS, random), JUDGE_OVERLAPS, random)
    for done in range(rounds):
        for view, pyramid in views():
            windows = propose(pyramid, templates).boxes
            boxes, scores = refine(pyramid, screen.network, windows)
            labelled = np.vstack([view.vehicles, view.decoys])
            hardest = windows[np.argsort(-scores)[:24]]
            chosen = [hardest, random.permutation(windows)[:12], _shaken(labelled, 0.12, random)]
            screen.add(view, pyramid, np.vstack(chosen))
            shaken = [_shaken(labelled, 0.13, random), _shaken(view.vehicles, 0.07, random)]
            chosen = [
                _mined(pyramid, judge.network, shortlist(pyramid, boxes, scores), random),
                *shaken,
            ]
            judge.add(view, pyramid, np.vstack(chosen))
        rate = PEAK_RATE * min((done + 1) / 3, 1) * (1 - done / rounds)
        screen.study(rate, passes=1.5)
        judge.study(rate, passes=2.2)
    return screen.network, judge.network


def _mined(
    pyramid: Pyramid, judge: Network, boxes: np.ndarray, random: np.random.Generator
) -> np.ndarray:
    """Few of the boxes that the judge rejects with ease, and some that get a second look."""
    corrected, scores = refine(pyramid, judge, boxes)
    lots = random.random(len(boxes))
    is_kept = (scores > EASY_SCORE) | (lots < 0.3)
    return np.vstack([boxes[is_kept], corrected[(scores > MIN_JUDGE_SCORE) & (lots > 0.6)]])


def _shaken(boxes: np.ndarray, spread: float, random: np.random.Generator) -> np.ndarray:
    return boxes + random.normal(0, spread, boxes.shape) * np.tile(box.sizes(boxes), 2)

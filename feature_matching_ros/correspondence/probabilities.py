"""From the model's pair probabilities to one-to-one pairs, and to probabilities that hold."""

import math

import numpy as np

from feature_matching_ros.correspondence.alignment import mean_chi_squared
from feature_matching_ros.correspondence.graph import Graphs

# Platt scaling, fitted on the first half of the benchmark's sets. Real detectors have heavier
# tails than the model, above all in a scene whose errors exceed their stated sigmas.
_SLOPE, _OFFSET, _MISFIT_SLOPE = 0.62, 1.3, -1.2
_MIN_CHI_SQUARED = 1.0  # a closer fit than this is luck
_MAX_PROBABILITY = 1 - 1e-5


def likely_pairs(probabilities: np.ndarray, above: float = 0.5) -> np.ndarray:
    """One-to-one, even where the probabilities, which are approximate, add up to more than one."""
    ours = np.flatnonzero(probabilities.max(axis=1) > above)
    theirs = probabilities.argmax(axis=1)[ours]
    return np.column_stack([ours, theirs])[probabilities.argmax(axis=0)[theirs] == ours]


def calibrated(
    probabilities: np.ndarray, pairs: np.ndarray, pose: np.ndarray, graphs: Graphs
) -> np.ndarray:
    """The (k,) probabilities of the (k, 2) pairs, given that the pose is right."""
    misfit = max(mean_chi_squared(pose, graphs.ego, graphs.other, pairs), _MIN_CHI_SQUARED)
    odds_against = 1 / np.minimum(probabilities[pairs[:, 0], pairs[:, 1]], _MAX_PROBABILITY) - 1
    return 1 / (1 + odds_against**_SLOPE * math.exp(-_OFFSET) / misfit**_MISFIT_SLOPE)

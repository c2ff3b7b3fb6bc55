"""The evidence from attributes that two objects are the same: the terms A and V."""

import math

import numpy as np

from feature_matching_ros.correspondence.terms import Terms
from feature_matching_ros.correspondence.view import View
from feature_matching_ros.support.errors import InputError
from feature_matching_ros.support.kernels import kernel

_IMPOSSIBLE = -1e3
_MAX_CORRELATION = 0.95  # two viewpoints never give quite the same attributes
_MIN_SIGNAL_SHARE = 0.1  # a few objects may look alike by chance
_INDEPENDENT_SHARE = 0.6  # attributes are correlated: a long car is a wide one
_MISMATCH_SHARE = 0.1  # true pairs whose attributes disagree anyway


def attribute_evidence(ego: View, other: View, terms: Terms) -> np.ndarray:
    """For each pair of nodes, the log-likelihood ratio of "one object" to "any two"."""
    length, other_length = ego.attributes.shape[1], other.attributes.shape[1]
    evidence = np.zeros((len(ego) + 1, len(other) + 1))
    is_compared = terms.attributes and len(ego) and len(other)
    if is_compared and length != other_length:
        raise InputError(f"the other's objects have {other_length} attributes, and ours {length}")
    if is_compared and length:
        noise = np.concatenate([ego.attribute_sigmas, other.attribute_sigmas]) ** 2
        if not terms.attribute_sigmas:
            noise[:] = noise.mean()
        _compare(evidence, np.concatenate([ego.attributes, other.attributes]), noise)
    if not terms.observers:
        evidence[-1] = evidence[:, -1] = _IMPOSSIBLE
    evidence[-1, -1] = _IMPOSSIBLE
    return evidence


@kernel
def _compare(evidence: np.ndarray, values: np.ndarray, noise: np.ndarray) -> None:
    """Two views of one object are a correlated normal pair; less so, the noisier they are."""
    variance = _standardise(values)
    count, length = len(evidence) - 1, values.shape[1]
    # The spread less the noise, in a mean that a few very noisy objects cannot dominate.
    precision = 0.0
    for each in noise:
        precision += 1 / (each + variance) / len(noise)
    signal = max(2 * variance - 1 / precision, _MIN_SIGNAL_SHARE * variance)
    for ours in range(count):
        for theirs in range(count, len(values)):
            our_variance, their_variance = signal + noise[ours], signal + noise[theirs]
            squares = product = 0.0
            for index in range(length):
                a, b = values[ours, index], values[theirs, index]
                squares += a * a / our_variance + b * b / their_variance
                product += a * b
            scale = 1 / math.sqrt(our_variance * their_variance)
            correlation = min(signal * scale, _MAX_CORRELATION)
            rest = 1 - correlation**2
            chi_squared = correlation * (correlation * squares - 2 * product * scale) / rest
            ratio = min(-0.5 * (length * math.log(rest) + chi_squared), 10.0)
            evidence[ours, theirs - count] = math.exp(_INDEPENDENT_SHARE * ratio)
    _calibrate(evidence[:-1, :-1])


@kernel
def _calibrate(ratios: np.ndarray) -> None:
    """Takes logs, in place, after discounting an object that looks like many in the other view.

    Over unrelated objects a likelihood ratio averages one, and in a row all but one are unrelated.
    """
    rows, columns = ratios.shape
    # Each mean starts from two pseudo-counts of one, which stabilise it in a small view.
    row_means = np.full(rows, 2 / (columns + 2))
    column_means = np.full(columns, 2 / (rows + 2))
    for row in range(rows):
        for column in range(columns):
            row_means[row] += ratios[row, column] / (columns + 2)
            column_means[column] += ratios[row, column] / (rows + 2)
    for row in range(rows):
        for column in range(columns):
            ratio = ratios[row, column] / math.sqrt(row_means[row] * column_means[column])
            ratios[row, column] = math.log((1 - _MISMATCH_SHARE) * ratio + _MISMATCH_SHARE)


@kernel
def _standardise(values: np.ndarray) -> float:
    """Centres the columns and evens out their spreads, in place. Returns their mean variance.

    One sigma stands for all of an object's attributes, yet a car's length has more variance and
    more error than its width.
    """
    count, length = values.shape
    variances = np.zeros(length)
    variance = 1e-24
    for index in range(length):
        column, mean = values[:, index], 0.0
        for row in range(count):
            mean += column[row] / count
        for row in range(count):
            column[row] -= mean
            variances[index] += column[row] ** 2 / (count - 1)
        variance += variances[index] / length
    for index in range(length):
        gain = math.sqrt(1.1 / (variances[index] / variance + 0.1))  # a constant stays one
        for row in range(count):
            values[row, index] *= gain
    return variance

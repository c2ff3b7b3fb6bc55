"""Slides sparse linear classifiers over every cell of every scale."""

import dataclasses
from typing import Any

import numpy as np
from numpy import int16

from feature_matching_ros.support import lanes
from feature_matching_ros.support.kernels import borrowing, inlined
from feature_matching_ros.vehicles.cascade.pyramid import WINDOW_CELLS, Pyramid

SCORE_UNIT = 1024  # one unit of log-odds, in 16-bit scores

_PEAK_LANES = 32  # the last few cells of a sheet, where every window overhangs, are left out
_LANES = 128  # cells whose sums stay in registers together


@dataclasses.dataclass(frozen=True)
class Templates:
    """One linear classifier for each shape of window. Each reads a few hundred features."""

    widths: np.ndarray  # of each window, in cells; even
    taps: np.ndarray  # templates x taps x (channel, row, column), from the window's centre
    weights: np.ndarray  # templates x taps, int16
    biases: np.ndarray  # int16


@dataclasses.dataclass(frozen=True)
class Windows:
    """Windows that may hold a vehicle, best first."""

    boxes: np.ndarray
    scores: np.ndarray  # log-odds
    templates: np.ndarray


def scan(pyramid: Pyramid, templates: Templates, min_score: float, limit: int) -> Windows:
    """The best windows among those that outscore their eight neighbours."""
    layout = pyramid.layout
    scores = score_cells(pyramid.cells, templates)
    is_peak, threshold = np.zeros(scores.shape, np.uint8), int16(min_score * SCORE_UNIT)
    _mark_peaks(scores, layout.level_at.reshape(-1), layout.level_at.shape[1], threshold, is_peak)
    peaks = np.flatnonzero(is_peak.view(bool))
    peaks = peaks[np.argsort(~scores.reshape(-1)[peaks], kind="stable")[:limit]]
    template, row, column = np.unravel_index(peaks, (len(scores), *layout.level_at.shape))
    level = layout.level_at[row, column]
    centres = np.column_stack([column, row]) - layout.tiles[level, :2]
    halves = np.column_stack([templates.widths[template], np.full(len(peaks), WINDOW_CELLS)]) / 2
    cell_px = layout.cell_px[level]
    boxes = np.hstack([(centres - halves) * cell_px, (centres + halves) * cell_px])
    return Windows(boxes.astype(np.float32), scores.reshape(-1)[peaks] / SCORE_UNIT, template)


def score_cells(cells: np.ndarray, templates: Templates) -> np.ndarray:
    """Each template's score at each cell of the flattened sheet; the least where it overhangs."""
    _, rows, columns = cells.shape
    shifts = templates.taps[..., 1].astype(np.int64) * columns + templates.taps[..., 2]
    offsets = templates.taps[..., 0].astype(np.int64) * (rows * columns) + shifts
    scores = np.full((len(offsets), rows * columns), np.iinfo(int16).min, int16)
    first, end = max(-int(shifts.min()), 0), rows * columns - max(int(shifts.max()), 0)
    _correlate(cells.reshape(-1), offsets, templates.weights, templates.biases, first, end, scores)
    return scores


@borrowing
def _correlate(
    cells: np.ndarray,
    offsets: np.ndarray,
    weights: np.ndarray,
    biases: np.ndarray,
    first: int,
    end: int,
    scores: np.ndarray,
) -> None:
    """Partial sums may wrap around: only the total has to fit 16 bits."""
    whole = first + max(end - first, 0) // _LANES * _LANES
    for start in range(first, whole, _LANES):
        for template in range(len(offsets)):
            at = template * scores.shape[1] + start
            sums = lanes.load(scores, at, _LANES) * 0 + biases[template]
            for tap in range(offsets.shape[1]):
                features = lanes.load(cells, offsets[template, tap] + start, _LANES)
                sums += lanes.convert(features, int16) * weights[template, tap]
            lanes.store(scores, at, sums)
    for cell in range(whole, end):
        for template in range(len(offsets)):
            total = np.int64(biases[template])
            for tap in range(offsets.shape[1]):
                total += weights[template, tap] * np.int64(cells[offsets[template, tap] + cell])
            scores[template, cell] = total


@borrowing
def _mark_peaks(
    scores: np.ndarray, level_at: np.ndarray, pitch: int, threshold: int16, is_peak: np.ndarray
) -> None:
    """Of equal neighbours, the first is the peak."""
    for template in range(len(scores)):
        plane = scores[template]
        for cell in range(pitch + 1, len(plane) - pitch - _PEAK_LANES, _PEAK_LANES):
            score, up, down = lanes.load(plane, cell, _PEAK_LANES), cell - pitch, cell + pitch
            before = lanes.maximum(
                _best_of_three(plane, up), lanes.load(plane, cell - 1, _PEAK_LANES)
            )
            after = lanes.maximum(
                _best_of_three(plane, down), lanes.load(plane, cell + 1, _PEAK_LANES)
            )
            is_best = (score > lanes.maximum(before, threshold)) & (score >= after)
            marks = is_best & (lanes.load(level_at, cell, _PEAK_LANES) >= 0)
            lanes.store(is_peak[template], cell, lanes.convert(marks, np.uint8))


@inlined
def _best_of_three(plane: np.ndarray, cell: int) -> Any:
    left, right = lanes.load(plane, cell - 1, _PEAK_LANES), lanes.load(plane, cell + 1, _PEAK_LANES)
    return lanes.maximum(lanes.maximum(left, right), lanes.load(plane, cell, _PEAK_LANES))

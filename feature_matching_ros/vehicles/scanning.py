"""Slides sparse linear classifiers over every cell of every scale."""

import dataclasses

import numpy as np
from numpy import int16, uint64

from feature_matching_ros.support.kernels import kernel
from feature_matching_ros.vehicles.pyramid import WINDOW_CELLS, Pyramid

TAPS_A_PASS = 8
SCORE_UNIT = 1024  # one unit of log-odds, in 16-bit scores

_RUN = 2048  # cells scored together, so that their sums stay in the first-level cache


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
    is_peak, threshold = np.zeros(scores.shape, bool), int16(min_score * SCORE_UNIT)
    _mark_peaks(scores, layout.level_at.reshape(-1), layout.level_at.shape[1], threshold, is_peak)
    peaks = np.flatnonzero(is_peak)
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


@kernel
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
    for start in range(first, end, _RUN):
        for template in range(len(offsets)):
            sums = scores[template, start : min(start + _RUN, end)]
            for cell in range(len(sums)):
                sums[cell] = biases[template]
            for tap in range(0, offsets.shape[1], TAPS_A_PASS):
                # Tuples stay in registers; the compiler cannot tell that `sums` spares an array.
                o, w = offsets[template, tap:], weights[template, tap:]
                at = (o[0], o[1], o[2], o[3], o[4], o[5], o[6], o[7])
                by = (w[0], w[1], w[2], w[3], w[4], w[5], w[6], w[7])
                for cell in range(len(sums)):
                    total = sums[cell]
                    for index in range(TAPS_A_PASS):
                        total = int16(total + by[index] * cells[uint64(at[index] + start + cell)])
                    sums[cell] = total


@kernel
def _mark_peaks(
    scores: np.ndarray, level_at: np.ndarray, pitch: int, threshold: int, is_peak: np.ndarray
) -> None:
    """Of equal neighbours, the first is the peak."""
    for template in range(len(scores)):
        up, row, down = scores[template], scores[template, pitch:], scores[template, 2 * pitch :]
        levels, marks = level_at[pitch:], is_peak[template, pitch:]
        for at in range(len(down) - 2):
            before = max(up[at], up[at + 1], up[at + 2], row[at], threshold)
            after = max(down[at], down[at + 1], down[at + 2], row[at + 2])
            marks[at + 1] = (row[at + 1] > before) & (row[at + 1] >= after) & (levels[at + 1] >= 0)

"""The plumb-line test: which of two lens models makes an image's long edges straight."""

from typing import NamedTuple

import cv2
import numpy as np

from feature_matching_ros.geometry.calibration import Calibration

_WORKING_SIDE_PX = 1000
_LENGTHS = (0.05, 0.08, 0.13, 0.2)  # of an edge, as shares of the image's diagonal
_MAX_ROUGHNESS_PX = 0.45  # RMS about a parabola; rounding to pixels alone gives 0.29
_MIN_DIFFERENCE_PX = 0.7  # between the sagittas that two models predict, for an edge to vote
_MIN_VOTES, _MIN_MAJORITY = 8, 4


class Arcs(NamedTuple):
    """Smooth edges, in the pixels of the given image."""

    starts: np.ndarray  # (n, 2)
    ends: np.ndarray  # (n, 2)
    sagittas: np.ndarray  # (n,) signed distance of the arc's middle from its chord
    scale: int  # pixels of the image for each that the edges were found in


def find_arcs(grey: np.ndarray) -> Arcs:
    scale = max(1, round(max(grey.shape) / _WORKING_SIDE_PX))
    small = cv2.resize(grey, None, fx=1 / scale, fy=1 / scale, interpolation=cv2.INTER_AREA)
    edges = cv2.Canny(cv2.GaussianBlur(small, (0, 0), 1.2), 15, 40, L2gradient=True)
    edges[:4] = edges[-4:] = edges[:, :4] = edges[:, -4:] = 0  # sensors have dark margins
    contours = cv2.findContours(edges, cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)[0]
    points = np.concatenate([np.zeros((0, 1, 2)), *contours])[:, 0]
    lengths = [max(16, round(share * np.hypot(*small.shape))) for share in _LENGTHS]
    starts, ends, sagittas = map(
        np.concatenate, zip(*(_arcs(points, n) for n in lengths), strict=True)
    )
    offset = (scale - 1) / 2
    return Arcs(scale * starts + offset, scale * ends + offset, scale * sagittas, scale)


def votes(arcs: Arcs, first: Calibration | None, second: Calibration | None) -> tuple[int, int]:
    """How many edges are straight lines through only the one lens, and through only the other.

    None stands for images without distortion.
    """
    if not len(arcs.starts):
        return 0, 0
    predicted = [_sagittas_of_lines(arcs, lens) for lens in (first, second)]
    difference = np.abs(predicted[0] - predicted[1])
    tolerance = np.minimum(0.3 * difference, arcs.scale)
    is_telling = difference > _MIN_DIFFERENCE_PX * arcs.scale
    first_votes, second_votes = (
        _count_distinct(arcs, is_telling & (np.abs(arcs.sagittas - each) < tolerance))
        for each in predicted
    )
    return first_votes, second_votes


def is_decisive(winner: int, loser: int) -> bool:
    return winner >= max(_MIN_VOTES, _MIN_MAJORITY * loser)


def _arcs(points: np.ndarray, length: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Fits a parabola to each run of `length` contour points that is nearly straight."""
    firsts = np.arange(0, len(points) - length + 1, length // 4)
    chords = points[firsts + length - 1] - points[firsts]
    spans = np.abs(chords).max(axis=1)  # a contour moves by one pixel a point
    is_direct = (spans > 0.7 * length) & (spans < length)
    runs, chords = points[firsts[is_direct, None] + np.arange(length)], chords[is_direct]
    along, across = _axes(chords)
    relative = runs - runs[:, :1]
    position = 2 * np.einsum("nij,nj->ni", relative, along) / np.hypot(*chords.T)[:, None] - 1
    offsets = np.einsum("nij,nj->ni", relative, across)[..., None]
    basis = np.stack([(1 - position) / 2, (1 + position) / 2, 1 - position**2], axis=-1)
    transposed = basis.transpose(0, 2, 1)
    terms = np.linalg.solve(transposed @ basis + 1e-9 * np.eye(3), transposed @ offsets)
    is_smooth = (offsets - basis @ terms).std(axis=(1, 2)) < _MAX_ROUGHNESS_PX
    is_smooth &= np.abs(np.diff(runs, axis=1)).max(axis=(1, 2)) <= 1  # of one contour
    starts, ends = runs[:, 0] + terms[:, 0] * across, runs[:, -1] + terms[:, 1] * across
    return starts[is_smooth], ends[is_smooth], terms[is_smooth, 2, 0]


def _axes(chords: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    along = chords / np.hypot(*chords.T)[:, None]
    return along, along[:, ::-1] * [-1, 1]


def _sagittas_of_lines(arcs: Arcs, lens: Calibration | None) -> np.ndarray:
    """Of straight lines between the arcs' ends. NaN where the lens model is not valid."""
    if lens is None:
        return np.zeros(len(arcs.starts))
    lens = lens.with_rectification(np.eye(3), np.eye(3, 4))
    raw = np.concatenate([arcs.starts, arcs.ends])
    normalised = lens.rectify_points(raw)
    restored = lens.distort_points(normalised)  # undistorting is iterative, and not exact
    is_valid = np.abs(restored - raw).max(axis=1) < 0.5 * arcs.scale
    # As unit rays, so that their sum bisects the angle between them.
    rays = np.column_stack([normalised, np.ones(len(raw))])
    rays *= np.where(is_valid, 1 / np.linalg.norm(rays, axis=1), np.nan)[:, None]
    bisectors = rays.reshape(2, -1, 3).sum(axis=0)
    middles, chord_middles = bisectors[:, :2] / bisectors[:, 2:], restored.reshape(2, -1, 2).mean(0)
    across = _axes(arcs.ends - arcs.starts)[1]
    return ((lens.distort_points(middles) - chord_middles) * across).sum(axis=1)


def _count_distinct(arcs: Arcs, chosen: np.ndarray) -> int:
    """Overlapping pieces of one edge count once for each cell of a coarse grid."""
    cells = (arcs.starts[chosen] + arcs.ends[chosen]) // (2 * 32 * arcs.scale)
    return len({*map(tuple, cells.tolist())})

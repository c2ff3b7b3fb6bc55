"""Histograms of oriented gradients on 4 px cells, in 16-bit arithmetic that vectorises.

A gradient is split between its two nearest directions by the parallelogram rule. That takes two
dot products and a minimum, so there is no arctangent and no scattered write.
"""

from typing import Any

import numpy as np
from numpy import float32, int16, int32, uint8, uint32, uint64

from feature_matching_ros.support import lanes
from feature_matching_ros.support.kernels import borrowing, inlined

CELL_PX = 4
ORIENTATIONS = 8  # over 180°, unsigned
DIRECTIONS = 6  # over 360°, signed
BRIGHTNESS = ORIENTATIONS + DIRECTIONS
CONTRAST = BRIGHTNESS + 1
CHANNELS = CONTRAST + 1
MAX_VALUE = 127
# The channel that each one becomes when the image is flipped horizontally.
FLIPPED = (0, 7, 6, 5, 4, 3, 2, 1, 8, 13, 12, 11, 10, 9, BRIGHTNESS, CONTRAST)

_LANES, _CELL_LANES = 32, 16
_POOL_WEIGHT = 32 * 32  # 1, 3, 5, 7, 7, 5, 3, 1 along each axis
_NOISE = 2.0 * 2 * _POOL_WEIGHT  # two grey levels, which normalising must not blow up
_HALF_CONTRAST = 10 * _NOISE


def _bin_forms() -> np.ndarray:
    """For each bin, the two linear forms of (gx, gy) whose minimum is its share, times 16."""
    bin_forms = []
    for count, period, first in ((ORIENTATIONS, np.pi, 0.0), (DIRECTIONS, 2 * np.pi, np.pi / 2)):
        step = period / count
        for angle in first + step * np.arange(count):
            before, after = angle - step, angle + step
            forms = [-np.sin(before), np.cos(before), np.sin(after), -np.cos(after)]
            bin_forms.append(np.array(forms) / np.sin(step))
    return np.rint(16 * np.array(bin_forms)).astype(int16)


_BIN_FORMS = _bin_forms()


def hog(grey: np.ndarray, cells: np.ndarray | None = None) -> np.ndarray:
    """The features of a contiguous 8-bit image, as channels x rows x columns of 0 to 127.

    Cell (row, column) is centred on the pixel corner (4 row, 4 column). The outermost are zero.
    `cells` is a zeroed array to fill.
    """
    if cells is None:
        cells = np.zeros((CHANNELS, grey.shape[0] // CELL_PX, grey.shape[1] // CELL_PX), uint8)
    if min(cells.shape[1:]) >= 3:
        _fill_cells(grey, _BIN_FORMS, cells, *_workspace(cells.shape[2]))
    return cells


def _workspace(columns: int) -> tuple[np.ndarray, ...]:
    """Rows are padded to whole vectors, and one cell more where a vector starts at the second."""
    padded = -(-columns // _CELL_LANES) * _CELL_LANES
    fours = np.zeros(padded + 1, uint64)
    return (
        np.zeros((2, CELL_PX, padded * CELL_PX), int16),
        np.zeros((CONTRAST, padded * CELL_PX), int16),
        fours.view(int16)[:-CELL_PX],
        fours,
        np.zeros((3, CHANNELS, padded + 1), float32),
        np.zeros(columns, float32),
    )


@borrowing
def _fill_cells(
    grey: np.ndarray,
    bin_forms: np.ndarray,
    cells: np.ndarray,
    gradients: np.ndarray,
    pending: np.ndarray,
    line: np.ndarray,
    fours: np.ndarray,
    sums: np.ndarray,
    gains: np.ndarray,
) -> None:
    """One sweep over bands of four rows, keeping the sums of the last three rows of cells."""
    for band in range(cells.shape[1]):
        _differentiate(grey, band * CELL_PX, gradients)
        for channel in range(CONTRAST):
            if channel == BRIGHTNESS:
                _pool_grey(grey, band * CELL_PX, pending[channel], line)
            else:
                _pool_bin(
                    gradients, bin_forms[channel], channel < ORIENTATIONS, pending[channel], line
                )
            _pool_across(fours, sums[band % 3, channel])
        _sum_energy(sums[band % 3])
        if band >= 2:
            _normalise(sums, gains, cells, band - 1)


@inlined
def _differentiate(grey: np.ndarray, top: int, gradients: np.ndarray) -> None:
    for row in range(CELL_PX):
        y = top + row
        above, here, below = grey[max(y - 1, 0)], grey[y], grey[min(y + 1, len(grey) - 1)]
        gx, gy = gradients[0, row], gradients[1, row]
        width = len(here) // CELL_PX * CELL_PX
        for x in range(width - 2):
            gx[x + 1] = int16(here[x + 2]) - int16(here[x])
        for x in range(width):
            gy[x] = int16(below[x]) - int16(above[x])


@borrowing
def _pool_bin(
    gradients: np.ndarray,
    form: np.ndarray,
    is_unsigned: bool,
    pending: np.ndarray,
    line: np.ndarray,
) -> None:
    """Finishes one row of cells down the image in `line`, and starts the next in `pending`."""
    a, b, c, d = form[0], form[1], form[2], form[3]
    reverse, pitch = -1 if is_unsigned else 0, gradients.shape[2]
    for x in range(0, len(line), _LANES):
        before = lanes.load(pending, x, _LANES)
        total = rising = before * 0
        for row in range(CELL_PX):
            gx = lanes.load(gradients, row * pitch + x, _LANES)
            gy = lanes.load(gradients, (CELL_PX + row) * pitch + x, _LANES)
            first, second = gx * a + gy * b, gx * c + gy * d
            backwards = lanes.maximum(first, second) * reverse
            share = lanes.maximum(lanes.maximum(lanes.minimum(first, second), backwards), 0) >> 3
            total += share
            rising += share * (2 * row + 1)
        lanes.store(line, x, before + total * 8 - rising)
        lanes.store(pending, x, rising)


@inlined
def _pool_grey(grey: np.ndarray, top: int, pending: np.ndarray, line: np.ndarray) -> None:
    a, b, c, d = grey[top], grey[top + 1], grey[top + 2], grey[top + 3]
    for x in range(min(len(a), len(line))):
        line[x] = pending[x] + 7 * a[x] + 5 * b[x] + 3 * c[x] + d[x]
        pending[x] = a[x] + 3 * b[x] + 5 * c[x] + 7 * d[x]


@borrowing
def _pool_across(fours: np.ndarray, sums: np.ndarray) -> None:
    """`fours` is a line as 64-bit words, so that each holds the four pixels between two cells."""
    for cell in range(0, len(sums) - 1, _CELL_LANES):
        a, b, c, d = _unzipped(lanes.load(fours, cell, _CELL_LANES))
        e, f, g, h = _unzipped(lanes.load(fours, cell + 1, _CELL_LANES))
        total = a + h + (b + g) * 3 + (c + f) * 5 + (d + e) * 7
        lanes.store(sums, cell + 1, lanes.convert(total, float32))


@inlined
def _unzipped(words: Any) -> tuple[Any, Any, Any, Any]:
    low, high = lanes.convert(words, uint32), lanes.convert(words >> 32, uint32)
    return low & 0xFFFF, low >> 16, high & 0xFFFF, high >> 16


@inlined
def _sum_energy(sums: np.ndarray) -> None:
    for cell in range(sums.shape[1]):
        energy = float32(0)
        for channel in range(ORIENTATIONS):
            energy += sums[channel, cell]
        sums[CONTRAST, cell] = energy


@borrowing
def _normalise(sums: np.ndarray, gains: np.ndarray, cells: np.ndarray, row: int) -> None:
    """Each bin becomes the root of its share of the mean energy of the 3x3 cells around it."""
    inner = len(gains) - 2
    full = float32(MAX_VALUE)
    for cell in range(inner):
        energy = float32(0)
        for ring in range(3):
            for neighbour in range(3):
                energy += sums[ring, CONTRAST, uint64(cell + neighbour)]
        gains[cell] = full * full / (energy * float32(1 / 9) + float32(_NOISE))
    for channel in range(BRIGHTNESS):
        bins, out = sums[row % 3, channel], cells[channel, row]
        for cell in range(inner):
            out[cell + 1] = int32(min(np.sqrt(bins[cell + 1] * gains[cell]), full))
    greys, energies = sums[row % 3, BRIGHTNESS], sums[row % 3, CONTRAST]
    brightness, contrast = cells[BRIGHTNESS, row], cells[CONTRAST, row]
    for cell in range(inner):
        grey, energy = greys[cell + 1], energies[cell + 1]
        brightness[cell + 1] = int32(full * np.sqrt(grey * float32(1 / 255 / _POOL_WEIGHT)))
        contrast[cell + 1] = int32(full * energy / (energy + float32(_HALF_CONTRAST)))

"""The layers of the detection network. Training and inference both follow this table.

A bank of linear templates scans the HOG of each octave. A feature pyramid network (Lin et al.,
2017) combines their responses: its coarsest level sees the whole frame, and passes that context
down. As in FCOS (Tian et al., 2019), each point of a grid predicts a score and a box around itself.
"""

import functools
from typing import NamedTuple

import numpy as np

from feature_matching_ros.vehicles.hog import CHANNELS
from feature_matching_ros.vehicles.octaves import OCTAVES

FEATURE_MEAN, FEATURE_SPREAD = 40, 24  # of HOG values, which are standardised first
# A point's values: the log-odds of a vehicle, the logarithms of the distances to its left, top,
# right and bottom sides, the log-odds that it is a truck, and two unused ones that fill a vector.
SCORE, SIDES, TRUCK, POINT_VALUES = 0, slice(1, 5), 5, 8
POINTS_PER_CELL = 4  # each cell of an output layer predicts for 2 x 2 points
POINT_SPACINGS_PX = (8, 16, 32)  # of each output layer, in the working image
DISTANCE_UNIT = 2.0  # in point spacings
MAX_LOG_DISTANCE = 5.0


class Layer(NamedTuple):
    """A zero-padded convolution, then the addition of another layer, then a ReLU."""

    name: str
    source: str
    channels: int
    size: int = 3
    stride: int = 1
    added: str | None = None  # if it is one level coarser, its cells are repeated
    relu: bool = True


INPUTS = tuple(f"hog{octave}" for octave in range(OCTAVES))
OUTPUTS = ("output1", "output2", "output3")
_OUTPUT_CHANNELS = POINTS_PER_CELL * POINT_VALUES
LAYERS = (
    Layer("scan0", "hog0", 32, stride=2),
    Layer("scan1", "hog1", 48, stride=2, relu=False),
    Layer("scan2", "hog2", 80, stride=2, relu=False),
    Layer("scan3", "hog3", 96, stride=2, relu=False),
    # From fine to coarse, in residual blocks.
    Layer("down1", "scan0", 48, stride=2, added="scan1"),
    Layer("inner1", "down1", 48),
    Layer("block1", "inner1", 48, added="down1"),
    Layer("down2", "block1", 80, stride=2, added="scan2"),
    Layer("inner2", "down2", 80),
    Layer("block2", "inner2", 80, added="down2"),
    Layer("down3", "block2", 96, stride=2, added="scan3"),
    Layer("inner3", "down3", 96),
    Layer("block3", "inner3", 96, added="down3"),
    Layer("wide3", "block3", 96),
    Layer("head3", "wide3", 96, added="block3"),
    Layer("output3", "head3", _OUTPUT_CHANNELS, size=1, relu=False),
    # From coarse to fine.
    Layer("context2", "head3", 80, size=1, relu=False),
    Layer("merged2", "block2", 80, size=1, added="context2"),
    Layer("head2", "merged2", 80, added="merged2"),
    Layer("output2", "head2", _OUTPUT_CHANNELS, size=1, relu=False),
    Layer("context1", "head2", 48, size=1, relu=False),
    Layer("merged1", "block1", 48, size=1, added="context1"),
    Layer("head1", "merged1", 64),
    Layer("output1", "head1", _OUTPUT_CHANNELS, size=1, relu=False),
)
CHANNELS_OF = dict.fromkeys(INPUTS, CHANNELS) | {layer.name: layer.channels for layer in LAYERS}


@functools.lru_cache(maxsize=16)
def grid_points(width: int, height: int) -> np.ndarray:
    """(n, 3): the x, y and spacing of the points of a working image, in the outputs' order."""
    levels = []
    for spacing in POINT_SPACINGS_PX:
        cells = -(-height // (2 * spacing)), -(-width // (2 * spacing))
        row, column, down, across = np.indices((*cells, 2, 2)).reshape(4, -1)
        steps = np.column_stack([2 * column + across, 2 * row + down, np.ones_like(row)])
        levels.append(spacing * steps)
    return np.vstack(levels).astype(np.float32)

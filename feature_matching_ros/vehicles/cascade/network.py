"""The tiny networks that rescore windows and correct their boxes, from the same HOG features.

Activations are channels x rows x columns x windows, so that vectors run along the windows. The
products are our own kernel: ROS machines often have the slow reference BLAS, and OpenBLAS's idle
threads would burn more CPU than the whole detector.
"""

import dataclasses
import functools

import numpy as np
from numpy import float32, uint64

from feature_matching_ros.support import lanes
from feature_matching_ros.support.kernels import kernel
from feature_matching_ros.vehicles.cascade.pyramid import WORDS
from feature_matching_ros.vehicles.hog import CHANNELS, FLIPPED

BLOCK = 8  # a layer's outputs come in eights
LANES = 16  # and windows in sixteens
OUTPUTS = 8  # log-odds, four corrections of the box, and padding

_FEATURE_MEAN, _FEATURE_SPREAD = 40, 24
_WINDOWS_AT_ONCE = 64  # their activations stay in cache


@dataclasses.dataclass(frozen=True)
class Layer:
    """A convolution without padding. One that covers its whole input is a dense layer."""

    weights: np.ndarray  # outputs x inputs x rows x columns
    biases: np.ndarray
    stride: int

    def apply(self, inputs: np.ndarray, rectify: bool) -> np.ndarray:
        channels, _, height, width = self.weights.shape
        _, rows, columns, count = inputs.shape
        places = (rows - height) // self.stride + 1, (columns - width) // self.stride + 1
        outputs = np.empty((channels, *places, count), float32)
        floor = float32(0 if rectify else -np.inf)
        reads = _reads(self.weights.shape[1:], inputs.shape[1:])
        _convolve(
            inputs,
            reads,
            self.weights.reshape(channels, -1),
            self.biases,
            self.stride,
            floor,
            outputs,
        )
        return outputs


@dataclasses.dataclass(frozen=True)
class Network:
    grid: tuple[int, int]  # the rows and columns of features that it reads from a box
    layers: tuple[Layer, ...]

    def __call__(self, grids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The log-odds and the box corrections for one or more grids of `Pyramid.sample`."""
        starts = range(0, len(grids), _WINDOWS_AT_ONCE)
        parts = [self.activations(grids[at : at + _WINDOWS_AT_ONCE])[-1][:, 0, 0] for at in starts]
        outputs = np.hstack(parts)[:, : len(grids)]
        return outputs[0], outputs[1:5].T

    def activations(self, grids: np.ndarray) -> list[np.ndarray]:
        """The input, and each layer's output. Blank windows fill up the last lanes."""
        values = [_unpacked(grids)]
        for layer in self.layers:
            values.append(layer.apply(values[-1], rectify=layer is not self.layers[-1]))
        return values

    def flipped(self) -> "Network":
        """The network that gives this one's result for the horizontally flipped image."""
        layers = [(layer.weights[..., ::-1], layer.biases) for layer in self.layers]
        layers[0] = layers[0][0][:, FLIPPED], layers[0][1]
        swapped, signs = [0, 3, 2, 1, 4, 5, 6, 7], np.array([1, -1, 1, -1, 1, 1, 1, 1], float32)
        weights, biases = layers[-1]
        layers[-1] = weights[swapped] * signs[:, None, None, None], biases[swapped] * signs
        pairs = zip(layers, self.layers, strict=True)
        return Network(
            self.grid, tuple(Layer(new.copy(), biases, old.stride) for (new, biases), old in pairs)
        )


def _unpacked(grids: np.ndarray) -> np.ndarray:
    """Packed grids as floats of about zero mean and unit spread."""
    count, rows, columns, _ = grids.shape
    words = np.zeros((WORDS, rows, columns, -(-count // LANES) * LANES), uint64)
    words[..., :count] = grids.transpose(3, 1, 2, 0)
    values = np.empty((CHANNELS, *words.shape[1:]), float32)
    _unpack(words.reshape(WORDS, -1), values.reshape(CHANNELS, -1))
    return values


@functools.lru_cache(maxsize=64)
def _reads(kernel_shape: tuple[int, ...], input_shape: tuple[int, ...]) -> np.ndarray:
    """Where in the flat input each weight reads, for the first output."""
    channel, row, column = np.indices(kernel_shape).reshape(3, -1)
    rows, columns, count = input_shape
    return ((channel * rows + row) * columns + column) * count


@kernel
def _unpack(words: np.ndarray, values: np.ndarray) -> None:
    for channel in range(CHANNELS):
        source, target, shift = words[channel // 8], values[channel], uint64(channel % 8 * 8)
        for index in range(len(target)):
            value = float32(np.int32(source[index] >> shift & uint64(255)))
            target[index] = (value - float32(_FEATURE_MEAN)) * float32(1 / _FEATURE_SPREAD)


@kernel
def _convolve(
    inputs: np.ndarray,
    reads: np.ndarray,
    weights: np.ndarray,
    biases: np.ndarray,
    stride: int,
    floor: float32,
    outputs: np.ndarray,
) -> None:
    """Eight outputs of sixteen windows at a time, summed in registers."""
    channels, rows, columns, count = outputs.shape
    plane = rows * columns * count
    for start in range(0, plane, LANES):
        place, window = divmod(start, count)
        corner = (place // columns * inputs.shape[2] + place % columns) * stride * count + window
        for first in range(0, channels, BLOCK):
            a = b = c = d = e = f = g = h = lanes.load(inputs, corner, LANES) * float32(0)
            for tap in range(len(reads)):
                value = lanes.load(inputs, corner + reads[tap], LANES)
                a += value * weights[first, tap]
                b += value * weights[first + 1, tap]
                c += value * weights[first + 2, tap]
                d += value * weights[first + 3, tap]
                e += value * weights[first + 4, tap]
                f += value * weights[first + 5, tap]
                g += value * weights[first + 6, tap]
                h += value * weights[first + 7, tap]
            for channel, total in enumerate((a, b, c, d, e, f, g, h), first):
                output = lanes.maximum(total + biases[channel], floor)
                lanes.store(outputs, channel * plane + start, output)

"""The tiny networks that rescore windows and correct their boxes, from the same HOG features.

Activations are channels x rows x columns x windows, so that loops run along the windows. The
products are our own kernel: ROS machines often have the slow reference BLAS, and OpenBLAS's idle
threads would burn more CPU than the whole detector.
"""

import dataclasses

import numpy as np
from numpy import float32, uint64

from feature_matching_ros.support.kernels import kernel
from feature_matching_ros.vehicles.hog import CHANNELS, MIRRORED
from feature_matching_ros.vehicles.pyramid import WORDS

BLOCK = 4  # every layer's inputs and outputs come in fours
OUTPUTS = 8  # log-odds, four corrections of the box, and padding

_FEATURE_MEAN, _FEATURE_SPREAD = 40, 24
_RUN = 256  # columns multiplied together, so that they stay in cache


@dataclasses.dataclass(frozen=True)
class Layer:
    """A convolution without padding. One that covers its whole input is a dense layer."""

    weights: np.ndarray  # outputs x inputs x rows x columns
    biases: np.ndarray
    stride: int

    def patches(self, inputs: np.ndarray) -> np.ndarray:
        """What each output reads: (inputs x kernel rows x columns) x rows x columns x windows."""
        channels, rows, columns, count = inputs.shape
        height, width = self.weights.shape[2:]
        places = (rows - height) // self.stride + 1, (columns - width) // self.stride + 1
        by_channel, by_row, by_column, by_window = inputs.strides
        steps = by_channel, by_row, by_column, by_row * self.stride, by_column * self.stride
        shape = channels, height, width, *places, count
        view = np.ndarray(shape, float32, inputs, strides=(*steps, by_window))
        return np.ascontiguousarray(view).reshape(channels * height * width, *places, count)

    def apply(self, patches: np.ndarray, rectify: bool) -> np.ndarray:
        outputs = np.empty((len(self.weights), *patches.shape[1:]), float32)
        _multiply(
            self.weights.reshape(len(outputs), -1),
            self.biases,
            patches.reshape(len(patches), -1),
            float32(0 if rectify else -np.inf),
            outputs.reshape(len(outputs), -1),
        )
        return outputs


@dataclasses.dataclass(frozen=True)
class Network:
    grid: tuple[int, int]  # the rows and columns of features that it reads from a box
    layers: tuple[Layer, ...]

    def __call__(self, grids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The log-odds and the box corrections for one or more grids of `Pyramid.sample`."""
        values = unpack(grids)
        for layer in self.layers:
            values = layer.apply(layer.patches(values), rectify=layer is not self.layers[-1])
        return values[0, 0, 0], values[1:5, 0, 0].T

    def mirrored(self) -> "Network":
        """What this network says of a box's mirror image, as a network of its own."""
        layers = [(layer.weights[..., ::-1], layer.biases) for layer in self.layers]
        layers[0] = layers[0][0][:, MIRRORED], layers[0][1]
        swapped, signs = [0, 3, 2, 1, 4, 5, 6, 7], np.array([1, -1, 1, -1, 1, 1, 1, 1], float32)
        weights, biases = layers[-1]
        layers[-1] = weights[swapped] * signs[:, None, None, None], biases[swapped] * signs
        pairs = zip(layers, self.layers, strict=True)
        return Network(
            self.grid, tuple(Layer(new.copy(), biases, old.stride) for (new, biases), old in pairs)
        )


def unpack(grids: np.ndarray) -> np.ndarray:
    """Packed grids as a network's input, of about zero mean and unit spread."""
    count, rows, columns, _ = grids.shape
    values = np.empty((CHANNELS, rows, columns, count), float32)
    words = np.ascontiguousarray(grids.transpose(3, 1, 2, 0))
    _unpack(words.reshape(WORDS, -1), values.reshape(CHANNELS, -1))
    return values


@kernel
def _unpack(words: np.ndarray, values: np.ndarray) -> None:
    for channel in range(CHANNELS):
        source, target, shift = words[channel // 8], values[channel], uint64(channel % 8 * 8)
        for index in range(len(target)):
            value = float32(np.int32(source[index] >> shift & uint64(255)))
            target[index] = (value - float32(_FEATURE_MEAN)) * float32(1 / _FEATURE_SPREAD)


@kernel
def _multiply(
    weights: np.ndarray, biases: np.ndarray, inputs: np.ndarray, floor: float, outputs: np.ndarray
) -> None:
    """max(weights @ inputs + biases, floor), a 4x4 block of weights at a time."""
    for start in range(0, inputs.shape[1], _RUN):
        first, end = uint64(start), uint64(min(start + _RUN, inputs.shape[1]))
        for row in range(len(weights)):
            for column in range(first, end):
                outputs[row, column] = biases[row]
        for row in range(0, len(weights), BLOCK):
            for k in range(0, len(inputs), BLOCK):
                w = weights
                a = (w[row, k], w[row, k + 1], w[row, k + 2], w[row, k + 3])
                b = (w[row + 1, k], w[row + 1, k + 1], w[row + 1, k + 2], w[row + 1, k + 3])
                c = (w[row + 2, k], w[row + 2, k + 1], w[row + 2, k + 2], w[row + 2, k + 3])
                d = (w[row + 3, k], w[row + 3, k + 1], w[row + 3, k + 2], w[row + 3, k + 3])
                for column in range(first, end):
                    p, q = inputs[k, column], inputs[k + 1, column]
                    r, s = inputs[k + 2, column], inputs[k + 3, column]
                    outputs[row, column] += a[0] * p + a[1] * q + a[2] * r + a[3] * s
                    outputs[row + 1, column] += b[0] * p + b[1] * q + b[2] * r + b[3] * s
                    outputs[row + 2, column] += c[0] * p + c[1] * q + c[2] * r + c[3] * s
                    outputs[row + 3, column] += d[0] * p + d[1] * q + d[2] * r + d[3] * s
        for row in range(len(weights)):
            for column in range(first, end):
                outputs[row, column] = max(outputs[row, column], floor)

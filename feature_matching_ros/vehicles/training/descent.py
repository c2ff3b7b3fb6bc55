"""Gradient descent for the tiny networks: backpropagation and AdamW."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from feature_matching_ros.vehicles.hog import CHANNELS
from feature_matching_ros.vehicles.network import OUTPUTS, Layer, Network

# The columns of a target: how far a window is a vehicle, its box corrections, and their weight.
TARGET_SIZE = 6
WEIGHT_DECAY = 0.1
HUBER_KNEE = 0.25

Shape = tuple[int, int, int, int]  # a layer's outputs, kernel rows and columns, and stride


def new_network(
    grid: tuple[int, int], shapes: tuple[Shape, ...], random: np.random.Generator
) -> Network:
    layers: list[Layer] = []
    inputs = CHANNELS
    for outputs, rows, columns, stride in (*shapes, (OUTPUTS, 1, 1, 1)):
        spread = np.sqrt(2 / (inputs * rows * columns)) * (1 if len(layers) < len(shapes) else 0.1)
        weights = random.normal(0, spread, (outputs, inputs, rows, columns)).astype(np.float32)
        layers.append(Layer(weights, np.zeros(outputs, np.float32), stride))
        inputs = outputs
    return Network(grid, tuple(layers))


def gradients(network: Network, grids: np.ndarray, targets: np.ndarray) -> list[np.ndarray]:
    """Of the mean cross-entropy plus Huber loss, by each layer's weights and then its biases."""
    values, count = network.activations(grids), len(targets)
    outputs = values[-1][:, 0, 0, :count]
    slope = np.zeros_like(values[-1][:, 0, 0])
    slope[0, :count] = (1 + np.tanh(outputs[0] / 2)) / 2 - targets[:, 0]
    errors = outputs[1:5] - targets[:, 1:5].T
    slope[1:5, :count] = np.clip(errors / HUBER_KNEE, -1, 1) * targets[:, 5]
    slope /= count
    found: list[np.ndarray] = []
    for index, layer in reversed(list(enumerate(network.layers))):
        patches = _patches(layer, values[index])
        read = patches.reshape(-1, slope.shape[1])
        found[:0] = (slope @ read.T).reshape(layer.weights.shape), slope.sum(axis=1)
        if index:
            by_patch = layer.weights.reshape(len(slope), -1).T @ slope
            slope = _by_input(layer, by_patch.reshape(patches.shape), values[index])
    return found


def _patches(layer: Layer, inputs: np.ndarray) -> np.ndarray:
    """What each weight reads: channels x kernel rows x kernel columns x the output's places."""
    windows = sliding_window_view(inputs, layer.weights.shape[2:], axis=(1, 2))
    return windows[:, :: layer.stride, :: layer.stride].transpose(0, 4, 5, 1, 2, 3)


def _by_input(layer: Layer, by_patch: np.ndarray, inputs: np.ndarray) -> np.ndarray:
    """The transpose of `_patches`, and back through the rectifier that made `inputs`."""
    rows, columns = by_patch.shape[3:5]
    slope = np.zeros_like(inputs)
    for row, column in np.ndindex(layer.weights.shape[2:]):
        read = slope[:, row :: layer.stride, column :: layer.stride][:, :rows, :columns]
        read += by_patch[:, row, column]
    slope *= inputs > 0
    return slope.reshape(len(slope), -1)


class Adam:
    """Changes a network's weights in place."""

    def __init__(self, network: Network) -> None:
        self.values = [value for layer in network.layers for value in (layer.weights, layer.biases)]
        self.means = [np.zeros_like(value) for value in self.values]
        self.squares = [np.zeros_like(value) for value in self.values]
        self.steps = 0

    def step(self, slopes: list[np.ndarray], rate: float) -> None:
        self.steps += 1
        step = rate * (1 - 0.99**self.steps) ** 0.5 / (1 - 0.9**self.steps)
        for value, slope, mean, square in zip(
            self.values, slopes, self.means, self.squares, strict=True
        ):
            # The small terms keep a dead unit's numbers from turning denormal, which is slow.
            mean += 0.1 * (slope - mean) + 1e-20
            square += 0.01 * (slope * slope - square) + 1e-20
            if value.ndim > 1:
                value *= 1 - rate * WEIGHT_DECAY
            value -= step * mean / (np.sqrt(square) + 1e-8)

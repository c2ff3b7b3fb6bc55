"""One zero-padded convolution, by the faster of two methods."""

import numpy as np

from feature_matching_ros.vehicles.convolution import direct, winograd


class Convolution:
    """`weights` are outputs x inputs x rows x columns, with a multiple of 16 of both channels."""

    def __init__(self, weights: np.ndarray, biases: np.ndarray, stride: int, relu: bool) -> None:
        self._is_tiled = weights.shape[2] == 3 and stride == 1
        self._weights = (winograd if self._is_tiled else direct).packed(weights)
        self._biases = np.ascontiguousarray(biases, np.float32)
        self._stride, self._floor = stride, 0.0 if relu else -np.inf

    def __call__(self, source: np.ndarray, added: np.ndarray | None, output: np.ndarray) -> None:
        """output = relu(source * weights + biases + added), all of them feature maps.

        `added` may have half the output's rows and columns: each of its cells then serves four.
        """
        shift = -1 if added is None else int(added.shape != output.shape)
        finish = self._biases, output if added is None else added, shift, self._floor
        if self._is_tiled:
            workspace = winograd.workspace(max(source.shape[2], output.shape[2]))
            winograd.convolve(source, self._weights, *finish, output, *workspace)
        else:
            direct.convolve(source, self._weights, self._stride, *finish, output)

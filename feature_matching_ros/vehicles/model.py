"""A trained vehicle model, and its file."""

import dataclasses
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from feature_matching_ros.support.errors import InputError
from feature_matching_ros.support.files import written_whole
from feature_matching_ros.vehicles.hog import CHANNELS
from feature_matching_ros.vehicles.network import BLOCK, OUTPUTS, Layer, Network
from feature_matching_ros.vehicles.scanning import Templates

SHIPPED_MODEL = Path(__file__).with_name("model.npz")
FORMAT_VERSION = 1
MAX_MODEL_BYTES = 50_000_000
MAX_GRID_CELLS = 64


@dataclasses.dataclass(frozen=True)
class Model:
    """Three stages, each dearer than the last and run on far fewer windows."""

    templates: Templates
    screen: Network
    judge: Network

    def save(self, path: str | Path) -> None:
        arrays = {"version": np.array(FORMAT_VERSION), **dataclasses.asdict(self.templates)}
        for name, network in (("screen", self.screen), ("judge", self.judge)):
            arrays[f"{name}_grid"] = np.array(network.grid)
            arrays[f"{name}_strides"] = np.array([layer.stride for layer in network.layers])
            for index, layer in enumerate(network.layers):
                arrays[f"{name}_weights_{index}"] = layer.weights.astype(np.float16)
                arrays[f"{name}_biases_{index}"] = layer.biases
        with written_whole(path) as partial, partial.open("wb") as file:
            np.savez_compressed(file, **arrays)

    @classmethod
    def load(cls, path: str | Path = SHIPPED_MODEL) -> "Model":
        """Checks every shape and index, because the kernels that use them check none."""
        if not Path(path).is_file():
            raise InputError(f"the vehicle model {path} does not exist")
        try:
            arrays = _read_arrays(path)
            if (version := int(arrays["version"])) <= FORMAT_VERSION:
                networks = _network(arrays, "screen"), _network(arrays, "judge")
                return cls(_templates(arrays), *networks)
        except KeyError as error:
            raise InputError(f"{path} is not a vehicle model: it lacks {error}") from error
        except _DAMAGE as error:
            raise InputError(f"{path} is corrupt or not a vehicle model: {error}") from error
        raise InputError(
            f"the vehicle model {path} has format version {version}, and this release reads up to "
            f"{FORMAT_VERSION}: upgrade feature_matching_ros"
        )


_DAMAGE = (ValueError, TypeError, EOFError, OSError, RuntimeError, zipfile.BadZipFile, zlib.error)


def _require(condition: object, fault: str) -> None:
    if not condition:
        raise ValueError(fault)


def _read_arrays(path: str | Path) -> dict[str, np.ndarray]:
    with zipfile.ZipFile(path) as archive:
        size = sum(entry.file_size for entry in archive.infolist())
    _require(size <= MAX_MODEL_BYTES, f"it holds over {MAX_MODEL_BYTES // 1_000_000} MB")
    with np.load(path, allow_pickle=False) as arrays:
        return dict(arrays)


def _templates(arrays: Mapping[str, np.ndarray]) -> Templates:
    widths, taps = arrays["widths"].astype(int), arrays["taps"].astype(int)
    weights, biases = (np.ascontiguousarray(arrays[key], np.int16) for key in ("weights", "biases"))
    count, tap_count = weights.shape
    _require(
        widths.shape == biases.shape == (count,) and taps.shape == (count, tap_count, 3),
        "its templates do not fit together",
    )
    _require(
        0 <= taps[..., 0].min() <= taps[..., 0].max() < CHANNELS and widths.min() > 0,
        "its templates read features that do not exist",
    )
    return Templates(widths, taps, weights, biases)


def _network(arrays: Mapping[str, np.ndarray], name: str) -> Network:
    grid = rows, columns = tuple(map(int, arrays[f"{name}_grid"]))
    _require(3 < min(grid) <= max(grid) <= MAX_GRID_CELLS, f"its {name} has a grid of {grid}")
    channels, layers = CHANNELS, []
    for index, stride in enumerate(map(int, arrays[f"{name}_strides"])):
        weights = np.ascontiguousarray(arrays[f"{name}_weights_{index}"], np.float32)
        biases = np.ascontiguousarray(arrays[f"{name}_biases_{index}"], np.float32)
        outputs, inputs, height, width = weights.shape
        _require(
            inputs == channels
            and biases.shape == (outputs,)
            and outputs % BLOCK == 0
            and weights.size
            and height <= rows
            and width <= columns
            and stride > 0
            and np.isfinite(weights.sum() + biases.sum()),
            f"layer {index} of its {name} is damaged",
        )
        channels = outputs
        rows, columns = (rows - height) // stride + 1, (columns - width) // stride + 1
        layers.append(Layer(weights, biases, stride))
    _require((channels, rows, columns) == (OUTPUTS, 1, 1), f"its {name} lacks a layer")
    return Network((grid[0], grid[1]), tuple(layers))

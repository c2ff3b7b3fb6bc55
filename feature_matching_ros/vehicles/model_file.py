"""A vehicle model's file: plain NumPy arrays with a format version."""

import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from feature_matching_ros.support.errors import InputError
from feature_matching_ros.support.files import written_whole
from feature_matching_ros.vehicles.cascade.model import CascadeModel
from feature_matching_ros.vehicles.layers import CHANNELS_OF, LAYERS
from feature_matching_ros.vehicles.model import Model

SHIPPED_MODEL = Path(__file__).with_name("model.npz")
FORMAT_VERSION = 2  # a change in LAYERS needs a new one
MAX_MODEL_BYTES = 50_000_000

_DAMAGE = (ValueError, TypeError, EOFError, OSError, RuntimeError, zipfile.BadZipFile, zlib.error)


def save_model(model: Model, path: str | Path) -> None:
    arrays: dict[str, Any] = {"version": np.array(FORMAT_VERSION)}
    for name, weights in model.weights.items():
        arrays[f"{name}_weights"] = np.ascontiguousarray(weights, np.float16)
        arrays[f"{name}_biases"] = model.biases[name]
    with written_whole(path) as partial, partial.open("wb") as file:
        np.savez_compressed(file, **arrays)


def load_model(path: str | Path = SHIPPED_MODEL) -> Model | CascadeModel:
    """Reads a model of any format, or raises InputError."""
    if not Path(path).is_file():
        raise InputError(f"the vehicle model {path} does not exist")
    try:
        arrays = _read_arrays(path)
        if (version := int(arrays["version"])) <= FORMAT_VERSION:
            return _model(arrays) if version == FORMAT_VERSION else CascadeModel(arrays)
    except KeyError as error:
        raise InputError(f"{path} is not a vehicle model: it lacks {error}") from error
    except _DAMAGE as error:
        raise InputError(f"{path} is corrupt or not a vehicle model: {error}") from error
    raise InputError(
        f"the vehicle model {path} has format version {version}, and this release reads up to "
        f"{FORMAT_VERSION}: upgrade feature_matching_ros"
    )


def _read_arrays(path: str | Path) -> dict[str, np.ndarray]:
    with zipfile.ZipFile(path) as archive:
        if sum(entry.file_size for entry in archive.infolist()) > MAX_MODEL_BYTES:
            raise ValueError(f"it holds over {MAX_MODEL_BYTES // 1_000_000} MB")
    with np.load(path, allow_pickle=False) as arrays:
        return dict(arrays)


def _model(arrays: Mapping[str, np.ndarray]) -> Model:
    """Checks every shape, because the kernels check no bounds."""
    weights, biases = {}, {}
    for name, source, channels, size, *_ in LAYERS:
        weights[name] = arrays[f"{name}_weights"].astype(np.float32)
        biases[name] = arrays[f"{name}_biases"].astype(np.float32)
        if (
            weights[name].shape != (channels, CHANNELS_OF[source], size, size)
            or biases[name].shape != (channels,)
            or not (np.isfinite(weights[name]).all() and np.isfinite(biases[name]).all())
        ):
            raise ValueError(f"its layer {name} is damaged")
    return Model(weights, biases)

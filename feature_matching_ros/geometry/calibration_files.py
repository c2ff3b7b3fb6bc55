"""Calibrations from YAML files."""

import re
from pathlib import Path
from typing import Any

import yaml

from feature_matching_ros.geometry.calibration import Calibration
from feature_matching_ros.support.errors import InputError

MAX_FILE_BYTES = 1 << 20


def read_calibration(path: str | Path) -> Calibration:
    """A YAML file of `camera_calibration`, or its like from OpenCV's `FileStorage`."""
    path = Path(path)
    if not path.is_file():
        raise InputError(f"the calibration {path} does not exist")
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise InputError("it is far too large")
        # OpenCV's first line is not YAML. BaseLoader passes over its tags, and builds only text.
        text = re.sub(r"^%YAML:.*", "", path.read_text("utf-8-sig", errors="replace"))
        return _from_yaml(yaml.load(text, yaml.BaseLoader))
    except KeyError as error:
        raise InputError(f"the calibration {path} has no {error.args[0]}") from error
    except (yaml.YAMLError, ValueError, TypeError) as error:
        raise InputError(f"the calibration {path} cannot be used: {error}") from error


def _from_yaml(fields: Any) -> Calibration:
    if not isinstance(fields, dict):
        raise InputError("it is not a YAML file of camera_calibration")

    def numbers(entry: Any) -> list[float]:
        return [float(value) for value in (entry["data"] if isinstance(entry, dict) else entry)]

    return Calibration.from_matrices(
        int(fields["image_width"]),
        int(fields["image_height"]),
        k=numbers(fields["camera_matrix"]),
        d=numbers(fields["distortion_coefficients"]),
        r=numbers(fields.get("rectification_matrix", ())),
        p=numbers(fields.get("projection_matrix", ())),
        distortion_model=str(fields.get("distortion_model", "")),
    )

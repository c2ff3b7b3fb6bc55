"""Calibrations in plain text: the `ost.txt` of `camera_calibration`, and KITTI's files."""

import re

import numpy as np

from feature_matching_ros.geometry.calibration import Calibration
from feature_matching_ros.geometry.calibration_files.contents import CameraEntry, Contents, sized
from feature_matching_ros.support.errors import InputError

_OST_TITLES = "width|height|camera matrix|distortion|rectification|projection"


def is_ost(text: str) -> bool:
    return bool(re.search(r"^\s*\[image\]", text, re.MULTILINE | re.IGNORECASE))


def read_ost(text: str) -> Contents:
    """One camera, or the left and then the right one. Each starts with `[image]`."""
    _, *blocks = re.sub(r"[#;].*", "", text).lower().split("[image]")
    if len(blocks) == 2 and re.search(r"right\]", blocks[0]) and re.search(r"left\]", blocks[1]):
        blocks.reverse()
    return Contents([CameraEntry(_ost_camera(block)) for block in blocks])


def _ost_camera(block: str) -> Calibration:
    _, *parts = re.split(f"({_OST_TITLES})", re.sub(r"\[.*\]", "", block))
    fields = dict(zip(parts[::2], parts[1::2], strict=True))
    distortion = sized("distortion", fields["distortion"], 5, 4, 8, 12, 14)
    # The format has no name for the model. The calibrator writes 4 terms for a fisheye.
    model = {4: "equidistant", 5: "plumb_bob"}.get(distortion.size, "rational_polynomial")
    return Calibration.from_matrices(
        *(sized(name, fields[name], 1)[0] for name in ("width", "height")),
        k=sized("camera matrix", fields["camera matrix"], 9),
        d=distortion,
        r=sized("rectification", fields["rectification"], 9),
        p=sized("projection", fields["projection"], 12),
        distortion_model=model,
    )


def is_kitti(text: str) -> bool:
    return bool(re.search(r"^\s*(P[02]|P_rect_0[02]):?[ \t]+[-+\d]", text, re.MULTILINE))


def read_kitti(text: str) -> Contents:
    """The first rectified pair of a `calib.txt` or a `calib_cam_to_cam.txt`."""
    lines = {
        words[0].rstrip(":"): words[1:] for words in map(str.split, text.splitlines()) if words
    }
    for pair in (
        ("P0", "P1"),
        ("P_rect_00", "P_rect_01"),
        ("P2", "P3"),
        ("P_rect_02", "P_rect_03"),
    ):
        if pair[0] in lines:
            projections = [sized(name, lines[name], 12) for name in pair if name in lines]
            return Contents([CameraEntry(_rectified(each)) for each in projections])
    raise InputError("it has no line for P0")


def _rectified(projection: np.ndarray) -> Calibration:
    return Calibration.from_matrices(0, 0, p=projection)

"""The parameters of a node's camera."""

import dataclasses

from feature_matching_ros.geometry.rectification import RECTIFY_MODES
from feature_matching_ros.imaging.pairing import SYNC_TOLERANCE_S
from feature_matching_ros.support.settings import Settings, setting


@dataclasses.dataclass(frozen=True)
class CameraSettings(Settings):
    rectify: str = setting(
        "auto",
        "Whether the images need rectifying. `auto`: not if the topic has `rect` in its name; "
        "otherwise as `camera_info` says, unless straight edges or a pair's rows disagree.",
        choices=RECTIFY_MODES,
    )
    calibration: str = setting(
        "",
        "A calibration file of ROS, Kalibr, EuRoC or OpenCV, or a EuRoC folder. It overrides "
        "`camera_info`, and may hold both cameras and the IMU.",
        live=False,
    )
    check_calibration: bool = setting(
        True, "Whether to test the intrinsics, the lens model and the depth against the images."
    )
    mask: str = setting(
        "", "An image of the camera's size: black where not to look, as on the hood.", live=False
    )


@dataclasses.dataclass(frozen=True)
class SensorSettings(Settings):
    sensor: str = setting(
        "stereo",
        "`stereo` adds `right/image` to `image`, `rgbd` adds `depth/image`, and `mono` nothing.",
        choices=("stereo", "rgbd", "mono"),
        live=False,
    )


@dataclasses.dataclass(frozen=True)
class PairSettings(SensorSettings):
    right_calibration: str = setting("", "As `calibration`, for the right camera.", live=False)
    sync_tolerance_s: float = setting(
        SYNC_TOLERANCE_S,
        "The most by which the stamps of a pair may differ. A third of the frame period caps it.",
        limits=(1e-6, 0.5),
        live=False,
    )
    depth_unit_m: float = setting(
        0.0,
        "Metres for each unit of `depth/image`. 0: millimetres for 16UC1, and metres for 32FC1.",
        limits=(0.0, 1000.0),
        live=False,
    )

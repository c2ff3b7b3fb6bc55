"""Small jobs that between them reach every kernel of the nodes and the demo, by default."""

import contextlib
import io
import tempfile
from pathlib import Path

from feature_matching_ros.correspondence import matcher
from feature_matching_ros.geometry import remap
from feature_matching_ros.localization import localizer
from feature_matching_ros.localization.building import build_map
from feature_matching_ros.localization.map_file import PhotoMap
from feature_matching_ros.mapping import slam
from feature_matching_ros.matching import image_motion
from feature_matching_ros.odometry import estimator
from feature_matching_ros.simulation import Drive, write_kitti
from feature_matching_ros.tracking import extractor, tracker
from feature_matching_ros.vehicles import VehicleDetector
from feature_matching_ros.vehicles import tracking as vehicle_tracking


def _cameras_and_maps() -> None:
    extractor.warm_up()
    no_progress_bars = contextlib.redirect_stderr(io.StringIO())
    with tempfile.TemporaryDirectory() as folder, no_progress_bars:
        drive, path = write_kitti(Drive(4), folder), Path(folder, "street.map")
        build_map([drive], path, poses=drive / "poses.txt")
        localizer.warm_up(PhotoMap(path))
    slam.warm_up()


def _vehicles() -> None:
    VehicleDetector().warm_up()
    vehicle_tracking.warm_up()


def _image_motion() -> None:
    image_motion.warm_up(image_motion.ImageMotionSettings())


# The longest come first, and those that share kernels are far apart, so none is compiled twice.
WARM_UPS = (
    estimator.warm_up,
    _cameras_and_maps,
    _vehicles,
    matcher.warm_up,
    tracker.warm_up,
    _image_motion,
    remap.warm_up,
)

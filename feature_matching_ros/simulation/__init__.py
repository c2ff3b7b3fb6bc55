"""A small ray-cast street with exact truth."""

from feature_matching_ros.simulation.drive import LORRY, Drive, Frame, Traffic, camera_for
from feature_matching_ros.simulation.kitti import write_kitti
from feature_matching_ros.simulation.observer import Observer
from feature_matching_ros.simulation.scene import Light
from feature_matching_ros.simulation.sensors import SimulatedImu, SimulatedWheels
from feature_matching_ros.simulation.street import Street

__all__ = [
    "LORRY",
    "Drive",
    "Frame",
    "Light",
    "Observer",
    "SimulatedImu",
    "SimulatedWheels",
    "Street",
    "Traffic",
    "camera_for",
    "write_kitti",
]

"""From `image` to `objects`, `vehicles` and `heatmap`."""

import numpy as np
from std_msgs.msg import Header

from feature_matching_ros.geometry.ground import GroundSettings
from feature_matching_ros.ros.camera.input import CameraFrame, CameraInput, CameraSettings
from feature_matching_ros.ros.messages.topics import in_frame, seconds
from feature_matching_ros.ros.node.base import PerceptionNode
from feature_matching_ros.ros.object_topics import HEATMAP, OBJECTS, VEHICLES
from feature_matching_ros.ros.tf.frames import CameraMount
from feature_matching_ros.ros.tf.mount import Mount, MountSettings
from feature_matching_ros.vehicles import boxes, detector, heat
from feature_matching_ros.vehicles.ground import Ground
from feature_matching_ros.vehicles.tracking import TrackingSettings, VehicleTracker

MIN_MOUNT_HEIGHT_M = 0.2  # a lower camera is more likely a base frame that is not on the ground


class VehicleDetector(PerceptionNode):
    """Finds and follows the vehicles in view."""

    SETTINGS = (
        CameraSettings,
        MountSettings,
        GroundSettings,
        detector.DetectorSettings,
        TrackingSettings,
    )

    def __init__(self) -> None:
        super().__init__("vehicle_detector")
        self.detector = detector.VehicleDetector(self.declare_settings(detector.DetectorSettings))
        self.tracker = VehicleTracker(self.declare_settings(TrackingSettings))
        self.ground_settings = self.declare_settings(GroundSettings)
        self.mount = Mount(self, required=False)
        self.objects, self.vehicles = self.advertise(OBJECTS), self.advertise(VEHICLES)
        self.heatmap = self.advertise(HEATMAP)
        self.camera = CameraInput(self, self.on_frame, needs_calibration=False)
        self.detector.warm_up()

    def on_frame(self, header: Header, frame: CameraFrame) -> None:
        mount = self.mount.of(header.frame_id, frame.optical_from_rectified)
        ground = self._ground(frame, mount)
        found = self.detector.detect(frame.image)
        if frame.mask is not None:
            u, v = boxes.centres(found.boxes).astype(int).T
            found = found.only(frame.mask[v, u] != 0)
        if ground and mount.is_known:
            found = found.only(ground.could_stand(found.boxes))
        objects = self.tracker.follow(frame.image, found, seconds(header), ground)
        if self.heatmap.wanted:
            self.heatmap.publish(header, self._heat(found, frame.image))
        self.objects.publish(in_frame(header, mount.frame), objects)
        self.vehicles.publish(header, objects)
        self.report("ok", vehicles=len(objects), has_positions=ground is not None)

    def reset(self) -> None:
        self.tracker.reset()

    def _ground(self, frame: CameraFrame, mount: CameraMount) -> Ground | None:
        height_m, mounted_m = self.ground_settings.camera_height, mount.base_from_camera[2, 3]
        if not height_m and mounted_m > MIN_MOUNT_HEIGHT_M:
            height_m = float(mounted_m)
        if frame.camera is None or not height_m:
            return None
        return Ground(frame.camera, height_m, mount.base_from_camera)

    def _heat(self, found: detector.Detections, image: np.ndarray) -> np.ndarray:
        """This frame's windows, over the heat that the tracks carry."""
        tracks, heats = self.tracker.heat()
        all_boxes, all_heats = np.vstack([found.windows, tracks]), np.append(found.warmths, heats)
        return heat.heatmap(all_boxes, all_heats, image.shape[1], image.shape[0])

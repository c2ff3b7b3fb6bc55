"""From `image`, and the depths in `keypoints`, to `objects`, `vehicles` and `heatmap`."""

import numpy as np
from std_msgs.msg import Header

from feature_matching_ros.geometry.frames import CameraMount
from feature_matching_ros.geometry.ground import GroundSettings
from feature_matching_ros.geometry.poses import inverse
from feature_matching_ros.ros.camera.input import CameraFrame, CameraInput, CameraSettings
from feature_matching_ros.ros.messages.odometry_topics import (
    KEYPOINTS,
    RECTIFIED_CAMERA,
    optical_from_rectified,
)
from feature_matching_ros.ros.messages.topics import in_frame, seconds
from feature_matching_ros.ros.node.backlog import Backlog
from feature_matching_ros.ros.node.base import PerceptionNode
from feature_matching_ros.ros.node.inputs import Input
from feature_matching_ros.ros.object_topics import HEATMAP, OBJECTS, VEHICLES, VehiclesInImage
from feature_matching_ros.ros.tf.mount import Mount, MountSettings
from feature_matching_ros.vehicles import boxes, detector, heat
from feature_matching_ros.vehicles.ground import Ground
from feature_matching_ros.vehicles.objects import boxes_of, set_boxes
from feature_matching_ros.vehicles.tracking import (
    TrackingSettings,
    UprightView,
    VehicleTracker,
    warm_up,
)

MIN_MOUNT_HEIGHT_M = 0.2  # a lower camera is more likely a base frame that is not on the ground


class VehicleDetector(PerceptionNode):
    """Detects and tracks the vehicles in view."""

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
        self.keypoints = Backlog(self, KEYPOINTS, when=lambda: self._may_have_depth)
        self._keypoints_camera = Input(
            self, [self.source_of(RECTIFIED_CAMERA)], depth=1, latched=True
        )
        self.inputs.append(self._keypoints_camera)
        self._optical_from_keypoints = np.eye(4)
        self._may_have_depth = True  # until keypoints show that there is only one camera
        self._view: tuple[CameraMount, tuple[int, ...], UprightView] | None = None
        self._windows = np.zeros((0, 4)), np.zeros(0)  # of the last detection, with their scores
        self.detector.warm_up()
        warm_up()

    def on_frame(self, header: Header, frame: CameraFrame) -> None:
        mount = self.mount.of(header.frame_id, frame.optical_from_rectified)
        view = self._upright_view(mount, frame.image)
        image = view.image(frame.image)
        is_due = self.tracker.needs_detections(seconds(header))
        found = self.detector.detect(image) if is_due else None
        keypoints = self._keypoints_with_depth(header, frame, view)  # they have come by now
        ground = self._ground(frame, view, has_depth=keypoints is not None)
        if found is not None:
            found = self._plausible(found, frame, view, ground if mount.is_known else None)
            self._windows = found.windows, found.window_scores
        objects = self.tracker.follow(image, found, seconds(header), ground, keypoints)
        set_boxes(objects, view.original_boxes(boxes_of(objects)))
        if self.heatmap.wanted:
            self.heatmap.publish(header, self._heat(view, frame.image))
        self.objects.publish(in_frame(header, mount.frame), objects)
        if self.vehicles.wanted:
            optical_from_base = frame.optical_from_rectified @ inverse(mount.base_from_camera)
            self.vehicles.publish(header, VehiclesInImage(objects, optical_from_base))
        self.report(
            "ok",
            vehicles=len(objects),
            has_positions=ground is not None,
            has_depth=keypoints is not None,
            pitch_error_deg=f"{np.degrees(self.tracker.horizon.elevation_rad):.1f}",
        )

    def reset(self) -> None:
        self.tracker.reset()
        self._may_have_depth = True

    def _plausible(
        self,
        found: detector.Detections,
        frame: CameraFrame,
        view: UprightView,
        ground: Ground | None,
    ) -> detector.Detections:
        """Without the boxes that the mask hides, or that float above the `ground`."""
        if frame.mask is not None:
            u, v = boxes.centres(view.original_boxes(found.boxes)).astype(int).T
            found = found.only(frame.mask[v, u] != 0)
        if ground:
            found = found.only(ground.could_stand(found.boxes, self.tracker.horizon))
        return found

    def _upright_view(self, mount: CameraMount, image: np.ndarray) -> UprightView:
        if not (self._view and self._view[0] is mount and self._view[1] == image.shape):
            view = UprightView(mount.base_from_camera, (image.shape[1], image.shape[0]))
            if self._view and self._view[2].quarter_turns != view.quarter_turns:
                self.tracker.reset()
            self._view = mount, image.shape, view
        return self._view[2]

    def _keypoints_with_depth(
        self, header: Header, frame: CameraFrame, view: UprightView
    ) -> np.ndarray | None:
        received = self.keypoints.at(header) if self._may_have_depth else None
        if received is None or received[0].frame_id != header.frame_id:
            return None
        keypoints = received[1]
        if len(keypoints) and np.isnan(keypoints["inverse_depth_sigma"]).all():
            self._may_have_depth = False
            return None
        for message in self._keypoints_camera.take():  # a pair may be rectified differently
            self._optical_from_keypoints = optical_from_rectified(
                RECTIFIED_CAMERA.decode(message)[1]
            )
        rotation = frame.optical_from_rectified.T @ self._optical_from_keypoints
        return view.keypoints(keypoints, rotation[:3, :3])

    def _ground(self, frame: CameraFrame, view: UprightView, has_depth: bool) -> Ground | None:
        height_m, mounted_m = self.ground_settings.camera_height, view.base_from_camera[2, 3]
        if not height_m and mounted_m > MIN_MOUNT_HEIGHT_M:
            height_m = float(mounted_m)
        if frame.camera is None or not (height_m or has_depth):
            return None
        return Ground(view.camera(frame.camera), height_m or None, view.base_from_camera)

    def _heat(self, view: UprightView, image: np.ndarray) -> np.ndarray:
        """The last detection's windows, over the heat that the tracks carry."""
        (windows, scores), (tracks, heats) = self._windows, self.tracker.heat()
        all_boxes = view.original_boxes(np.vstack([windows, tracks]))
        all_heats = np.append(scores, heats)
        return heat.heatmap(all_boxes, all_heats, image.shape[1], image.shape[0])

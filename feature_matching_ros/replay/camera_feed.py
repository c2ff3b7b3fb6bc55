"""Publishes a recording's frames as the sensors' drivers would."""

import functools

from rclpy.duration import Duration
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import CameraInfo, Image, RegionOfInterest
from std_msgs.msg import Header

from feature_matching_ros.geometry.calibration import Calibration
from feature_matching_ros.imaging.images import to_grey
from feature_matching_ros.recordings.recording import Frame, RawImage, Recording
from feature_matching_ros.replay.mounts import Mounts
from feature_matching_ros.ros.messages.debug_images import encode_image
from feature_matching_ros.ros.messages.imu_topics import IMU, IMU_CALIBRATION
from feature_matching_ros.ros.messages.odometry_topics import WHEEL_ODOMETRY
from feature_matching_ros.ros.messages.peer_topics import PEER_OBJECTS
from feature_matching_ros.ros.messages.pose_topics import CAMERA_MOUNT, Transform
from feature_matching_ros.ros.messages.topics import header_at
from feature_matching_ros.ros.sensors import sample_queue
from feature_matching_ros.support.errors import InputError

DEPTH = 10
LATCHED = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
ACKNOWLEDGE_WITHIN_S = 10


class ImageFeed:
    """`image` and `camera_info` under one prefix."""

    def __init__(self, node: Node, prefix: str, is_calibrated: bool) -> None:
        self._images = node.create_publisher(Image, f"{prefix}image", DEPTH)
        self._infos = None
        if is_calibrated:  # nodes wait for a calibration that has a publisher
            self._infos = node.create_publisher(CameraInfo, f"{prefix}camera_info", DEPTH)

    def publish(self, header: Header, image: RawImage, calibration: Calibration | None) -> None:
        if self._infos and calibration:
            info = camera_info(calibration)
            info.header = header
            self._infos.publish(info)
        self._images.publish(encode_image(header, *image))


class CameraFeed:
    """The nodes' inputs, under the names that they have without remapping."""

    def __init__(
        self, node: Node, recording: Recording, mounts: Mounts, with_clock: bool = False
    ) -> None:
        self._recording, self._mounts = recording, mounts
        is_calibrated = not recording.missing_calibration
        self._left = ImageFeed(node, "", is_calibrated)
        if recording.sensor == "stereo":
            self._right = ImageFeed(node, "right/", is_calibrated)
        if recording.sensor == "rgbd":
            self._depth = ImageFeed(node, "depth/", is_calibrated=False)
        self._clock = node.create_publisher(Clock, "/clock", DEPTH) if with_clock else None
        self._camera_mount, self._imu_calibration = (
            node.create_publisher(topic.message_type, topic.name, LATCHED)
            for topic in (CAMERA_MOUNT, IMU_CALIBRATION)
        )
        self._has_published_mounts = False
        sources = {PEER_OBJECTS.name, *recording.sources, *recording.other_topics}
        types = {topic.name: topic.message_type for topic in (IMU, WHEEL_ODOMETRY, PEER_OBJECTS)}
        self._others = {  # nodes wait for an IMU that has a publisher
            name: node.create_publisher(message_type, name, sample_queue.DEPTH)
            for name, message_type in types.items()
            if name in sources
        }
        for name, type_name in recording.other_topics.items():
            if type_name.rpartition("/")[2] != (wanted := types[name].__name__):
                raise InputError(f"{name} must be {wanted}, not {type_name}")

    def header(self, frame: Frame) -> Header:
        return header_at(frame.stamp_ns, self._recording.frame_id)

    def publish(self, frame: Frame) -> None:
        """Takes the frames of `with_motion_messages`. One that could not be read has no image."""
        header = self.header(frame)
        if self._clock:
            self._clock.publish(Clock(clock=header.stamp))
        if self._mounts.follow(frame) or not self._has_published_mounts:
            self._publish_mounts(header)
        # More would overflow the nodes' queues, by an amount that depends on timing.
        for message in frame.messages[-sample_queue.DEPTH :]:
            self._others[message.topic].publish(message.data)
        if frame.peer_objects is not None:
            peers = PEER_OBJECTS.encode(header_at(frame.stamp_ns, "peer"), frame.peer_objects)
            self._others[PEER_OBJECTS.name].publish(peers)
        if frame.right:
            self._right.publish(header, _grey(frame.right), frame.right_calibration)
        if frame.depth:
            self._depth.publish(header, frame.depth, None)
        if frame.image:
            self._left.publish(header, _grey(frame.image), frame.calibration)

    def _publish_mounts(self, header: Header) -> None:
        if (camera := self._mounts.camera).is_known:
            transform = Transform(camera.frame, header.frame_id, camera.base_from_camera)
            self._camera_mount.publish(CAMERA_MOUNT.encode(header, transform))
        if self._mounts.imu:
            self._imu_calibration.publish(IMU_CALIBRATION.encode(header, self._mounts.imu))
        if not self._has_published_mounts:  # on a new connection, they may arrive after the images
            for publisher in (self._camera_mount, self._imu_calibration):
                publisher.wait_for_all_acked(Duration(seconds=ACKNOWLEDGE_WITHIN_S))
        self._has_published_mounts = True


def _grey(image: RawImage) -> RawImage:
    """Converted once for all the nodes, which also leaves a third as much to send."""
    return RawImage(to_grey(image.pixels), "mono8") if image.encoding == "bgr8" else image


@functools.lru_cache(maxsize=2)
def camera_info(calibration: Calibration) -> CameraInfo:
    x, y, width, height = map(int, calibration.roi)
    return CameraInfo(
        width=calibration.width,
        height=calibration.height,
        distortion_model=calibration.distortion_model,
        d=calibration.d,
        k=calibration.k,
        r=calibration.r,
        p=calibration.p,
        binning_x=int(calibration.binning[0]),
        binning_y=int(calibration.binning[1]),
        roi=RegionOfInterest(x_offset=x, y_offset=y, width=width, height=height),
    )

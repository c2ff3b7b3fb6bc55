"""Publishes a recording's frames as a camera's driver would."""

import functools

from nav_msgs.msg import Odometry
from rclpy.node import Node
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import CameraInfo, Image, RegionOfInterest
from std_msgs.msg import Header

from feature_matching_ros.geometry.calibration import Calibration
from feature_matching_ros.imaging.images import to_grey
from feature_matching_ros.recordings.recording import Frame, RawImage, Recording
from feature_matching_ros.ros.messages.debug_images import encode_image
from feature_matching_ros.ros.messages.peer_topics import PEER_OBJECTS
from feature_matching_ros.ros.messages.topics import header_at
from feature_matching_ros.support.errors import InputError

DEPTH = 10
SIDE_DEPTH = 100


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

    def __init__(self, node: Node, recording: Recording, with_clock: bool = False) -> None:
        self._frame_id = recording.frame_id
        is_calibrated = not recording.missing_calibration
        self._left = ImageFeed(node, "", is_calibrated)
        if recording.sensor == "stereo":
            self._right = ImageFeed(node, "right/", is_calibrated)
        if recording.sensor == "rgbd":
            self._depth = ImageFeed(node, "depth/", is_calibrated=False)
        self._clock = node.create_publisher(Clock, "/clock", DEPTH) if with_clock else None
        types = {"wheel_odometry": Odometry, PEER_OBJECTS.name: PEER_OBJECTS.message_type}
        self._others = {n: node.create_publisher(kind, n, SIDE_DEPTH) for n, kind in types.items()}
        for name, type_name in recording.other_topics.items():
            if type_name.rpartition("/")[2] != types[name].__name__:
                raise InputError(f"{name} must be {types[name].__name__}, not {type_name}")

    def header(self, frame: Frame) -> Header:
        return header_at(frame.stamp_ns, self._frame_id)

    def publish(self, frame: Frame) -> None:
        """A frame that could not be read has no image to send."""
        header = self.header(frame)
        if self._clock:
            self._clock.publish(Clock(clock=header.stamp))
        for message in frame.messages:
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

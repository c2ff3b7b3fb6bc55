"""The message types that are read from bags."""

import functools
from types import SimpleNamespace
from typing import Any

from rosbags.typesys import Stores, get_types_from_msg, get_typestore
from rosbags.typesys.store import Typestore

_FOXGLOVE_VIDEO = "foxglove_msgs/msg/CompressedVideo"
_FFMPEG_PACKET = "ffmpeg_image_transport_msgs/msg/FFMPEGPacket"
IMAGE_TYPES = (
    "sensor_msgs/msg/Image",
    "sensor_msgs/msg/CompressedImage",
    _FOXGLOVE_VIDEO,
    _FFMPEG_PACKET,
)


@functools.cache
def typestore(*, is_ros1: bool) -> Typestore:
    """The camera's types are the same in every distribution."""
    types = get_typestore(Stores.ROS1_NOETIC if is_ros1 else Stores.ROS2_JAZZY)
    time = "time" if is_ros1 else "builtin_interfaces/Time"
    fields = {
        _FOXGLOVE_VIDEO: f"{time} timestamp, string frame_id, uint8[] data, string format",
        _FFMPEG_PACKET: "std_msgs/Header header, int32 width, int32 height, string encoding, "
        "uint64 pts, uint8 flags, bool is_bigendian, uint8[] data",
    }
    if is_ros1:
        names = "tf2_msgs/msg/TFMessage", "tf/msg/tfMessage"
        fields |= dict.fromkeys(names, "geometry_msgs/TransformStamped[] transforms")
    for name, text in fields.items():
        types.register(get_types_from_msg(text.replace(", ", "\n"), name))
    return types


def as_compressed_image(type_name: str, message: Any) -> Any:
    """A video packet with the fields of a `CompressedImage`. Other messages as they are."""
    if type_name == _FOXGLOVE_VIDEO:
        header = SimpleNamespace(stamp=message.timestamp, frame_id=message.frame_id)
        return SimpleNamespace(header=header, format=message.format, data=message.data)
    if type_name == _FFMPEG_PACKET:
        return SimpleNamespace(header=message.header, format=message.encoding, data=message.data)
    return message

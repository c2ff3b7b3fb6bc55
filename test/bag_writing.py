"""Small bags, written by `rosbags` as a recorder would."""

import numpy as np
from rosbags import rosbag1, rosbag2

from feature_matching_ros.geometry.poses import quaternion
from feature_matching_ros.recordings.bag_files import typestore

START_NS = 1_700_000_000 * 10**9
PERIOD_NS = 10**8


class BagWriter:
    """`storage` is mcap, sqlite3 or ros1; `compression` is one of rosbag2's modes."""

    def __init__(self, path, storage="mcap", compression=None):
        self._is_ros1, self._connections = storage == "ros1", {}
        self._types = typestore(is_ros1=self._is_ros1)
        if self._is_ros1:
            self._writer = rosbag1.Writer(path)
            return
        plugin = rosbag2.StoragePlugin[storage.upper()]
        self._writer = rosbag2.Writer(path, version=8, storage_plugin=plugin)
        if compression:
            mode = rosbag2.CompressionMode[compression.upper()]
            self._writer.set_compression(mode, rosbag2.CompressionFormat.ZSTD)

    def __enter__(self):
        self._writer.open()
        return self

    def __exit__(self, *_):
        self._writer.close()

    def image(self, topic, stamp_ns, fields, frame_id="camera_optical"):
        """`fields` are those of an `Image` or of a `CompressedImage`."""
        kind = "CompressedImage" if hasattr(fields, "format") else "Image"
        values = vars(fields) | {"data": np.frombuffer(fields.data, np.uint8)}
        header = self._header(stamp_ns, frame_id)
        self._write(topic, stamp_ns, self._make(f"sensor_msgs/{kind}", header=header, **values))

    def info(self, topic, stamp_ns, calibration):
        matrices = {
            name.upper() if self._is_ros1 else name: np.array(getattr(calibration, name), float)
            for name in "dkrp"
        }
        info = self._make(
            "sensor_msgs/CameraInfo",
            header=self._header(stamp_ns, "camera_optical"),
            height=calibration.height,
            width=calibration.width,
            distortion_model=calibration.distortion_model,
            binning_x=0,
            binning_y=0,
            roi=self._make("sensor_msgs/RegionOfInterest", 0, 0, 0, 0, False),
            **matrices,
        )
        self._write(topic, stamp_ns, info)

    def transform(self, parent, child, pose):
        move = self._make("geometry_msgs/Vector3", *pose[:3, 3])
        turn = self._make("geometry_msgs/Quaternion", *quaternion(pose))
        transform = self._make("geometry_msgs/Transform", move, turn)
        header = self._header(START_NS, parent)
        stamped = self._make("geometry_msgs/TransformStamped", header, child, transform)
        self._write("/tf_static", START_NS, self._make("tf2_msgs/TFMessage", [stamped]))

    def wheel_speed(self, topic, stamp_ns, speed_mps):
        def make(name, *fields):
            return self._make(f"geometry_msgs/{name}", *fields)

        pose = make("Pose", make("Point", 0, 0, 0), make("Quaternion", 0, 0, 0, 1))
        twist = make("Twist", make("Vector3", speed_mps, 0, 0), make("Vector3", 0, 0, 0))
        odometry = self._make(
            "nav_msgs/Odometry",
            self._header(stamp_ns, "odom"),
            "base_link",
            make("PoseWithCovariance", pose, np.zeros(36)),
            make("TwistWithCovariance", twist, np.zeros(36)),
        )
        self._write(topic, stamp_ns, odometry)

    def _make(self, kind, *fields, **named):
        return self._types.types[kind.replace("/", "/msg/")](*fields, **named)

    def _header(self, stamp_ns, frame_id):
        stamp = self._make("builtin_interfaces/Time", *divmod(stamp_ns, 10**9))
        return self._make("std_msgs/Header", *[0] * self._is_ros1, stamp, frame_id)

    def _write(self, topic, stamp_ns, message):
        kind = message.__msgtype__
        if topic not in self._connections:
            self._connections[topic] = self._writer.add_connection(
                topic, kind, typestore=self._types
            )
        serialise = self._types.serialize_ros1 if self._is_ros1 else self._types.serialize_cdr
        self._writer.write(self._connections[topic], stamp_ns, serialise(message, kind))

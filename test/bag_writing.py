"""Small bags, written by `rosbags` as a recorder would."""

import numpy as np
from rosbags import rosbag1, rosbag2

from feature_matching_ros.geometry.poses import quaternion
from feature_matching_ros.recordings.bags import typestore

START_NS = 1_700_000_000 * 10**9
PERIOD_NS = 10**8


class BagWriter:
    """`storage` is mcap, sqlite3 or ros1; `compression` is one of rosbag2's modes."""

    def __init__(self, path, storage="mcap", compression=None):
        self._is_ros1, self._connections = storage == "ros1", {}
        self._types = typestore(is_ros1=self._is_ros1)
        if self._is_ros1:
            self._writer = rosbag1.Writer(path)
            if compression:
                self._writer.set_compression(rosbag1.Writer.CompressionFormat[compression.upper()])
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

    def transform(self, parent, child, pose, stamp_ns=None):
        """On `/tf` if it has a stamp, and on `/tf_static` otherwise."""
        transform = self._geometry("Transform", *self._parts(pose, "Vector3"))
        header = self._header(stamp_ns or START_NS, parent)
        stamped = self._geometry("TransformStamped", header, child, transform)
        message = self._make("tf2_msgs/TFMessage", [stamped])
        self._write("/tf" if stamp_ns else "/tf_static", stamp_ns or START_NS, message)

    def wheel_speed(self, topic, stamp_ns, speed_mps):
        self.odometry(topic, stamp_ns, np.eye(4), (speed_mps, 0, 0, 0, 0, 0))

    def odometry(self, topic, stamp_ns, pose, twist=(0,) * 6, frames=("odom", "base_link")):
        make, vectors = self._geometry, np.reshape(twist, (2, 3))
        odometry = self._make(
            "nav_msgs/Odometry",
            self._header(stamp_ns, frames[0]),
            frames[1],
            make("PoseWithCovariance", make("Pose", *self._parts(pose, "Point")), np.zeros(36)),
            make("TwistWithCovariance", make("Twist", *map(self._vector, vectors)), np.zeros(36)),
        )
        self._write(topic, stamp_ns, odometry)

    def pose(self, topic, stamp_ns, pose):
        place = self._geometry("Pose", *self._parts(pose, "Point"))
        header = self._header(stamp_ns, "world")
        self._write(topic, stamp_ns, self._geometry("PoseStamped", header, place))

    def imu(self, topic, stamp_ns, angular_velocity, linear_acceleration, frame_id="imu_link"):
        """None is a quantity that the sensor lacks."""
        fields = [self._geometry("Quaternion", 0, 0, 0, 1), -np.eye(9)[0]]
        for vector in (angular_velocity, linear_acceleration):
            covariance = -np.eye(9)[0] if vector is None else np.zeros(9)
            fields += [self._vector((0, 0, 0) if vector is None else vector), covariance]
        header = self._header(stamp_ns, frame_id)
        self._write(topic, stamp_ns, self._make("sensor_msgs/Imu", header, *fields))

    def foxglove_video(self, topic, stamp_ns, packet):
        stamp, data = self._header(stamp_ns, "").stamp, np.frombuffer(packet, np.uint8)
        message = self._make("foxglove_msgs/CompressedVideo", stamp, "camera_optical", data, "h264")
        self._write(topic, stamp_ns, message)

    def _parts(self, pose, position_kind):
        position = self._geometry(position_kind, *pose[:3, 3])
        return position, self._geometry("Quaternion", *quaternion(pose))

    def _vector(self, values):
        return self._geometry("Vector3", *values)

    def _geometry(self, name, *fields):
        return self._make(f"geometry_msgs/{name}", *fields)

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

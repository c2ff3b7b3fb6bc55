"""The odometry nodes in a bend, with a simulated IMU and wheels."""

import numpy as np
from odometry_rig import START, Rig, assert_near, street, true_motion
from rclpy.qos import QoSProfile
from ros_harness import header

from feature_matching_ros.geometry import poses
from feature_matching_ros.ros.messages.imu_topics import IMU, ImuSample
from feature_matching_ros.ros.messages.pose_topics import OdometrySample
from feature_matching_ros.simulation import SimulatedImu

MOUNT = (1.0, 0.2, 1.65, 0.0, 0.0, 0.0)
IMU_MOUNT = (0.4, -0.1, 0.5, np.pi, 0.0, np.pi / 2)
MOUNTS = {"camera_mount": MOUNT, "imu_mount": IMU_MOUNT}
FRAMES = 30
DEEP_QUEUE = QoSProfile(depth=1000)


def bend(**options):
    return street(FRAMES, MOUNT, **{"start_m": 42, "speed_mps": 4} | options)


def imu_samples(drive, **options):
    """Stamps from the first frame, angular velocities and accelerations. For `SimulatedImu`."""
    imu = SimulatedImu(**{"mount": IMU_MOUNT} | options)
    return imu.samples(drive.world_from_base, -0.2, FRAMES / 10 + 0.2)


class ImuRig(Rig):
    """Sends the IMU's samples in one burst before each frame. `sent` has their stamps."""

    def __init__(self, parameters=MOUNTS, qos=DEEP_QUEUE, drive=None, **camera_options):
        super().__init__(parameters, drive=drive or bend(), **camera_options)
        self._qos = qos
        self.use_samples(*imu_samples(self.drive))

    def __enter__(self):
        super().__enter__()
        self.imu = self.node.create_publisher(IMU.message_type, IMU.name, self._qos)
        return self

    def connect(self):
        def follows_the_qos():
            found = self.node.get_subscriptions_info_by_topic(self.imu.topic_name)
            return all(each.qos_profile.reliability == self._qos.reliability for each in found)

        super().connect()
        self.wait(follows_the_qos, "the nodes to take the IMU's QoS")
        super().connect()

    def use_samples(self, stamps, rates, accelerations=None):
        """From the start of the drive."""
        accelerations = [None] * len(stamps) if accelerations is None else accelerations.tolist()
        self._unsent, self.sent = list(zip(stamps, rates.tolist(), accelerations, strict=True)), []

    def send_imu(self, until_s, is_lost=False):
        while self._unsent and self._unsent[0][0] <= until_s + 1e-6:
            stamp, *vectors = self._unsent.pop(0)
            if not is_lost:
                self.sent.append(START + stamp)
                self.imu.publish(IMU.encode(header(START + stamp, "imu_link"), ImuSample(*vectors)))
        self.flush()

    def step(self, index, stamp=None, with_imu=True, lead_s=0.0, **options):
        self.send_imu(self.frames[index].stamp + lead_s, is_lost=not with_imu)
        return super().step(index, stamp, **options)


def publish_wheels(rig, output, has_twist=True, excess=lambda seconds: 0):
    """The whole drive's. `excess` gives what the wheels' twist has beyond the true one."""
    for stamp in np.arange(-0.1, FRAMES / 10, 0.04):
        before, pose, after = (rig.drive.world_from_base(stamp + at) for at in (-0.01, 0, 0.01))
        twist = has_twist * poses.log(poses.inverse(before) @ after) / 0.02 + excess(stamp)
        message = OdometrySample("base_link", pose, np.eye(6), twist, np.eye(6))
        output.publish(header(START + stamp, "odom"), message)
    rig.flush()


def assert_follows(rig, odometry, **tolerances):
    """From the first frame to the last one that has an odometry."""
    motion = poses.inverse(odometry[0].pose) @ odometry[-1].pose
    assert_near(motion, true_motion(rig.frames[0], rig.frames[len(odometry) - 1]), **tolerances)


def position_error(rig, odometry):
    """Of the last pose, in metres and in its own sigmas along the error."""
    truth = odometry[0].pose @ true_motion(rig.frames[0], rig.frames[len(odometry) - 1])
    error, covariance = (odometry[-1].pose - truth)[:3, 3], odometry[-1].covariance[:3, :3]
    return np.linalg.norm(error), error @ error / np.sqrt(error @ covariance @ error)

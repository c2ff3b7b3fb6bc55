"""An IMU and wheels, through the real nodes."""



import numpy as np
import pytest
import yaml
from odometry_rig import START, Rig, assert_near, is_unknown, street, true_motion
from scipy.spatial.transform import Rotation
from ros_harness import BEST_EFFORT, OPTICAL_FRAME, header

from feature_matching_ros.geometry import poses
from feature_matching_ros.ros.messages.imu_topics import IMU, ImuSample
from feature_matching_ros.ros.messages.odometry_topics import IMU_RATE_ODOMETRY, WHEEL_ODOMETRY
from feature_matching_ros.ros.messages.pose_topics import TF, TF_STATIC, OdometrySample, Transform
from feature_matching_ros.ros.messages.topics import seconds

MOUNT = (1.0, 0.2, 1.65, 0.0, 0.0, 0.0)
IMU_MOUNT = (0.4, -0.1, 0.5, np.pi, 0.0, np.pi / 2)
BASE_FROM_IMU = poses.pose_from(poses.rotation_from_rpy(*IMU_MOUNT[3:]), IMU_MOUNT[:3])
MOUNTS = {"camera_mount": MOUNT, "imu_mount": IMU_MOUNT}
FRAMES = 30
PER_FRAME = 20  # samples


def bend(**options):
    return street(FRAMES, MOUNT, **{"start_m": 42, "speed_mps": 4} | options)


class ImuRig(Rig):
    """Sends each frame's samples in one burst before it. `imu_stamps` are those that were sent."""

    def __init__(self, parameters=MOUNTS, qos=1000, offset_s=0.0, gyro_alone=False, **options):
        super().__init__(parameters, **{"drive": bend()} | options)
        self._qos, self._offset_s, self._gyro_alone, self.imu_stamps = qos, offset_s, gyro_alone, []
        self._samples = imu_samples(self.drive)

    def __enter__(self):
        super().__enter__()
        self.imu = self.node.create_publisher(IMU.message_type, IMU.name, self._qos)
        return self

    def send_imu(self, index):
        """The samples since the frame before."""
        for stamp, rate, acceleration in self._samples[PER_FRAME * index :][:PER_FRAME]:
            sample = ImuSample(rate, None if self._gyro_alone else acceleration)
            self.imu_stamps.append(START + stamp + self._offset_s)
            self.imu.publish(IMU.encode(header(self.imu_stamps[-1], "imu_link"), sample))

    def step(self, index, stamp=None, with_imu=True, dark=False):
        if with_imu:
            self.send_imu(index)
        return self.step_in_the_dark(index) if dark else super().step(index, stamp)

    def values(self, index):
        return self.status("pose_estimator", START + self.frames[index].stamp).values


def imu_samples(drive):
    step_s, samples = 0.005, []
    for stamp in step_s * np.arange(1 - PER_FRAME, PER_FRAME * (FRAMES + 2)):
        before, now, after = (
            drive.world_from_base(stamp + each) @ BASE_FROM_IMU for each in (-step_s, 0, step_s)
        )
        rate = poses.rotation_vector(poses.inverse(before) @ after) / (2 * step_s)
        acceleration = (before - 2 * now + after)[:3, 3] / step_s**2 + (0, 0, 9.81)
        samples.append((stamp, tuple(rate), tuple(acceleration @ now[:3, :3])))
    return samples


def assert_follows(rig, odometry, last=-1, **tolerances):
    """From the first frame to the last."""
    motion = poses.inverse(odometry[0].pose) @ odometry[-1].pose
    assert_near(motion, true_motion(rig.frames[0], rig.frames[last]), **tolerances)


def test_a_best_effort_imu_in_bursts_bridges_a_blackout(both_ways):
    best_effort = type(BEST_EFFORT)(depth=1000, reliability=BEST_EFFORT.reliability)
    with ImuRig(qos=best_effort) as rig:
        transforms = rig.record(TF) if TF.message_type else None
        rig.connect()
        rig.wait_for_qos(rig.imu)
        odometry = [rig.step(index) for index in range(20)]
        odometry += [rig.step(index, dark=True) for index in range(20, 25)]
        assert rig.values(24)["state"] == "dead_reckoning"
        assert_follows(rig, odometry, 24)
        if transforms is not None:
            (transform,) = rig.at(transforms, START + 2.4)
            np.testing.assert_allclose(transform.parent_from_child, odometry[-1].pose, atol=1e-9)
        odometry += [rig.step(index) for index in range(25, FRAMES)]
        values = rig.values(FRAMES - 1)
    assert values["state"] == "tracking" and "warnings" not in values
    assert int(values["imu_samples"]) in range(len(rig.imu_stamps) - 2, len(rig.imu_stamps) + 1)
    assert_follows(rig, odometry)
    sigmas_m = [np.sqrt(each.covariance[:3, :3].trace()) for each in odometry[19:25]]
    assert (np.diff(sigmas_m) > 0).all() and sigmas_m[-1] < 1


def test_an_imu_that_lags_the_images_loses_no_sample():
    with ImuRig() as rig:
        rig.connect()
        odometry = []
        for index in range(FRAMES):
            stamp = rig.send(index)
            rig.status("feature_matcher", stamp)
            rig.send_imu(index)
            odometry.append(rig.at(rig.odometry, stamp))
        rig.flush()
        stamp = rig.send(FRAMES - 1, START + FRAMES / 10)
        assert int(rig.status("pose_estimator", stamp).values["imu_samples"]) == len(rig.imu_stamps)
    assert_follows(rig, odometry)


def test_an_imu_that_starts_late_and_stops_is_taken_up_with_no_jump():
    with ImuRig() as rig:
        rig.connect()
        odometry = [rig.step(index, with_imu=4 <= index < 10) for index in range(22)]
        assert "older than the image" in rig.values(21)["warnings"]
        assert float(rig.values(21)["imu_wait_ms"]) == 0
        odometry += [rig.step(index) for index in range(22, FRAMES)]
        assert "warnings" not in rig.values(FRAMES - 1)
    np.testing.assert_allclose(odometry[0].pose, np.eye(4), atol=1e-9)
    for index in range(1, FRAMES):
        step = poses.inverse(odometry[index - 1].pose) @ odometry[index].pose
        assert_near(step, true_motion(*rig.frames[index - 1 : index + 1]), radians=0.003)


def test_the_time_offset_is_shown_on_diagnostics():
    with ImuRig(offset_s=-0.03, drive=bend(sway_rad=0.03, speed_mps=6)) as rig:
        rig.connect()
        rig.send_imu(0)
        for index in range(FRAMES):
            rig.send_imu(index + 1)
            rig.step(index, with_imu=False)
        reports = rig.readiness.reports
        rig.wait(lambda: reports["/pose_estimator"].values["frames"] == str(FRAMES))
    assert float(reports["/pose_estimator"].values["imu_time_offset_ms"]) == pytest.approx(-30, abs=8)


def test_gravity_levels_the_odometry_and_a_controller_gets_a_pose_for_each_sample():
    tilt = poses.pose_from(poses.rotation_from_rpy(0.1, -0.2, 0), 0)  # of base_frame
    mounts = {"camera_mount": MOUNT, "imu_mount": IMU_MOUNT}
    for name, numbers in mounts.items():
        pose = tilt.T @ poses.pose_from(poses.rotation_from_rpy(*numbers[3:]), numbers[:3])
        mounts[name] = [*pose[:3, 3], *Rotation.from_matrix(pose[:3, :3]).as_euler("xyz")]
    with ImuRig(mounts, drive=bend(start_m=0, sway_rad=0)) as rig:
        rig.connect()
        odometry = [rig.step(index) for index in range(10)]
        assert "imu_rate" not in rig.values(9)["published"]
        fast = rig.record(IMU_RATE_ODOMETRY)
        rig.connect()
        rig.send_imu(10)  # with no frame after it
        rig.wait(lambda: len(fast) >= PER_FRAME, "a pose for each sample")
    np.testing.assert_allclose(odometry[0].pose, tilt, atol=0.01)
    assert [seconds(stamped) for stamped, _ in fast] == pytest.approx(rig.imu_stamps[-PER_FRAME:], abs=1e-3)
    for stamped, each in fast:
        assert (stamped.frame_id, each.child_frame) == ("odom", "base_link")
        assert each.pose[:3, 3] == pytest.approx((4 * (seconds(stamped) - START), 0, 0), abs=0.05)
        assert tilt[:3, :3] @ each.twist[:3] == pytest.approx((4, 0, 0), abs=0.15)
        assert np.linalg.eigvalsh(each.covariance).min() > 0 and not is_unknown(each.twist_covariance)


@pytest.mark.parametrize("source", ["tf", "file"])
def test_the_mount_of_a_gyro_comes_from_tf_or_a_calibration_file(source, tmp_path):
    if source == "tf" and TF.message_type is None:
        pytest.skip("tf2_msgs is not installed")
    drive = bend()[0]
    camera_from_imu, camera = poses.inverse(drive.base_from_camera) @ BASE_FROM_IMU, drive.camera
    kalibr = {
        "camera_model": "pinhole",
        "intrinsics": camera.matrix[[0, 1, 0, 1], [0, 1, 2, 2]].tolist(),
        "distortion_model": "radtan",
        "distortion_coeffs": [0.0] * 4,
        "resolution": list(drive.size),
        "T_cam_imu": camera_from_imu.tolist(),
    }
    (tmp_path / "camchain.yaml").write_text(yaml.safe_dump({"cam0": kalibr}))
    parameters = {"camera_mount": MOUNT}
    for node in ("feature_matcher", "pose_estimator") if source == "file" else ():
        parameters[f"{node}:calibration"] = str(tmp_path / "camchain.yaml")
    with ImuRig(parameters, gyro_alone=True) as rig:
        if source == "tf":
            link = Transform(OPTICAL_FRAME, "imu_link", camera_from_imu)
            rig.advertise(TF_STATIC).publish(header(0), [link])
        rig.connect()
        odometry = [rig.step(index) for index in range(20)]
        values, reports = rig.values(19), rig.readiness.reports
        rig.wait(lambda: reports["/pose_estimator"].values["frames"] == "20")
    assert "warnings" not in values and int(values["imu_samples"]) > 19 * PER_FRAME
    assert float(reports["/pose_estimator"].values["imu_rotation_deg"]) < 1
    assert_follows(rig, odometry, 19)


def test_an_imu_without_a_mount_is_named_and_is_as_good_as_one_that_is_turned_off():
    poses_found, warnings = [], []
    for parameters in ({"camera_mount": MOUNT}, MOUNTS | {"use_imu": False}):
        with ImuRig(parameters) as rig:
            rig.connect()
            poses_found.append([rig.step(index).pose for index in range(6)])
            warnings.append(rig.values(5).get("warnings", ""))
    np.testing.assert_allclose(*poses_found, atol=1e-9)
    assert f"no transform from imu_link to {OPTICAL_FRAME}" in warnings[0] and not warnings[1]


def test_bad_samples_are_skipped_and_named():
    with ImuRig() as rig:
        rig.connect()
        odometry = [rig.step(index) for index in range(5)]
        bad = ImuSample((np.nan, 0, 0), (0, 0, 1e9))
        rig.imu.publish(IMU.encode(header(START + 0.401, "imu_link"), bad))
        rig.imu.publish(b"\0\1\0\0" + bytes(20))
        odometry.append(rig.step(5))
        assert "IMU" in rig.values(5)["warnings"] and rig.values(5)["state"] == "tracking"
        assert rig.wait(lambda: "imu: the message is cut short" in rig.log())
        odometry += [rig.step(index) for index in range(6, 10)]
    assert_follows(rig, odometry, 9)


def publish_wheels(rig, output, has_twist):
    for stamp in np.arange(-0.1, FRAMES / 10, 0.04):
        before, pose, after = (rig.drive.world_from_base(stamp + each) for each in (-1e-3, 0, 1e-3))
        twist = has_twist * poses.log(poses.inverse(before) @ after) / 2e-3
        message = OdometrySample("base_link", pose, np.eye(6), twist, np.eye(6))
        output.publish(header(START + stamp, "odom"), message)
    rig.flush()


@pytest.mark.parametrize("has_twist", [True, False])
def test_the_wheels_carry_a_reversing_vehicle_through_a_blackout_in_a_bend(has_twist):
    with Rig({"camera_mount": MOUNT}, drive=bend(start_m=56, speed_mps=-4, sway_rad=0)) as rig:
        wheels = rig.advertise(WHEEL_ODOMETRY)
        rig.connect()
        publish_wheels(rig, wheels, has_twist)
        odometry = [rig.step(index) for index in range(10)]
        odometry += [rig.step_in_the_dark(index) for index in range(10, 25)]
        assert rig.status("pose_estimator", START + 2.4).values["state"] == "dead_reckoning"
        odometry += [rig.step(index) for index in range(25, FRAMES)]
    assert_follows(rig, odometry, share=0.03, radians=0.03)


def test_wheels_are_named_if_the_cameras_mount_is_unknown():
    with Rig(drive=bend()) as rig:
        wheels = rig.advertise(WHEEL_ODOMETRY)
        rig.connect()
        publish_wheels(rig, wheels, has_twist=True)
        warnings = rig.status("pose_estimator", rig.send(0)).values["warnings"]
    assert "wheel_odometry is not used, as the camera's mount is unknown" in warnings

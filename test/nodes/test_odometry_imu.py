"""An IMU's timing, mount and outputs, through the real nodes."""

import numpy as np
import pytest
import yaml
from motion_rig import FRAMES, IMU_MOUNT, MOUNT, MOUNTS, ImuRig, assert_follows, bend, imu_samples
from odometry_rig import START, is_unknown
from rclpy.qos import QoSProfile, ReliabilityPolicy
from ros_harness import OPTICAL_FRAME, header
from scipy.spatial.transform import Rotation

from feature_matching_ros.geometry import poses
from feature_matching_ros.ros.messages.odometry_topics import IMU_RATE_ODOMETRY
from feature_matching_ros.ros.messages.pose_topics import TF, TF_STATIC, Transform
from feature_matching_ros.ros.messages.topics import seconds
from feature_matching_ros.simulation import SimulatedImu


def test_a_best_effort_imu_in_bursts_bridges_a_blackout(both_ways):
    with ImuRig(qos=QoSProfile(depth=1000, reliability=ReliabilityPolicy.BEST_EFFORT)) as rig:
        transforms = rig.record(TF) if TF.message_type else None
        rig.connect()
        odometry = [rig.step(index, dark=index >= 20) for index in range(25)]
        assert rig.values(24)["state"] == "dead_reckoning"
        assert_follows(rig, odometry)
        if transforms is not None:
            (transform,) = rig.at(transforms, START + 2.4)
            np.testing.assert_allclose(transform.parent_from_child, odometry[-1].pose, atol=1e-9)
        odometry += [rig.step(index) for index in range(25, FRAMES)]
        values = rig.values(FRAMES - 1)
    assert values["state"] == "tracking" and "warnings" not in values
    assert int(values["imu_samples"]) == pytest.approx(len(rig.sent), abs=2)
    assert_follows(rig, odometry)
    sigmas_m = [np.sqrt(each.covariance[:3, :3].trace()) for each in odometry[19:25]]
    assert (np.diff(sigmas_m) > 0).all() and sigmas_m[-1] < 1


def test_an_imu_that_lags_the_images_loses_no_sample():
    with ImuRig() as rig:
        rig.connect()
        odometry = []
        for frame in rig.frames:
            stamp = rig.send(frame.index)
            rig.status("feature_matcher", stamp)
            rig.send_imu(frame.stamp)
            odometry.append(rig.at(rig.odometry, stamp))
        stamp = rig.send(FRAMES - 1, START + FRAMES / 10)
        assert int(rig.status("pose_estimator", stamp).values["imu_samples"]) == len(rig.sent)
    assert_follows(rig, odometry)


def test_gravity_levels_the_odometry_and_a_controller_gets_a_pose_for_each_sample():
    tilt = poses.pose_from(poses.rotation_from_rpy(0.1, -0.2, 0), 0)  # of base_frame
    mounts = {}
    for name, numbers in MOUNTS.items():
        pose = tilt.T @ poses.pose_from(poses.rotation_from_rpy(*numbers[3:]), numbers[:3])
        mounts[name] = [*pose[:3, 3], *Rotation.from_matrix(pose[:3, :3]).as_euler("xyz")]
    with ImuRig(mounts, drive=bend(start_m=5, sway_rad=0)) as rig:
        rig.use_samples(*imu_samples(rig.drive, accelerometer_bias=(0, 0, 0)))
        rig.connect()
        odometry = [rig.step(index) for index in range(10)]
        assert "imu_rate" not in rig.values(9)["published"]
        fast = rig.record(IMU_RATE_ODOMETRY)
        rig.connect()
        rig.send_imu(1.0)  # with no frame after it
        rig.wait(lambda: fast and seconds(fast[-1][0]) > START + 0.999, "a pose for each sample")
    np.testing.assert_allclose(odometry[0].pose, tilt, atol=0.01)
    assert [seconds(stamped) for stamped, _ in fast[-20:]] == pytest.approx(rig.sent[-20:])
    for stamped, each in fast:
        assert (stamped.frame_id, each.child_frame) == ("odom", "base_link")
        assert each.pose[:3, 3] == pytest.approx((4 * (seconds(stamped) - START), 0, 0), abs=0.06)
        assert tilt[:3, :3] @ each.twist[:3] == pytest.approx((4, 0, 0), abs=0.15)
        assert np.linalg.eigvalsh(each.covariance).min() > 0
        assert not is_unknown(each.twist_covariance)


@pytest.mark.parametrize("source", ["tf", "file"])
def test_the_mount_of_a_gyro_comes_from_tf_or_a_calibration_file(source, tmp_path):
    if source == "tf" and TF.message_type is None:
        pytest.skip("tf2_msgs is not installed")
    drive = bend()[0]
    calibration = SimulatedImu(mount=IMU_MOUNT).calibration(drive.base_from_camera)
    kalibr = {
        "camera_model": "pinhole",
        "intrinsics": drive.camera.matrix[[0, 1, 0, 1], [0, 1, 2, 2]].tolist(),
        "distortion_model": "radtan",
        "distortion_coeffs": [0.0] * 4,
        "resolution": list(drive.size),
        "T_cam_imu": calibration.camera_from_imu.tolist(),
    }
    (tmp_path / "camchain.yaml").write_text(yaml.safe_dump({"cam0": kalibr}))
    parameters = {"camera_mount": MOUNT}
    for node in ("feature_matcher", "pose_estimator") if source == "file" else ():
        parameters[f"{node}:calibration"] = str(tmp_path / "camchain.yaml")
    with ImuRig(parameters) as rig:
        rig.use_samples(*imu_samples(drive)[:2])
        if source == "tf":
            link = Transform(OPTICAL_FRAME, "imu_link", calibration.camera_from_imu)
            rig.advertise(TF_STATIC).publish(header(0), [link])
        rig.connect()
        odometry = [rig.step(index) for index in range(20)]
        assert "warnings" not in rig.values(19) and int(rig.values(19)["imu_samples"]) > 380
        assert float(rig.diagnostic_values()["imu_rotation_deg"]) < 1
    assert_follows(rig, odometry)


def test_an_imu_without_a_mount_is_named_and_is_as_good_as_one_that_is_turned_off():
    poses_found, warnings = [], []
    for parameters in ({"camera_mount": MOUNT}, MOUNTS | {"use_imu": False}):
        with ImuRig(parameters) as rig:
            rig.connect()
            poses_found.append([rig.step(index).pose for index in range(6)])
            warnings.append(rig.values(5).get("warnings", ""))
    np.testing.assert_allclose(*poses_found, atol=1e-9)
    assert f"no transform from imu_link to {OPTICAL_FRAME}" in warnings[0] and not warnings[1]


def test_at_a_constant_speed_one_camera_and_an_imu_claim_no_wrong_scale():
    parameters = MOUNTS | {"sensor": "mono"}
    with ImuRig(parameters, drive=bend(start_m=5, sway_rad=0), second=None) as rig:
        rig.connect()
        odometry = [rig.step(index) for index in range(FRAMES)]
    for frame, each in zip(rig.frames, odometry, strict=True):
        assert abs(each.pose[0, 3] - 4 * frame.stamp) <= 3 * np.sqrt(each.covariance[0, 0])

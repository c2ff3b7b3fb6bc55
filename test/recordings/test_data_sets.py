"""The folders of EuRoC and TUM RGB-D, and pairs that are packed in one image."""

import shutil

import cv2
import numpy as np
import pytest

from feature_matching_ros.geometry import Calibration, Camera, poses
from feature_matching_ros.recordings import Request, open_recording, read_poses, rectified_frames
from feature_matching_ros.support.errors import InputError

START_NS, PERIOD_NS = 1403636584763555584, 50_000_000
PAIR = [Calibration.from_matrices(64, 48, p=p) for p in Camera(50, 50, 32, 24, 0.1).projections()]
IMU_FROM_LEFT = poses.exp(np.array([0.1, 0.2, 0.3, 0.4, 0.5, 0.6]))
TRUE_POSE = poses.exp(np.array([3, 2, 1, 0.1, -0.2, 0.9]))


def write_image(path, value, dtype=np.uint8):
    path.parent.mkdir(parents=True, exist_ok=True)
    cv2.imwrite(str(path), np.full((48, 64), value, dtype))


def write_rows(path, rows, separator=","):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(separator.join(map(str, row)) + "\r\n" for row in rows))


def euroc_pose_rows(width):
    x, y, z, w = poses.quaternion(TRUE_POSE)
    names = [
        "#timestamp [ns]",
        *(f"p_RS_R_{a} [m]" for a in "xyz"),
        *(f"q_RS_{a} []" for a in "wxyz"),
    ]
    rows = [[START_NS + n * 10**7, *TRUE_POSE[:3, 3], w, x, y, z] for n in range(40)]
    return [names + ["v_RS_R_x [m s^-1]"] * (width - 8)] + [row + [0] * (width - 8) for row in rows]


@pytest.fixture
def euroc(tmp_path):
    """The right camera has lost frame 2. Each IMU sample holds its own number."""
    for side, numbers in enumerate(([0, 1, 2, 3, 4, 5], [0, 1, 3, 4, 5])):
        camera = tmp_path / f"mav0/cam{side}"
        rows = [(START_NS + n * PERIOD_NS, f"{n}.png") for n in numbers]
        write_rows(camera / "data.csv", [("#timestamp [ns]", "filename"), *rows])
        for number in numbers:
            write_image(camera / f"data/{number}.png", number)
        place = IMU_FROM_LEFT @ poses.pose_from(np.eye(3), (0.1 * side, 0, 0))
        (camera / "sensor.yaml").write_text(
            f"T_BS: {{data: {place.ravel().tolist()}}}\nresolution: [64, 48]\n"
            "intrinsics: [50, 50, 32, 24]\ndistortion_model: radial-tangential\n"
            "distortion_coefficients: [0, 0, 0, 0]\n"
        )
    samples = [(START_NS + (n - 2) * 10**7, n, 0, 0, 0, 0, 9.8) for n in range(35)]
    write_rows(tmp_path / "mav0/imu0/data.csv", [("#timestamp [ns]", *"abcdef"), *samples])
    imu = f"sensor_type: imu\nT_BS: {{data: {np.eye(4).ravel().tolist()}}}\n"
    (tmp_path / "mav0/imu0/sensor.yaml").write_text(imu)
    write_rows(tmp_path / "mav0/state_groundtruth_estimate0/data.csv", euroc_pose_rows(17))
    return tmp_path


@pytest.mark.parametrize("inner", ["", "mav0"])
def test_euroc_needs_no_option(euroc, inner):
    recording = open_recording(euroc / inner)
    frames = list(rectified_frames(recording))
    assert [(f.images.image[0, 0], f.images.right[0, 0]) for f in frames] == [
        (n, n) for n in (0, 1, 3, 4, 5)
    ]
    assert "1 of the 6 images" in recording.warnings[0]
    assert frames[0].images.camera.baseline_m == pytest.approx(0.1)
    assert next(recording.frames()).stamp_ns == START_NS
    assert recording.imu_calibration.camera_from_imu @ IMU_FROM_LEFT == pytest.approx(np.eye(4))
    assert recording.stamped_truth.poses[0] == pytest.approx(TRUE_POSE @ IMU_FROM_LEFT)


def test_each_imu_sample_comes_once_and_ahead_of_its_frame(euroc):
    frames = list(rectified_frames(open_recording(euroc)))
    numbers = [n for frame in frames for each in frame.imu for n in each.angular_velocity[:, 0]]
    assert numbers == list(range(35))
    assert frames[0].imu[-1].stamps[-1] >= frames[0].stamp + 0.1


def test_bad_imu_samples_hold_no_others_back(euroc):
    file = euroc / "mav0/imu0/data.csv"
    lines = file.read_text().splitlines()
    lines[4:6] = f"{START_NS + 10**15},3,0,0,0,0,0", f"{START_NS + 2 * 10**7},nan,0,0,0,0,0"
    file.write_text("\n".join(lines))
    assert [len(frame.imu.stamps) for frame in open_recording(euroc).frames()] == [3, 5, 10, 5, 12]


def test_a_header_may_give_the_imus_columns_in_another_order(euroc):
    header = "temperature", "acc_x", "acc_y", "acc_z", "gyro_x", "gyro_y", "gyro_z", "timestamp"
    write_rows(euroc / "mav0/imu0/data.csv", [header, (20, 4, 5, 6, 1, 2, 3, START_NS)], ";")
    samples = next(open_recording(euroc).frames()).imu
    assert np.hstack(samples[1:]).tolist() == [[1, 2, 3, 4, 5, 6]]


@pytest.mark.parametrize(
    ("stamp", "cause"), [(START_NS / 1e9, "as nanoseconds"), ("#DIV/0!", "line 1")]
)
def test_an_imu_file_that_cannot_be_used_is_named(euroc, stamp, cause):
    write_rows(euroc / "mav0/imu0/data.csv", [(each, 0, 0, 0, 0, 0, 9.8) for each in (stamp, 1)])
    recording = open_recording(euroc)
    assert cause in recording.warnings[-1] and not recording.sources


def test_one_camera_of_euroc(euroc):
    assert open_recording(euroc, Request(sensor="mono")).frame_count == 6
    shutil.rmtree(euroc / "mav0/cam1")
    recording = open_recording(euroc)
    assert (recording.sensor, recording.warnings) == ("mono", [])
    assert next(rectified_frames(recording)).images.camera == Camera(50, 50, 32, 24)


def test_a_listed_image_that_is_missing_is_named(euroc):
    (euroc / "mav0/cam1/data/3.png").unlink()
    recording = open_recording(euroc)
    assert [frame.name for frame in recording.frames()] == ["0", "1", "4", "5"]
    assert "cam1/data/3.png" in recording.warnings[0]


@pytest.mark.parametrize(("width", "header"), [(17, True), (17, False), (8, True)])
def test_pose_files_of_euroc_and_tum_vi(tmp_path, width, header):
    write_rows(tmp_path / "poses.csv", euroc_pose_rows(width)[not header :])
    trajectory = read_poses(tmp_path / "poses.csv")
    assert trajectory.poses[1] == pytest.approx(TRUE_POSE)
    assert trajectory.stamps[1] == pytest.approx(START_NS / 1e9 + 0.01, abs=1e-6)


def test_nanoseconds_without_a_header_leave_the_quaternions_order_open(tmp_path):
    write_rows(tmp_path / "poses.csv", euroc_pose_rows(8)[1:])
    with pytest.raises(InputError, match="where qw is"):
        read_poses(tmp_path / "poses.csv")


def test_tum_rgbd_pairs_its_free_running_depth(tmp_path):
    for kind, late_s, dtype, gain in (("rgb", 0, np.uint8, 1), ("depth", 0.015, np.uint16, 5000)):
        stamps = [f"{1305031102 + n / 30 + late_s:.6f}" for n in range(3)]
        rows = [(stamp, f"{kind}/{stamp}.png") for stamp in stamps]
        write_rows(tmp_path / f"{kind}.txt", [("#", "timestamp", "filename"), *rows], " ")
        for number, (_, name) in enumerate(rows, 1):
            write_image(tmp_path / name, number * gain, dtype)
    truth = [(1305031102 + n / 100, n, 0, 0, 0, 0, 0, 1) for n in range(9)]
    write_rows(tmp_path / "groundtruth.txt", truth, " ")
    recording = open_recording(tmp_path, Request(calibrations=PAIR[:1]))
    images = [frame.images for frame in rectified_frames(recording)]
    assert [each.depth_m[0, 0] for each in images] == pytest.approx([1, 2, 3])
    assert [each.image[0, 0] for each in images] == [1, 2, 3]
    assert len(recording.stamped_truth.poses) == 9


@pytest.mark.parametrize("sensor", [None, "stereo", "mono"])
def test_a_pair_side_by_side(tmp_path, sensor):
    cv2.imwrite(
        str(tmp_path / "0.png"),
        np.repeat([[10, 20]], 64, axis=1).repeat(48, axis=0).astype(np.uint8),
    )
    recording = open_recording(tmp_path, Request(sensor, PAIR))
    images = next(rectified_frames(recording)).images
    assert (recording.sensor, images.image.shape) == (sensor or "stereo", (48, 64))
    assert (images.image == 10).all() and (sensor == "mono" or (images.right == 20).all())

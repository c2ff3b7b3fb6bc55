"""What a bag holds besides plain images: IMU, wheels, TF, truth and video."""

import contextlib
import tracemalloc

import camera_habits as habits
import cv2
import numpy as np
import pytest
from bag_writing import PERIOD_NS, START_NS, BagWriter

from feature_matching_ros.geometry import Calibration, Camera, poses
from feature_matching_ros.recordings import Request, open_recording, rectified_frames
from feature_matching_ros.recordings.bags import limits
from feature_matching_ros.support.errors import InputError

CAMERA = Calibration.from_matrices(64, 48, k=Camera(50, 50, 32, 24).matrix)
BLACK = habits.raw_fields(np.zeros((48, 64), np.uint8), "mono8")
MOUNT = poses.base_from_optical([1, 0.2, 1.5, 0, 0.1, 0.3])
STAMPS_NS = [START_NS + n * PERIOD_NS // 4 for n in range(13)]
TWIST = np.array([-2.0, 0.5, 0, 0, 0, 0.3])


@contextlib.contextmanager
def camera_bag(path, **options):
    with BagWriter(path, **options) as bag:
        yield bag
        for stamp_ns in STAMPS_NS[::4]:
            bag.info("/robot/camera/camera_info", stamp_ns, CAMERA)
            bag.image("/robot/camera/image", stamp_ns, BLACK)


def pose_at(stamp_ns):
    return poses.exp(TWIST * (stamp_ns - START_NS) / 1e9)


def test_the_imu_is_read_with_its_mount(tmp_path):
    base_from_imu = poses.exp(np.array([0.3, 0, 0.2, 0, 0, 1.5]))
    with camera_bag(tmp_path / "bag") as bag:
        bag.transform("/base_link", "/camera_optical", MOUNT)
        bag.transform("base_link", "imu_link", base_from_imu)
        for number, stamp_ns in enumerate(STAMPS_NS):
            bag.imu("/xsens/data", stamp_ns, (number, 0, 0), (0, 0, 9.8))
    recording = open_recording(tmp_path / "bag", Request(other_topics={"/imu": "imu"}))
    frames = list(recording.frames())
    assert np.concatenate([frame.imu.stamps_ns for frame in frames]).tolist() == STAMPS_NS
    assert frames[1].imu.angular_velocity[:, 0].tolist() == [1, 2, 3, 4]
    assert [message.topic for message in frames[1].messages] == ["imu"] * 4
    assert recording.base_from_camera == pytest.approx(MOUNT)
    assert MOUNT @ recording.imu_calibration.camera_from_imu == pytest.approx(base_from_imu)


def test_a_gyro_on_a_topic_of_its_own_is_used_alone(tmp_path):
    with camera_bag(tmp_path / "bag") as bag:
        bag.imu("/robot/camera/accel/sample", START_NS, (0, 0, 0), (0, 0, 9.8), "accel")
        bag.imu("/robot/camera/gyro/sample", START_NS, (1, 2, 3), None, "gyro")
        bag.imu("/robot/imu/data", START_NS, (9, 9, 9), (0, 0, 9.8))
    recording = open_recording(tmp_path / "bag")
    samples = next(recording.frames()).imu
    assert (samples.angular_velocity.tolist(), samples.linear_acceleration) == ([[1, 2, 3]], None)
    chosen = open_recording(tmp_path / "bag", Request(topics={"imu": "robot/imu/data"}))
    assert chosen.sources == {"imu": "/robot/imu/data"}
    with pytest.raises(InputError, match="must be Odometry, not sensor_msgs/msg/Imu"):
        open_recording(tmp_path / "bag", Request(topics={"wheel_odometry": "/robot/imu/data"}))


@pytest.mark.parametrize(
    ("topics", "wheels"),
    [
        (["/odom", "/odometry", "/ground_truth/odom"], "/odom"),
        (["/odom", "/diff_drive_controller/odom"], "/diff_drive_controller/odom"),
        (["/robot/odom", "/other_robot/odom"], "/robot/odom"),
        (["/odometry", "/odometry/filtered", "/robot/camera/odom", "/t265/odom"], None),
    ],
)
def test_only_the_wheels_are_taken_for_the_wheels(tmp_path, topics, wheels):
    with camera_bag(tmp_path / "bag") as bag:
        for topic in topics:
            bag.wheel_speed(topic, START_NS, 1.0)
    assert open_recording(tmp_path / "bag").sources.get("wheel_odometry") == wheels


@pytest.mark.parametrize("twist", [TWIST, np.zeros(6)])
def test_wheels_give_their_twist_or_that_of_their_poses(tmp_path, twist):
    with camera_bag(tmp_path / "bag") as bag:
        for stamp_ns in STAMPS_NS:
            bag.odometry("/odom", stamp_ns, pose_at(stamp_ns), twist)
    frames = rectified_frames(open_recording(tmp_path / "bag"))
    rows = np.vstack([np.hstack(each[1:]) for frame in frames for each in frame.wheels])
    assert len(rows) >= 12 and np.allclose(rows, TWIST[[0, 1, 5]])


@pytest.mark.parametrize("source", ["odometry", "pose", "tf"])
def test_the_truth_is_found(tmp_path, source):
    with camera_bag(tmp_path / "bag") as bag:
        bag.transform("base_link", "camera_optical", MOUNT)
        for stamp_ns in STAMPS_NS:
            if source == "tf":
                bag.transform("world", "base_link", pose_at(stamp_ns), stamp_ns)
            else:
                getattr(bag, source)("/ground_truth", stamp_ns, pose_at(stamp_ns))
    recording = open_recording(tmp_path / "bag")
    truth = recording.stamped_truth
    assert truth.frame_id == {"odometry": "base_link", "pose": "", "tf": "camera_optical"}[source]
    assert truth.stamps_ns.tolist() == STAMPS_NS and not recording.sources
    expected = pose_at(STAMPS_NS[-1]) @ (MOUNT if source == "tf" else np.eye(4))
    assert truth.poses[-1] == pytest.approx(expected)


def test_a_moving_joint_is_placed_at_each_frames_stamp_and_odom_is_no_truth(tmp_path):
    with camera_bag(tmp_path / "bag") as bag:
        bag.transform("head", "camera_optical", MOUNT)
        for stamp_ns in np.add(STAMPS_NS, 10**7).tolist():
            bag.transform("odom", "base_link", np.eye(4), stamp_ns)
            bag.transform("base_link", "head", pose_at(stamp_ns), stamp_ns)
    recording = open_recording(tmp_path / "bag")
    assert recording.stamped_truth is None
    for frame in list(recording.frames())[1:]:
        assert list(frame.transforms) == ["head"]
        assert frame.transforms["head"][1] == pytest.approx(pose_at(frame.stamp_ns))


@pytest.mark.parametrize(("suffix", "offset"), [("optical", (0.12, 0, 0)), ("link", (0, -0.12, 0))])
def test_a_baseline_that_is_only_in_tf(tmp_path, suffix, offset):
    with BagWriter(tmp_path / "bag") as bag:
        bag.transform(f"left_{suffix}", f"right_{suffix}", poses.pose_from(np.eye(3), offset))
        for side in ("left", "right"):
            bag.info(f"/{side}/camera_info", START_NS, CAMERA)
            bag.image(f"/{side}/image_rect", START_NS, BLACK, f"{side}_{suffix}")
    camera = next(rectified_frames(open_recording(tmp_path / "bag"))).images.camera
    assert (camera.fx, camera.cx, camera.baseline_m) == pytest.approx((50, 32, 0.12))


def test_an_imu_that_tf_joins_only_to_the_camera(tmp_path):
    imu_from_camera = poses.exp(np.array([0.02, 0.06, 0, 0, 0, 1.55]))
    with BagWriter(tmp_path / "bag") as bag:
        bag.transform("imu_link", "cam0", imu_from_camera)
        bag.imu("/imu0", START_NS, (0, 0, 0), (9.8, 0, 0))
        bag.image("/cam0/image_raw", START_NS, BLACK, "cam0")
    recording = open_recording(tmp_path / "bag")
    assert imu_from_camera @ recording.imu_calibration.camera_from_imu == pytest.approx(np.eye(4))


def test_a_pair_in_one_image_with_a_camera_info_for_each_half(tmp_path):
    both = np.hstack([np.full((48, 64), shade, np.uint8) for shade in (10, 20)])
    with BagWriter(tmp_path / "bag") as bag:
        for side, p in zip(
            ("left", "right"), Camera(50, 50, 32, 24, 0.1).projections(), strict=True
        ):
            bag.info(f"/usb/{side}/camera_info", START_NS, Calibration.from_matrices(64, 48, p=p))
        bag.image("/usb/image_raw", START_NS, habits.raw_fields(both, "mono8"))
    images = next(rectified_frames(open_recording(tmp_path / "bag"))).images
    assert (images.image.max(), images.right.min(), images.camera.baseline_m) == (10, 20, 0.1)


@pytest.mark.parametrize("sensor", [None, "mono"])
@pytest.mark.parametrize("is_raw", [False, True])
def test_a_pairs_rows_tell_every_node_whether_it_is_rectified(tmp_path, sensor, is_raw):
    wall = cv2.resize(np.random.default_rng(0).integers(0, 256, (80, 123), np.uint8), (492, 320))
    projections = Camera(400, 400, 240, 160, 0.2).projections()
    with BagWriter(tmp_path / "bag") as bag:
        for side, name in enumerate(("left", "right")):
            lens = habits.raw_calibration(
                projections[side], (480, 320), "plumb_bob", (0, 0, side / 50)
            )
            image = wall[:, 12 * side :][:, :480].copy()
            image = habits.distorted(image, lens) if is_raw else image
            bag.info(f"/{name}/camera_info", START_NS, lens)
            bag.image(f"/{name}/image_raw", START_NS, habits.raw_fields(image, "mono8"))
    assert open_recording(tmp_path / "bag", Request(sensor)).is_rectified != is_raw


@pytest.mark.parametrize("is_foxglove", [False, True])
def test_a_video_topic(tmp_path, is_foxglove):
    images = [np.full((48, 64), 40 + 20 * number, np.uint8) for number in range(7)]
    with BagWriter(tmp_path / "bag") as bag:
        bag.info("/camera/camera_info", START_NS, CAMERA)
        for number, data in habits.video_packets(images, key_every=3)[1:]:
            stamp_ns, fields = START_NS + number * PERIOD_NS, habits.compressed_fields(images[0])
            fields.format, fields.data = "h264", data
            if is_foxglove:
                bag.foxglove_video("/camera/image/foxglove", stamp_ns, data)
            else:
                bag.image("/camera/image/compressed", stamp_ns, fields)
    recording = open_recording(tmp_path / "bag")
    shades = [frame.images.image.mean() for frame in rectified_frames(recording)]
    assert shades == pytest.approx([100, 120, 140, 160], abs=1)
    assert "key frame" in recording.warnings[0]


@pytest.mark.parametrize(
    ("storage", "compression"),
    [("mcap", "storage"), ("sqlite3", "message"), ("mcap", "file"), ("ros1", "bz2")],
)
def test_a_small_file_that_unpacks_to_too_much_is_refused(
    tmp_path, monkeypatch, storage, compression
):
    monkeypatch.setattr(limits, "MAX_CHUNK_BYTES", 1 << 20)
    path = tmp_path / ("large.bag" if storage == "ros1" else "large")
    with BagWriter(path, storage, compression) as bag:
        bag.image("/image", START_NS, habits.raw_fields(np.zeros((4000, 5000), np.uint8), "mono8"))
    tracemalloc.start()
    with pytest.raises(InputError, match="limit"):
        open_recording(path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10 << 20

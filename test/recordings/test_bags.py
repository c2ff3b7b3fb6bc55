import shutil
import sqlite3
import tracemalloc

import camera_habits as habits
import numpy as np
import pytest
from bag_writing import PERIOD_NS, START_NS, BagWriter

from feature_matching_ros.geometry import Camera, poses
from feature_matching_ros.geometry.calibration import Calibration
from feature_matching_ros.recordings.opening import open_recording
from feature_matching_ros.recordings.recording import Request
from feature_matching_ros.recordings.rectified import rectified_frames
from feature_matching_ros.support.errors import InputError

PAIR = [
    Calibration.from_matrices(320, 240, p=p) for p in Camera(300, 300, 160, 120, 0.1).projections()
]
MOUNT = poses.exp(np.array([1, 0.2, 1.5, 0.1, 0.2, 0.3]))


def numbered(number):
    pixels = np.random.default_rng(number).integers(0, 256, (240, 320), np.uint8)
    pixels[0, 0] = number
    return habits.raw_fields(pixels, "mono8")


def stereo_bag(path, numbers=range(5), offset_ns=0, missing=(), **options):
    with BagWriter(path, **options) as bag:
        bag.transform("base_link", "camera_optical", MOUNT)
        for number in numbers:
            for side, name in enumerate(("left", "right")):
                stamp_ns = START_NS + number * PERIOD_NS + side * offset_ns
                if (name, number) not in missing:
                    bag.image(f"/{name}/image_raw", stamp_ns, numbered(number))
                    bag.info(f"/{name}/camera_info", stamp_ns, PAIR[side])
    return path


def numbers_in(recording):
    """Of the whole pairs, which must be of one exposure."""
    pairs = [(f.image.pixels[0, 0], f.right.pixels[0, 0]) for f in recording.frames() if f.image]
    assert all(left == right for left, right in pairs)
    return [left for left, _ in pairs]


@pytest.mark.parametrize(
    ("storage", "compression"),
    [
        *((storage, mode) for storage in ("mcap", "sqlite3") for mode in (None, "file", "message")),
        ("mcap", "storage"),
        ("ros1", None),
    ],
)
def test_every_kind_of_bag_gives_its_camera(tmp_path, storage, compression):
    path = tmp_path / ("drive.bag" if storage == "ros1" else "drive #1?")
    if storage == "ros1":
        places = [stereo_bag(path, storage=storage)]
    else:
        stereo_bag(tmp_path / "drive", storage=storage, compression=compression).rename(path)
        places = [path, *path.iterdir()]
    for place in places:
        recording = open_recording(place)
        assert (recording.sensor, recording.frame_count) == ("stereo", 5)
        assert numbers_in(recording) == [0, 1, 2, 3, 4]
        assert next(recording.frames()).right_calibration == PAIR[1]
        assert recording.transforms["camera_optical"][1] == pytest.approx(MOUNT)
        assert not recording.warnings


def test_a_split_bag_plays_in_order_and_names_a_lost_part(tmp_path):
    (tmp_path / "whole").mkdir()
    for part in (2, 10):
        stereo_bag(tmp_path / f"p{part}", [part, part + 1])
        (tmp_path / f"p{part}/p{part}.mcap").rename(tmp_path / f"whole/drive_{part}.mcap")
    listed = "rosbag2_bagfile_information: {relative_file_paths: [drive_2.mcap, drive_3.mcap]}"
    (tmp_path / "whole/metadata.yaml").write_text(listed)
    recording = open_recording(tmp_path / "whole")
    assert numbers_in(recording) == [2, 3, 10, 11]
    assert "drive_3.mcap is missing" in recording.warnings[0]


@pytest.mark.parametrize(
    ("storage", "compression"),
    [("mcap", None), ("mcap", "storage"), ("mcap", "file"), ("sqlite3", None)],
)
@pytest.mark.parametrize("zeros", [0, 4096])
def test_a_bag_cut_off_by_a_power_loss_gives_what_is_there(tmp_path, storage, compression, zeros):
    path = stereo_bag(tmp_path / "drive", range(40), storage=storage, compression=compression)
    (path / "metadata.yaml").unlink()
    (file,) = path.iterdir()
    whole = file.read_bytes()
    file.write_bytes(whole[: len(whole) * 3 // 4] + bytes(zeros))
    recording = open_recording(file)
    numbers = numbers_in(recording)
    assert 20 <= len(numbers) <= 30
    assert numbers == list(range(len(numbers)))
    assert f"{file} is cut off" in recording.warnings[0]


def test_messages_still_in_sqlites_log_are_read(tmp_path):
    file = stereo_bag(tmp_path / "drive", [0], storage="sqlite3") / "drive.db3"
    database = sqlite3.connect(file, isolation_level=None)
    database.execute("PRAGMA journal_mode = WAL")
    database.execute(
        "INSERT INTO messages SELECT NULL, topic_id, timestamp + 1, data FROM messages"
    )
    shutil.copytree(file.parent, tmp_path / "crashed")
    database.close()
    assert numbers_in(open_recording(tmp_path / "crashed")) == [0, 0]


def test_frames_pair_by_their_stamps_and_never_across_exposures(tmp_path):
    missing = {("right", 1), ("left", 3), ("right", 6)}
    recording = open_recording(stereo_bag(tmp_path / "a", range(7), -4_000_000, missing))
    assert numbers_in(recording) == [0, 2, 4, 5]
    assert ["/right/image_raw" in f.fault for f in recording.frames()] == [0, 1, 0, 0, 0, 1]
    assert not numbers_in(open_recording(stereo_bag(tmp_path / "b", offset_ns=PERIOD_NS // 2)))


def test_a_corrupt_frame_is_skipped_and_named(tmp_path):
    with BagWriter(tmp_path / "drive") as bag:
        bag.info("/camera_info", START_NS, PAIR[0])
        for number in range(3):
            fields = habits.compressed_fields(np.zeros((240, 320), np.uint8), ".jpg")
            fields.data = fields.data[: 700 if number == 1 else None]
            bag.image("/image/compressed", START_NS + number * PERIOD_NS, fields)
    recording = open_recording(tmp_path / "drive")
    assert [frame.number for frame in rectified_frames(recording)] == [0, 2]
    assert "corrupt" in recording.warnings[0]


@pytest.fixture
def realsense(tmp_path):
    depth = habits.raw_fields(np.full((240, 320), 1500, np.uint16), "16UC1")
    with BagWriter(tmp_path / "realsense") as bag:
        for topic, fields, frame, calibration in (
            ("color/image_raw", numbered(0), "color", PAIR[0]),
            ("infra1/image_rect_raw", numbered(1), "infra1", PAIR[0]),
            ("infra2/image_rect_raw", numbered(2), "infra2", PAIR[1]),
            ("depth/image_rect_raw", depth, "depth", PAIR[0]),
            ("aligned_depth_to_color/image_raw", depth, "color", PAIR[0]),
        ):
            bag.image(f"/camera/{topic}", START_NS, fields, f"camera_{frame}_optical_frame")
            bag.info(f"/camera/{topic.partition('/')[0]}/camera_info", START_NS, calibration)
    return tmp_path / "realsense"


def test_several_cameras_are_listed_as_options_that_work(realsense):
    with pytest.raises(InputError, match="several cameras") as refusal:
        open_recording(realsense)
    lines = str(refusal.value).splitlines()[1:]
    chosen = [dict(word.split(":=") for word in line.split()[1::2]) for line in lines]
    sensors = [open_recording(realsense, Request(topics=topics)).sensor for topics in chosen]
    assert sensors == ["rgbd", "stereo", "rgbd"]


def test_half_a_choice_is_enough(realsense):
    assert open_recording(realsense, Request(sensor="stereo")).is_rectified
    colour = open_recording(realsense, Request(topics={"image": "camera/color/image_raw"}))
    assert next(rectified_frames(colour)).images.depth_m == pytest.approx(1.5)


def test_a_wrong_choice_is_named(realsense):
    with pytest.raises(InputError, match=r"no images on /image: .*/camera/color/image_raw"):
        open_recording(realsense, Request(topics={"image": "/image"}))
    topics = {"image": "/camera/color/image_raw", "depth/image": "/camera/depth/image_rect_raw"}
    with pytest.raises(InputError, match="align_depth"):
        open_recording(realsense, Request(topics=topics))


@pytest.mark.parametrize(("names", "order"), [(("left", "right"), -1), (("b", "a"), 1)])
def test_a_pair_is_found_by_its_names_or_else_by_its_baseline(tmp_path, names, order):
    with BagWriter(tmp_path / "drive") as bag:
        for number, (name, calibration) in enumerate(zip(names, PAIR[::order], strict=True)):
            bag.image(f"/{name}/image_raw", START_NS, numbered(number))
            bag.info(f"/{name}/camera_info", START_NS, calibration)
    (frame,) = open_recording(tmp_path / "drive").frames()
    assert (frame.image.pixels[0, 0], frame.right.pixels[0, 0]) == (0, 1)


def test_given_calibrations_override_the_bags(tmp_path):
    ours = [Calibration.from_matrices(320, 240, p=2 * each.projection) for each in PAIR]
    frame = next(open_recording(stereo_bag(tmp_path / "a"), Request(calibrations=ours)).frames())
    assert [frame.calibration, frame.right_calibration] == ours


def test_memory_does_not_grow_with_the_bag(tmp_path):
    path = stereo_bag(tmp_path / "drive", range(250))
    tracemalloc.start()
    count = sum(1 for _ in open_recording(path).frames())
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert count == 250
    assert peak < (path / "drive.mcap").stat().st_size / 4


@pytest.mark.parametrize(
    ("name", "sensor", "count"),
    [
        ("distorted_stereo", "stereo", 25),
        ("standstill", "stereo", 20),
        ("rgbd_room", "rgbd", 50),
        ("ros1_one_frame.bag", "mono", 1),
    ],
)
def test_real_bags_need_no_option(shared_data, name, sensor, count):
    recording = open_recording(shared_data / "bags" / name)
    assert (recording.sensor, len(list(rectified_frames(recording)))) == (sensor, count)

import shutil

import cv2
import numpy as np
import pytest

from feature_matching_ros.geometry import Camera
from feature_matching_ros.geometry.calibration import Calibration
from feature_matching_ros.recordings.opening import open_recording
from feature_matching_ros.recordings.recording import Request
from feature_matching_ros.recordings.rectified import rectified_frames
from feature_matching_ros.support.errors import InputError

CAMERA = Camera(50, 50, 32, 24, 0.5)


def write_images(folder, names, shade=0):
    folder.mkdir(parents=True, exist_ok=True)
    for index, name in enumerate(names):
        cv2.imwrite(str(folder / name), np.full((48, 64), shade + index, np.uint8))


def line(name, numbers):
    return f"{name}: {' '.join(map(str, np.ravel(numbers)))}\n"


@pytest.fixture
def sequence(tmp_path):
    for side in (0, 1):
        write_images(tmp_path / f"image_{side}", [f"00000{n}.png" for n in range(4)], 100 * side)
    (tmp_path / "calib.txt").write_text("".join(map(line, ("P0", "P1"), CAMERA.projections())))
    (tmp_path / "times.txt").write_text("0.0\n1.037829e-01\n0.2\n0.3\n")
    return tmp_path


def test_a_kitti_sequence(sequence):
    frames = list(rectified_frames(open_recording(sequence)))
    assert [frame.stamp for frame in frames] == pytest.approx([0, 0.1037829, 0.2, 0.3], abs=1e-12)
    last = frames[-1].images
    assert (frames[-1].name, last.camera, last.image[0, 0], last.right[0, 0]) == (
        "000003",
        CAMERA,
        3,
        103,
    )


def test_one_camera_of_a_sequence(sequence):
    assert open_recording(sequence, Request(sensor="mono")).sensor == "mono"
    shutil.rmtree(sequence / "image_1")
    recording = open_recording(sequence)
    assert recording.sensor == "mono"
    assert "image_1" in recording.warnings[0]
    with pytest.raises(InputError, match="image_1 is missing"):
        open_recording(sequence, Request(sensor="stereo"))


@pytest.mark.parametrize(
    ("removed", "cause"),
    [
        ("image_1/000002.png", r"image_1/000002\.png is missing.*has 4 images.*has 3 images"),
        ("image_0/000003.png", r"image_0/000003\.png is missing"),
        ("image_?/000001.png", r"times\.txt has 4 stamps.*000001\.png is missing"),
        ("image_0/*", "image_0 holds no images"),
        ("calib.txt", r"calib\.txt does not exist"),
    ],
)
def test_what_is_missing_is_named(sequence, removed, cause):
    for file in sequence.glob(removed):
        file.unlink()
    with pytest.raises(InputError, match=cause):
        list(rectified_frames(open_recording(sequence)))


@pytest.mark.parametrize(
    "name", ["image_0/000000.png", "image_1/000002.png", "calib.txt", "times.txt"]
)
def test_what_is_unreadable_is_named(sequence, name):
    (sequence / name).write_text("P0: not what it should be")
    with pytest.raises(InputError, match=name):
        list(rectified_frames(open_recording(sequence)))


@pytest.mark.parametrize("times", ["-1 0 1 2", "0 1 1 2", "1e18 2e18 3e18 4e18"])
def test_times_that_cannot_be_are_named(sequence, times):
    (sequence / "times.txt").write_text(times.replace(" ", "\n"))
    with pytest.raises(InputError, match=r"times\.txt stamps 00000[02]\.png"):
        open_recording(sequence)


def test_a_bad_truth_stops_nothing(sequence):
    (sequence / "poses.txt").write_text("1 0 0 0 0 1 0 0 0 0 1 0\n")
    recording = open_recording(sequence)
    assert recording.truth is None
    assert "1 poses for 4 frames" in recording.warnings[0]


@pytest.mark.parametrize("is_raw", [False, True])
def test_a_raw_kitti_drive(tmp_path, is_raw):
    drive, text = tmp_path / "2011_09_26_drive_0001", "calib_time: 09-Jan-2012 13:57:47\n"
    for side, projection in enumerate(CAMERA.projections()):
        write_images(drive / f"image_0{side}/data", ["0000000000.png", "0000000001.png"])
        stamps = "2011-09-26 13:02:25.964389445\n2011-09-26 13:02:26.067000000\n"
        (drive / f"image_0{side}/timestamps.txt").write_text(stamps)
        fields = {
            "S": (64, 48) if is_raw else (70, 60),
            "K": CAMERA.matrix,
            "D": (-0.3, 0, 0, 0, 0),
        }
        fields |= {"R_rect": np.eye(3), "P_rect": projection}
        text += "".join(line(f"{name}_0{side}", numbers) for name, numbers in fields.items())
    (tmp_path / "calib_cam_to_cam.txt").write_text(text)
    recording = open_recording(drive)
    first = next(recording.frames())
    assert (recording.sensor, recording.is_rectified) == ("stereo", not is_raw)
    assert (first.stamp_ns, first.calibration.d[0]) == (1317042145_964389445, -0.3 * is_raw)


def test_images_play_in_natural_order(tmp_path):
    write_images(tmp_path, ["frame1.png", "Frame2.PNG", "frame10.png"])
    (tmp_path / "._frame1.png").write_text("what macOS leaves")
    recording = open_recording(tmp_path)
    assert [frame.image.pixels[0, 0] for frame in recording.frames()] == [0, 1, 2]
    assert recording.missing_calibration


def test_a_pair_of_folders_named_by_their_stamps(tmp_path):
    for side in ("cam0", "cam1"):
        write_images(tmp_path / side / "data", ["1403715273262142976.png"])
    calibrations = [Calibration.from_matrices(64, 48, p=p) for p in CAMERA.projections()]
    (frame,) = open_recording(tmp_path, Request(calibrations=calibrations)).frames()
    assert (frame.stamp_ns, frame.right_calibration) == (1403715273262142976, calibrations[1])


def test_names_that_are_seconds_play_in_the_order_of_time(tmp_path):
    write_images(tmp_path, [f"1700000000.{fraction}.png" for fraction in ("05", "25", "5")])
    assert [frame.image.pixels[0, 0] for frame in open_recording(tmp_path).frames()] == [0, 1, 2]


def test_cameras_that_each_lost_another_frame_are_not_paired(tmp_path):
    write_images(tmp_path / "left", [f"1700000000.{tenth}00.png" for tenth in (0, 1, 3)])
    write_images(tmp_path / "right", [f"1700000000.{tenth}01.png" for tenth in (0, 2, 3)])
    with pytest.raises(InputError, match=r"left/1700000000\.100\.png .* 101\.0 ms apart"):
        open_recording(tmp_path)


def test_a_video_keeps_its_frame_rate(tmp_path):
    video = cv2.VideoWriter(str(tmp_path / "a.mp4"), cv2.VideoWriter.fourcc(*"mp4v"), 25, (64, 48))
    for shade in range(0, 250, 50):
        video.write(np.full((48, 64, 3), shade, np.uint8))
    video.release()
    frames = list(open_recording(tmp_path / "a.mp4").frames())
    assert np.diff([frame.stamp_ns for frame in frames]).tolist() == [40_000_000] * 4
    assert [f.image.pixels.mean() for f in frames] == pytest.approx(range(0, 250, 50), abs=6)


@pytest.mark.parametrize("name", ["a.mp4", "a.mcap", "a.db3", "a.bag", "a.db3.zstd"])
@pytest.mark.parametrize("content", [None, b"", b"something else" * 100])
def test_a_file_that_is_no_recording_is_named(tmp_path, name, content):
    if content is not None:
        (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=name):
        open_recording(tmp_path / name)

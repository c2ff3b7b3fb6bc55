"""What real cameras send, through a real feature extractor."""

import array
import dataclasses
import itertools
from types import SimpleNamespace

import camera_habits as habits
import cv2
import numpy as np
import pytest
from ros_harness import OPTICAL_FRAME, Graph, header
from sensor_msgs.msg import CameraInfo, CompressedImage, Image

from feature_matching_ros.geometry import Calibration, poses
from feature_matching_ros.replay.camera_feed import camera_info
from feature_matching_ros.ros.messages.odometry_topics import KEYPOINTS
from feature_matching_ros.ros.messages.pose_topics import TF_STATIC, Transform
from feature_matching_ros.simulation import Drive

DRIVE = Drive(1)
LEFT, RIGHT, DEPTH_M = DRIVE[0].left, DRIVE[0].right, DRIVE[0].depth_m
PLAIN = [Calibration.from_matrices(*DRIVE.size, p=p) for p in DRIVE.camera.projections()]
ROTATIONS = (0.01, -0.015, 0.004), (-0.012, 0.01, -0.006)


class Driver:
    """Sends an exposure on `topics`, and gives the keypoints or the cause of there being none."""

    def __init__(self, graph, topics, kind):
        self.graph, self._kind = graph, kind
        folders = [topic.removesuffix("/compressed").rpartition("/")[0] for topic in topics]
        self._images = [graph.node.create_publisher(kind, topic, 10) for topic in topics]
        self._infos = [
            graph.node.create_publisher(CameraInfo, f"{f}/camera_info", 10) for f in folders
        ]
        self._keypoints, self._stamps = graph.record(KEYPOINTS), itertools.count(1)
        self._calibrations = None
        graph.connect()

    def send(self, images, calibrations=PLAIN, frames=(OPTICAL_FRAME,) * 2):
        stamp = next(self._stamps)
        for publisher, calibration in zip(self._infos, calibrations, strict=False):
            publisher.publish(camera_info(calibration))
        if calibrations is not self._calibrations:
            self._calibrations = calibrations
            self.graph.flush()
        for publisher, image, frame in zip(self._images, images, frames, strict=True):
            fields = habits.raw_fields(image, "mono8") if isinstance(image, np.ndarray) else image
            fields = vars(fields) | {"data": array.array("B", fields.data)}
            publisher.publish(self._kind(header=header(stamp, frame), **fields))
        status = self.graph.status("feature_extractor", stamp).values
        return status["cause"] or self.graph.at(self._keypoints, stamp)


def driver(image, second, kind=Image, sensor="stereo"):
    names = {"image": image, "right/image" if sensor == "stereo" else "depth/image": second}
    with Graph("feature_extractor", {"sensor": sensor}, names) as graph:
        yield Driver(graph, [image, second], kind)


@pytest.fixture(scope="module")
def stereo():
    yield from driver("/left/image_raw", "/right/image_raw")


def assert_true_depths(keypoints, shrink=1, corner=(0, 0)):
    """The rays and the depths agree with the street itself."""
    assert not isinstance(keypoints, str), keypoints
    known = keypoints[keypoints["inverse_depth"] > 1 / 30]
    rays = np.column_stack([known["x"], known["y"], np.ones(len(known))])
    u, v = DRIVE.camera.project(rays).round().astype(int).T
    assert len(known) > 50 / shrink
    assert np.median(np.abs(known["inverse_depth"] * DEPTH_M[v, u] - 1)) < 0.02 * shrink
    pixels = np.column_stack([known["u"], known["v"]])
    assert np.allclose(
        (pixels + 0.5) * shrink - 0.5 + corner, DRIVE.camera.project(rays), atol=0.01
    )


def same(keypoints, clean):
    """The depths differ a little from frame to frame, as the extractor refines the row offset."""
    if not np.array_equal(keypoints[["u", "v"]], clean[["u", "v"]]):
        return False
    depths = keypoints["inverse_depth"], clean["inverse_depth"]
    return np.isclose(*depths, rtol=0, atol=2e-4, equal_nan=True).mean() > 0.97


def test_every_encoding_gives_the_keypoints_of_the_clean_image(stereo):
    left, right = habits.lossless_forms(LEFT), habits.lossless_forms(RIGHT)
    clean = [stereo.send([LEFT, RIGHT]) for _ in range(3)][-1]  # once it has settled on its corners
    assert_true_depths(clean)
    # A camera's bit depth does not shrink while it runs.
    for form in sorted(left, key=lambda name: "bits" not in name):
        assert same(stereo.send([left[form], right[form]]), clean), form
    for pattern in ("rggb", "bggr", "gbrg", "grbg"):
        assert_true_depths(
            stereo.send([habits.raw_fields(i, f"bayer_{pattern}8") for i in (LEFT, RIGHT)])
        )


def test_a_buffer_shorter_than_its_header_is_skipped_and_named(stereo):
    short = habits.raw_fields(LEFT, "mono8")
    short.data = short.data[:-1]
    assert "too short" in stereo.send([short, RIGHT])
    short.width = short.height = short.step = 50_000
    assert "8192 px" in stereo.send([LEFT, short])
    assert_true_depths(stereo.send([LEFT, RIGHT]))


@pytest.mark.parametrize("model", habits.LENSES)
def test_raw_images_are_rectified_and_rectified_ones_are_not(stereo, model):
    sides = zip(DRIVE.camera.projections(), ROTATIONS, strict=True)
    raw = [habits.raw_calibration(p, DRIVE.size, model, vector) for p, vector in sides]
    assert_true_depths(stereo.send(map(habits.distorted, (LEFT, RIGHT), raw), raw))
    stereo.send([LEFT, RIGHT])
    assert_true_depths(stereo.send([LEFT, RIGHT], raw))


@pytest.mark.parametrize("sign", [1, -1])  # its driver has had both
def test_an_oak_ds_rectified_images_with_r_set_and_the_baseline_on_the_left(stereo, sign):
    left_p, right_p = DRIVE.camera.projections()
    left_p[0, 3], right_p[0, 3] = sign * right_p[0, 3], 0
    calibrations = [
        Calibration.from_matrices(*DRIVE.size, r=cv2.Rodrigues(np.array(vector))[0], p=p)
        for p, vector in zip((left_p, right_p), ROTATIONS, strict=True)
    ]
    assert_true_depths(stereo.send([LEFT, RIGHT], calibrations))


def test_binning_a_region_and_a_new_size_are_followed_while_running(stereo):
    halves = [
        cv2.resize(i, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA) for i in (LEFT, RIGHT)
    ]
    assert "320x120, but its calibration is for 640x240" in stereo.send(halves)
    binned = [dataclasses.replace(each, binning=(2, 2)) for each in PLAIN]
    assert_true_depths(stereo.send(halves, binned), shrink=2)
    cut = [dataclasses.replace(each, roi=(100, 30, 500, 200)) for each in PLAIN]
    assert_true_depths(
        stereo.send([i[30:230, 100:600] for i in (LEFT, RIGHT)], cut), corner=(100, 30)
    )


def test_a_calibration_that_cannot_be_right_is_named(stereo):
    zeros = dataclasses.replace(PLAIN[0], k=(0.0,) * 9, r=(0.0,) * 9, p=(0.0,) * 12)
    millimetres = Calibration.from_matrices(*DRIVE.size, p=PLAIN[1].projection * [1, 1, 1, 1000])
    for images, calibrations, cause in (
        ((LEFT, RIGHT), (zeros, zeros), "all zeros"),
        ((LEFT, RIGHT), (PLAIN[0], PLAIN[0]), "baseline is zero"),
        ((LEFT, RIGHT), (PLAIN[0], millimetres), "millimetres"),
        ((RIGHT, LEFT), PLAIN[::-1], "swapped"),
        ((RIGHT, LEFT), PLAIN, "swapped"),
    ):
        assert cause in stereo.send(images, calibrations)
    assert_true_depths(stereo.send([LEFT, RIGHT]))


@pytest.mark.skipif(TF_STATIC.message_type is None, reason="needs tf2_msgs")
def test_a_baseline_that_is_only_in_tf(stereo):
    frames, calibrations = ("left_optical", "right_optical"), [PLAIN[0]] * 2
    assert "in TF" in stereo.send([LEFT, RIGHT], calibrations, frames)
    baseline = poses.pose_from(np.eye(3), (DRIVE.camera.baseline_m, 0, 0))
    stereo.graph.advertise(TF_STATIC).publish(header(0), [Transform(*frames, baseline)])
    stereo.graph.wait(lambda: not isinstance(stereo.send([LEFT, RIGHT], calibrations, frames), str))
    assert_true_depths(stereo.send([LEFT, RIGHT], calibrations, frames))


@pytest.fixture
def zed():
    topics = (f"/zed/{side}/color/rect/image/compressed" for side in ("left", "right"))
    yield from driver(*topics, kind=CompressedImage)


def test_compressed_images_and_the_corrupt_or_huge_among_them(zed):
    png, jpeg = (
        [habits.compressed_fields(i, kind) for i in (LEFT, RIGHT)] for kind in (".png", ".jpg")
    )
    assert_true_depths(zed.send(png))
    bad = habits.compressed_fields(LEFT, ".jpg")
    for bad.data, cause in (
        (jpeg[0].data[:5000], "cut off"),
        (b"", "corrupt"),
        (habits.png_claiming(50_000, 50_000), "8192 px"),
    ):
        assert cause in zed.send([bad, jpeg[1]])
    assert_true_depths(zed.send(jpeg))
    assert zed.graph.resident_mb("feature_extractor", "VmHWM") < 2000


def test_a_bayer_camera_whose_jpeg_is_grey_already_is_not_demosaiced_again(zed):
    def keypoints(described):
        images = [habits.compressed_fields(each, ".jpg", described) for each in (LEFT, RIGHT)]
        return [zed.send(images) for _ in range(3)][-1]

    clean = keypoints("mono8; jpeg compressed mono8")
    assert same(keypoints("bayer_rggb8; jpeg compressed mono8"), clean)


def test_h264_starts_at_a_key_frame(zed):
    sides = [habits.video_packets([image] * 5, key_every=3)[1:] for image in (LEFT, RIGHT)]
    answers = [
        zed.send([SimpleNamespace(format="h264", data=data) for _, data in pair])
        for pair in zip(*sides, strict=True)
    ]
    assert all("key frame" in cause for cause in answers[:2])
    for keypoints in answers[2:]:
        assert_true_depths(keypoints)


def test_a_pair_side_by_side_with_one_file_of_kalibr(tmp_path):
    camera, (width, height) = DRIVE.camera, DRIVE.size
    lens = (
        f"intrinsics: {[camera.fx, camera.fy, camera.cx, camera.cy]}, distortion_model: none, "
        f"resolution: [{width}, {height}]"
    )
    pose = poses.pose_from(np.eye(3), (-camera.baseline_m, 0, 0)).tolist()
    (tmp_path / "chain.yaml").write_text(f"cam0: {{{lens}}}\ncam1: {{{lens}, T_cn_cnm1: {pose}}}")
    with Graph("feature_extractor", {"calibration": str(tmp_path / "chain.yaml")}) as graph:
        packed = Driver(graph, ["/image"], Image)
        assert_true_depths(packed.send([np.hstack([LEFT, RIGHT])], [], [OPTICAL_FRAME]))


def test_depth_in_the_unit_that_the_parameter_names():
    with Graph("feature_extractor", {"sensor": "rgbd", "depth_unit_m": 0.01}) as graph:
        centimetres = np.where(DEPTH_M < 600, 100 * DEPTH_M, 0).round().astype(np.uint16)
        camera = Driver(graph, ["/image", "/depth/image"], Image)
        assert_true_depths(camera.send([LEFT, habits.raw_fields(centimetres, "16UC1")]))


@pytest.fixture(params=[Image, CompressedImage])
def rgbd(request):
    for each in driver("/color/image_raw", "/depth/image_raw", request.param, "rgbd"):
        each.is_compressed = request.param is CompressedImage
        yield each


def test_depth_is_read_in_every_form_and_refused_if_unaligned(rgbd):
    metres = DEPTH_M.copy()
    metres[:, :100], metres[:, 100:200] = 0, np.nan
    millimetres = np.where(metres < 60, 1000 * metres, 0).astype(np.uint16)
    for depth, encoding in ((metres, "32FC1"), (millimetres, "16UC1")):
        images = [LEFT, habits.raw_fields(depth, encoding)]
        if rgbd.is_compressed:
            images = [habits.compressed_fields(LEFT), habits.compressed_depth(depth)]
        assert_true_depths(keypoints := rgbd.send(images))
        assert not (keypoints["inverse_depth"][keypoints["u"] < 195] > 0).any()
    frames = "camera_color_optical_frame", "camera_depth_optical_frame"
    assert "align_depth.enable" in rgbd.send(images, frames=frames)
    wider = Calibration.from_matrices(*DRIVE.size, k=PLAIN[0].camera_matrix * [0.7, 0.7, 1])
    assert "camera_info is of another camera" in rgbd.send(images, [PLAIN[0], wider])

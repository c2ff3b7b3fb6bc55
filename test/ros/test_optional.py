"""The same tests for `message_filters`, `cv_bridge` and their stand-ins."""

import os
import subprocess
import sys

import numpy as np
import pytest
from ros_harness import header

from feature_matching_ros.imaging.pairing import Pairing
from feature_matching_ros.ros.camera.image_messages import ImageMessage
from feature_matching_ros.ros.messages import optional
from feature_matching_ros.ros.messages.topics import seconds
from feature_matching_ros.ros.supervision.domain import isolated_domain


@pytest.fixture(params=optional.synchronisers())
def pair_up(request):
    def pair_up(arrivals):
        unpaired, kind = [], optional.synchronisers()[request.param]
        pairing = Pairing(0.012, 10, lambda image: unpaired.append(seconds(image.header)), kind)
        pairs = [pairing.add(side, ImageMessage(header(stamp))) for side, stamp in arrivals]
        stamps = [[seconds(image.header) for image in pair] for pair in pairs if pair]
        return np.reshape(stamps, (-1, 2)), unpaired

    return pair_up


def both(stamps, offset_s=0.0):
    return [(side, stamp + side * offset_s) for stamp in stamps for side in (0, 1)]


@pytest.mark.parametrize("offset_s", [0, 20e-6, 0.004, -0.004])
def test_nearly_equal_stamps_pair(pair_up, offset_s):
    pairs, unpaired = pair_up(both(10 + np.arange(30) / 30, offset_s))
    assert len(pairs) == 30 and not unpaired
    np.testing.assert_allclose(pairs[:, 1] - pairs[:, 0], offset_s, atol=1e-8)


@pytest.mark.parametrize("rate_hz", [10, 30, 90, 200])
@pytest.mark.parametrize("lag", [0, 1, 3])
def test_lost_and_late_images_never_pair_two_exposures(pair_up, rate_hz, lag):
    random, stamps = np.random.default_rng(lag), 10 + np.arange(200) / rate_hz
    kept = random.random((200, 2)) > 0.2
    order = sorted((index + side * (lag + 0.5), side, index) for index, side in np.argwhere(kept))
    pairs, unpaired = pair_up([(side, stamps[index] + side * 2e-5) for _, side, index in order])
    assert np.abs(pairs[:, 1] - pairs[:, 0]).max() < 1e-4
    assert len(pairs) >= kept.all(axis=1).sum() - 3
    assert 0 <= kept[:, 0].sum() - len(pairs) - len(unpaired) <= 10


def test_pairing_goes_on_when_the_stamps_jump_back(pair_up):
    leftovers = [(side, 100 + index + side / 2) for side in (0, 1) for index in range(20)]
    pairs, _ = pair_up(leftovers + both([5.0, 5.1, 5.2]))
    assert pairs[:, 0] == pytest.approx([5.0, 5.1, 5.2])


def test_a_backlog_that_spans_a_jump_back_loses_nothing(pair_up):
    stamps = [9.8, 9.9, 5.0, 5.1, 5.2]
    pairs, unpaired = pair_up([(side, stamp) for side in (0, 1) for stamp in stamps])
    assert pairs[:, 0] == pytest.approx(stamps) and not unpaired


@pytest.mark.parametrize("reader", optional.pixel_readers())
@pytest.mark.parametrize("padding", [0, 1, 8])
@pytest.mark.parametrize(
    ("encoding", "dtype", "channels"),
    [
        ("mono8", "u1", 1),
        ("rgb8", "u1", 3),
        ("yuyv", "u1", 2),
        ("bayer_rggb8", "u1", 1),
        ("mono16", "<u2", 1),
        ("bgra16", ">u2", 4),
        ("32FC1", ">f4", 1),
    ],
)
def test_pixels(reader, padding, encoding, dtype, channels):
    pixels = np.random.default_rng(0).integers(250, size=(4, 6, channels)).astype(dtype)
    data = b"".join(row.tobytes() + bytes(padding) for row in pixels)
    image = ImageMessage(header(1), memoryview(data), None, 4, 6, encoding)
    image.is_bigendian, image.step = ">" in dtype, len(data) // 4
    found = optional.pixel_readers()[reader](image)
    assert found.dtype.isnative
    np.testing.assert_array_equal(found, pixels.squeeze())


def test_a_cv_bridge_built_for_another_numpy_is_named_at_start_up(tmp_path):
    (tmp_path / "cv_bridge.py").write_text("raise AttributeError('_ARRAY_API not found')")
    path = os.pathsep.join(filter(None, [str(tmp_path), os.environ.get("PYTHONPATH")]))
    command = [sys.executable, "-m", "feature_matching_ros.nodes", "feature_extractor"]
    with isolated_domain():
        ended = subprocess.run(command, env=os.environ | {"PYTHONPATH": path}, capture_output=True)
    assert ended.returncode == 2 and b"Traceback" not in ended.stderr
    assert b"_ARRAY_API not found" in ended.stderr and b"pip install 'numpy<2'" in ended.stderr

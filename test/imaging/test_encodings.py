from types import SimpleNamespace

import camera_habits as habits
import cv2
import numpy as np
import pytest

from feature_matching_ros.imaging.compressed import decompress
from feature_matching_ros.imaging.depth import DepthConverter, depth_metres
from feature_matching_ros.imaging.encodings import GreyConverter, luma_plane, pixel_view
from feature_matching_ros.imaging.images import read_image, write_image
from feature_matching_ros.support.errors import InputError

GREY = np.random.default_rng(0).integers(0, 256, (24, 32), np.uint8)
DEPTH_M = np.random.default_rng(1).uniform(0.5, 8, (24, 32)).astype(np.float32)


def grey_of(fields, converter=None):
    fields = luma_plane(fields)
    return (converter or GreyConverter()).convert(pixel_view(fields), fields.encoding)


@pytest.mark.parametrize("form", habits.lossless_forms(GREY))
def test_every_lossless_form_gives_the_clean_image(form):
    grey = grey_of(habits.lossless_forms(GREY)[form])
    assert np.array_equal(grey, GREY)
    assert grey.flags.c_contiguous


@pytest.mark.parametrize(
    ("encoding", "red"), [("rgb8", 0), ("bgr8", 2), ("rgba8", 0), ("bgra8", 2)]
)
def test_red_is_weighted_as_red(encoding, red):
    pixels = np.zeros((4, 4, len(encoding) - 1), np.uint8)
    pixels[..., red] = 200
    assert (grey_of(habits.raw_fields(pixels, encoding)) == round(0.299 * 200)).all()


@pytest.mark.parametrize("pattern", ["rggb", "bggr", "gbrg", "grbg"])
def test_a_mosaic_is_read_in_its_own_order(pattern):
    raw = habits.mosaic(np.full((8, 8, 3), (20, 90, 240), np.uint8), pattern)
    expected = pytest.approx(0.114 * 20 + 0.587 * 90 + 0.299 * 240, abs=1)
    assert grey_of(habits.raw_fields(raw, f"bayer_{pattern}8")) == expected
    assert grey_of(habits.raw_fields(raw.astype(np.uint16) << 4, f"bayer_{pattern}16")) == expected
    packed = habits.compressed_fields(raw, format=f"bayer_{pattern}8; png compressed ")
    assert GreyConverter().convert(*decompress(packed)) == expected


@pytest.mark.parametrize("method", ["jpeg compressed mono8", "png compressed bgr8"])
def test_a_mosaic_that_the_publisher_has_demosaiced_is_left_alone(method):
    packed = habits.compressed_fields(GREY, format=f"bayer_rggb8; {method}")
    assert np.array_equal(GreyConverter().convert(*decompress(packed)), GREY)


@pytest.mark.parametrize(("offset", "gain"), [(22_000, 2), (7_800, 1), (29_000, 8), (2_000, 3)])
def test_a_thermal_band_is_stretched_whatever_its_dead_and_hot_pixels(offset, gain):
    counts = offset + gain * GREY.astype(np.uint16)
    counts[0, :3], counts[1, :20] = 0, 65_000
    grey = GreyConverter().convert(counts, "mono16")
    assert np.corrcoef(grey[2:].ravel(), GREY[2:].ravel())[0, 1] > 0.999
    assert grey[2:].std() > 0.5 * GREY.std()


def test_a_thermal_window_is_steady_and_follows_a_drift():
    converter, counts = GreyConverter(), 22_000 + 4 * GREY.astype(np.uint16)
    first = converter.convert(counts, "mono16")
    assert np.array_equal(
        converter.convert(counts.clip(22_100), "mono16")[GREY > 25], first[GREY > 25]
    )
    assert converter.convert(counts + 5000, "mono16") == pytest.approx(first, abs=1)


def test_a_thermal_pair_may_have_two_offsets():
    converter, counts = GreyConverter(), 22_000 + 4 * GREY.astype(np.uint16)
    images = [converter.convert(counts + 900 * side, "mono16", side) for side in (0, 1, 0, 1)]
    assert all(np.array_equal(image, images[0]) for image in images)


def test_a_dark_frame_of_a_12_bit_camera_stays_dark():
    converter = GreyConverter()
    grey_of(habits.raw_fields(GREY.astype(np.uint16) << 4, "mono16"), converter)
    dark = grey_of(habits.raw_fields(GREY.astype(np.uint16), "mono16"), converter)
    assert np.array_equal(dark, GREY >> 4)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"data": bytes(100)}, "too short"),
        ({"step": 31}, "step"),
        ({"encoding": "h264"}, "h264"),
        ({"width": 0}, "0x24"),
        ({"width": 100_000, "height": 100_000}, "8192"),
        ({"encoding": "32FC1", "width": 8}, "depth"),
    ],
)
def test_a_header_that_lies_is_named(change, cause):
    with pytest.raises(InputError, match=cause):
        grey_of(SimpleNamespace(**vars(habits.raw_fields(GREY, "mono8")) | change))


def test_any_header_gives_an_image_or_a_message():
    random, encodings = np.random.default_rng(2), ["mono8", "rgb16", "yuyv", "bayer_rggb8"]
    outcomes = set()
    for _ in range(500):
        height, width, step = random.integers(0, (6, 6, 30)).tolist()
        fields = SimpleNamespace(height=height, width=width, step=step, data=bytes(70))
        fields.encoding, fields.is_bigendian = random.choice(encodings), random.integers(2)
        try:
            outcomes.add(grey_of(fields).shape == (height, width))
        except InputError:
            outcomes.add("refused")
    assert outcomes == {True, "refused"}


def test_depth_is_in_metres_whatever_its_form():
    millimetres = np.round(DEPTH_M * 1000).astype(np.uint16)
    for pixels, encoding in (
        (pixel_view(habits.raw_fields(millimetres, "16UC1", big_endian=True)), "16UC1"),
        (pixel_view(habits.raw_fields(DEPTH_M, "32FC1", padding=4)), "32FC1"),
        decompress(habits.compressed_depth(millimetres)),
        decompress(habits.compressed_depth(DEPTH_M)),
        decompress(habits.compressed_fields(millimetres)),
    ):
        metres = depth_metres(pixels, encoding)
        assert metres.dtype == np.float32
        assert metres == pytest.approx(DEPTH_M, rel=2e-3)


def test_depth_in_another_unit_is_refused_until_the_unit_is_given():
    depth_m = np.tile(DEPTH_M, (2, 2))
    for pixels, encoding, unit_m in (
        (1000 * depth_m, "32FC1", 0.001),
        (depth_m.round().astype(np.uint16), "16UC1", 1.0),
    ):
        with pytest.raises(InputError, match="depth_unit_m"):
            DepthConverter().convert(pixels, encoding)
        assert DepthConverter(unit_m).convert(pixels, encoding) == pytest.approx(depth_m, abs=0.5)


def test_a_far_view_is_no_wrong_unit():
    converter, sky = DepthConverter(), np.full((48, 64), 1000, np.float32)
    horizon = np.vstack([sky[:40], np.full((8, 64), 12, np.float32)])
    assert converter.convert(horizon, "32FC1").min() == 12
    assert converter.convert(sky, "32FC1").min() == 1000


def test_unknown_depth_never_becomes_a_distance():
    unknown = np.array([[0, np.nan, np.inf]], np.float32)
    assert np.isnan(depth_metres(*decompress(habits.compressed_depth(unknown)))).all()
    assert not depth_metres(np.array([[0, 65535]], np.uint16), "16UC1").any()
    with pytest.raises(InputError, match="not mono8"):
        depth_metres(GREY, "mono8")


@pytest.mark.parametrize("suffix", [".jpg", ".png"])
def test_an_image_that_is_cut_anywhere_is_refused(suffix):
    whole = habits.compressed_fields(GREY, suffix)
    assert decompress(whole)[0].shape == GREY.shape
    for length in range(0, len(whole.data) - 16, 23):
        with pytest.raises(InputError, match="corrupt"):
            decompress(SimpleNamespace(format=whole.format, data=whole.data[:length]))


@pytest.mark.parametrize("size", [(8193, 8), (12_000, 12_000), (60_000, 60_000)])
def test_a_huge_image_is_refused_by_its_header(size, tmp_path):
    with pytest.raises(InputError, match="8192 px"):
        decompress(SimpleNamespace(format="png", data=habits.png_claiming(*size)))
    (tmp_path / "huge.png").write_bytes(habits.png_claiming(*size))
    with pytest.raises(InputError, match=r"huge\.png.*8192 px"):
        read_image(tmp_path / "huge.png")


def test_colour_into_a_grey_format_is_named(tmp_path):
    with pytest.raises(InputError, match=r"a\.pgm"):
        write_image(tmp_path / "a.pgm", np.dstack([GREY] * 3))


def test_an_8k_image_is_read():
    assert decompress(habits.compressed_fields(np.zeros((4320, 7680), np.uint8), ".jpg"))[0].size


def test_a_file_of_12_bits_is_not_read_as_nearly_black(tmp_path):
    cv2.imwrite(str(tmp_path / "deep.png"), GREY.astype(np.uint16) << 4)
    assert np.array_equal(read_image(tmp_path / "deep.png"), GREY)

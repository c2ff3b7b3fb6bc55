import numpy as np
import pytest

from feature_matching_ros.imaging.colour import ColourConverter
from feature_matching_ros.support.errors import InputError

RED, GREEN, BLUE = 200, 120, 40
Y, U, V = 132, 81, 169  # the same colour by BT.601


@pytest.mark.parametrize(
    ("encoding", "tile"),
    [
        ("bgr8", [[[BLUE, GREEN, RED]]]),
        ("rgb8", [[[RED, GREEN, BLUE]]]),
        ("bgra8", [[[BLUE, GREEN, RED, 255]]]),
        ("rgba8", [[[RED, GREEN, BLUE, 255]]]),
        ("bayer_rggb8", [[[RED], [GREEN]], [[GREEN], [BLUE]]]),
        ("bayer_bggr8", [[[BLUE], [GREEN]], [[GREEN], [RED]]]),
        ("bayer_gbrg8", [[[GREEN], [BLUE]], [[RED], [GREEN]]]),
        ("bayer_grbg8", [[[GREEN], [RED]], [[BLUE], [GREEN]]]),
        ("uyvy", [[[U, Y], [V, Y]]]),
        ("yuyv", [[[Y, U], [Y, V]]]),
    ],
)
def test_each_encoding_keeps_its_colour(encoding, tile):
    pixels = np.tile(np.array(tile, np.uint8), (8, 8, 1)).squeeze()
    image = ColourConverter().convert(pixels, encoding)
    np.testing.assert_allclose(image[4, 4], (BLUE, GREEN, RED), atol=3)


def test_the_rest_is_as_for_grey():
    assert ColourConverter().convert(np.zeros((4, 4), np.uint16), "mono16").shape == (4, 4)
    with pytest.raises(InputError, match="depth"):
        ColourConverter().convert(np.zeros((4, 4), np.float32), "32FC1")

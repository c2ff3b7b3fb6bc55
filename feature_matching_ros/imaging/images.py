"""Reading and writing images, and the grey image that the algorithms work on."""

import io
import warnings
from pathlib import Path

import cv2
import numpy as np
import PIL.Image

from feature_matching_ros.imaging.narrowing import Narrower
from feature_matching_ros.support.errors import InputError
from feature_matching_ros.support.files import written_whole

MAX_SIDE_PX = 8192
MAX_FILE_BYTES = 512 << 20
IMAGE_SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp", ".pgm", ".ppm", ".tif", ".tiff", ".webp")
_FORMATS = ("JPEG", "PNG", "BMP", "PPM", "TIFF", "WEBP")
_JPEG_END = b"\xff\xd9"


def check_size(width: int, height: int, name: str = "the image") -> None:
    if not (0 < width <= MAX_SIDE_PX and 0 < height <= MAX_SIDE_PX):
        raise InputError(f"{name} is {width}x{height}: each side must be 1 to {MAX_SIDE_PX} px")


def to_grey(image: np.ndarray) -> np.ndarray:
    """A grey, BGR or BGRA image of 8 bits as contiguous grey, copied only if it must be."""
    image = np.asarray(image)
    channels = image.shape[2] if image.ndim == 3 else 1
    if image.dtype != np.uint8 or image.ndim not in (2, 3) or channels not in (1, 3, 4):
        raise InputError(f"an image must be 8-bit grey or BGR, not {image.dtype} of {image.shape}")
    height, width = image.shape[:2]
    check_size(width, height)
    if channels == 1:
        return np.ascontiguousarray(image.reshape(height, width))
    return cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)


def as_stored(colour: bool) -> int:
    """OpenCV's flags for all of an image's bits, and for its colours if it has any."""
    return cv2.IMREAD_ANYDEPTH | (cv2.IMREAD_ANYCOLOR if colour else 0)


def decode_image(data: bytes, flags: int, name: str = "the compressed image") -> np.ndarray:
    """`cv2.imdecode`, which refuses an image that is too large or cut off before it starts."""
    _check_header(io.BytesIO(data), name)
    image = cv2.imdecode(np.frombuffer(data, np.uint8), flags)
    if image is None:
        raise InputError(f"{name} is corrupt: it is not a readable image")
    return image


def read_image(path: str | Path, flags: int = cv2.IMREAD_GRAYSCALE) -> np.ndarray:
    """`cv2.imread`. Unless the flags ask for any depth, 16-bit images are scaled to 8 bits."""
    if not Path(path).is_file():
        raise InputError(f"{path} does not exist")
    if Path(path).stat().st_size > MAX_FILE_BYTES:
        raise InputError(f"{path} is over {MAX_FILE_BYTES >> 20} MB: too large for an image")
    image = decode_image(Path(path).read_bytes(), flags | cv2.IMREAD_ANYDEPTH, str(path))
    if image.dtype == np.uint8 or flags & cv2.IMREAD_ANYDEPTH:
        return image
    if image.dtype != np.uint16:
        raise InputError(f"{path} holds {image.dtype} pixels, where an image has 8 or 16 bits")
    return Narrower().window(image).apply(image)


def _check_header(stream: io.BytesIO, name: str) -> None:
    """OpenCV cannot tell a size without decoding, and fills a cut-off JPEG with grey."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            header = PIL.Image.open(stream, formats=_FORMATS)
    except PIL.Image.DecompressionBombError as error:
        raise InputError(f"{name} is too large: each side must be 1 to {MAX_SIDE_PX} px") from error
    except (OSError, ValueError) as error:
        raise InputError(f"{name} is corrupt: it is not a readable image") from error
    check_size(*header.size, name)
    if header.format == "JPEG" and stream.getvalue().rfind(_JPEG_END, stream.tell()) < 0:
        raise InputError(f"{name} is corrupt: the JPEG is cut off")


def write_image(path: str | Path, image: np.ndarray) -> None:
    if Path(path).suffix.lower() not in (".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff", ".webp"):
        raise InputError(f"{path} names no image format that we write: end it in .png or .jpg")
    with written_whole(path) as partial:
        partial.write_bytes(cv2.imencode(partial.suffix, image)[1].tobytes())

"""The limit on what a bag's chunk or message may unpack to. A few kilobytes can hold gigabytes."""

import bz2
import contextlib
import io
from pathlib import Path
from typing import IO, Any

import lz4.frame
import zstandard

from feature_matching_ros.support.errors import InputError

MAX_CHUNK_BYTES = 128 << 20
MAX_FILE_RATIO = 1000  # of a whole compressed file, once it is larger than a chunk may be
_READ_BYTES = 1 << 20


class TooLargeError(InputError):
    """Unlike damage, this refuses the whole bag."""


def check_chunk_size(size: int) -> None:
    if size > MAX_CHUNK_BYTES:
        raise TooLargeError(
            f"a chunk or a message unpacks to more than {MAX_CHUNK_BYTES >> 20} MB, "
            "which is the limit: record with smaller chunks or images"
        )


def unpacked(compression: str, data: bytes) -> bytes:
    """Stops at the limit, whatever size the headers claim."""
    stream: Any
    if compression == "zstd":
        stream = zstandard.ZstdDecompressor().stream_reader(data, read_across_frames=True)
    elif compression in ("lz4", "bz2"):
        stream = (lz4.frame if compression == "lz4" else bz2).open(io.BytesIO(data))
    else:
        return data
    result = io.BytesIO()
    while piece := stream.read(_READ_BYTES):
        result.write(piece)
        check_chunk_size(result.tell())
    return result.getvalue()


def unpack_file(file: Path, target: IO[bytes]) -> None:
    """A zstd file. One that is cut off gives what it holds."""
    limit = max(MAX_CHUNK_BYTES, MAX_FILE_RATIO * file.stat().st_size)
    with file.open("rb") as packed, contextlib.suppress(zstandard.ZstdError):
        stream = zstandard.ZstdDecompressor().stream_reader(packed, read_across_frames=True)
        while piece := stream.read1(_READ_BYTES):
            target.write(piece)
            if target.tell() > limit:
                raise InputError(
                    f"{file} unpacks to over {MAX_FILE_RATIO} times its size, which is the limit"
                )

"""H.264 and H.265 streams that come as one message for each frame, decoded by PyAV."""

import functools
import itertools
import re
from collections.abc import Callable
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from feature_matching_ros.imaging.images import MAX_SIDE_PX
from feature_matching_ros.support.errors import InputError

Tag = TypeVar("Tag")

_CODECS = {"h264": r"[hx]\.?264|\bavc", "hevc": r"[hx]\.?265|hevc"}
_MAX_DELAY_FRAMES = 16  # the most that either standard may reorder
_NOT_DECODED = "the video frame cannot be decoded: it is corrupt, or no key frame came before it"


class Decoded(NamedTuple):
    pixels: np.ndarray | None
    encoding: str = ""
    fault: str = ""
    colour: Callable[[], np.ndarray] | None = None  # gives the frame as BGR


def codec_of(message_format: str) -> str | None:
    """FFmpeg's name for the codec that a message's `format` names. None for a still image."""
    return next((n for n, names in _CODECS.items() if re.search(names, message_format, re.I)), None)


class VideoDecoder(Generic[Tag]):
    """Must be given every packet of one stream, in order, as Annex B."""

    def __init__(self, codec: str, colour: bool = False) -> None:
        try:
            import av  # slow to import, and seldom needed
        except ImportError as error:
            raise InputError("decoding H.264 and H.265 needs PyAV: pip install av") from error

        self.codec, self._colour, self._av = codec, colour, av
        self._context: Any = av.CodecContext.create(codec, "r")
        self._context.thread_count = 1  # each further thread would delay the output by a frame
        self._context.options = {"max_pixels": str(MAX_SIDE_PX**2)}
        self._numbers = itertools.count()
        self._pending: dict[int, Tag] = {}
        self._parameter_sets = b""
        self._awaits_key_frame = True

    def decode(self, data: bytes, tag: Tag) -> list[tuple[Tag, Decoded]]:
        """The frames that are ready, with their packets' tags. Each packet is answered once."""
        if self._is_only_parameter_sets(data):
            self._parameter_sets = data
            return []
        number = next(self._numbers)
        self._pending[number] = tag
        frames = []
        if data:  # an empty packet would end the stream
            packet = self._av.Packet(self._parameter_sets + data)
            packet.pts, self._parameter_sets = number, b""
            frames = self._frames(packet)
        delay = _MAX_DELAY_FRAMES if self._context.has_b_frames else 0
        return frames + self._expire(number - delay)

    def flush(self) -> list[tuple[Tag, Decoded]]:
        """At the end of the stream, the frames that were held back for reordering."""
        return self._frames(None) + self._expire(np.inf)

    def note_loss(self) -> None:
        """The frames after a lost packet would be decoded from the wrong reference."""
        self._awaits_key_frame = True

    def _frames(self, packet: Any) -> list[tuple[Tag, Decoded]]:
        try:
            frames = self._context.decode(packet)
        except self._av.error.FFmpegError:
            self.note_loss()
            return []
        decoded = []
        for frame in frames:
            self._awaits_key_frame &= not frame.key_frame
            self._awaits_key_frame |= frame.is_corrupt
            if frame.pts in self._pending and not self._awaits_key_frame:
                decoded.append((self._pending.pop(frame.pts), self._pixels(frame)))
        return decoded

    def _expire(self, last_number: float) -> list[tuple[Tag, Decoded]]:
        overdue = [number for number in self._pending if number <= last_number]
        return [(self._pending.pop(each), Decoded(None, fault=_NOT_DECODED)) for each in overdue]

    def _pixels(self, frame: Any) -> Decoded:
        colour = functools.partial(frame.to_ndarray, format="bgr24")
        if self._colour:
            return Decoded(colour(), "bgr8")
        if not re.fullmatch(r"yuvj?4\d\dp|gray", frame.format.name):
            frame = frame.reformat(format="gray")
        luma = frame.planes[0]
        rows = np.frombuffer(luma, np.uint8).reshape(-1, luma.line_size)
        return Decoded(rows[: frame.height, : frame.width].copy(), "mono8", colour=colour)

    def _is_only_parameter_sets(self, data: bytes) -> bool:
        """Some encoders send those in a message of their own."""
        headers = [match[1][0] for match in re.finditer(rb"(?s)\0\0\x01(.)", data[:4096])]
        is_h264 = self.codec == "h264"
        kinds = [header & 0x1F if is_h264 else header >> 1 & 0x3F for header in headers]
        return 0 < len(data) < 4096 and min(kinds, default=0) > (5 if is_h264 else 31)

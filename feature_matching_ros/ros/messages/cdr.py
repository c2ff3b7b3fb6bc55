"""The wire format of the few messages that pass on every frame.

rclpy's generated converters copy each array twice and check each field in Python, which costs more
than tracking does. These read and write the bytes in place.
"""

import functools
import struct
from typing import Any

from builtin_interfaces.msg import Time
from std_msgs.msg import Header

from feature_matching_ros.support.errors import InputError

_LITTLE_ENDIAN = b"\x00\x01\x00\x00"  # alignment counts from the end of these four bytes


@functools.cache
def _layout(order: str, kind: str, count: int, position: int) -> struct.Struct:
    """Each number lies at a multiple of its size."""
    return struct.Struct(f"{order}{-position % struct.calcsize(kind)}x{count}{kind}")


_LENGTHS = {order: struct.Struct(f"{order}I") for order in "<>"}
_STAMPS = {order: struct.Struct(f"{order}iI") for order in "<>"}


@functools.lru_cache(maxsize=64)
def shared_header(sec: int, nanosec: int, frame_id: str) -> Header:
    """Do not modify it. rclpy is slow to make one, and a frame's is needed several times."""
    return Header(stamp=Time(sec=sec, nanosec=nanosec), frame_id=frame_id)


class Reader:
    """Reads a serialised message's fields in order."""

    def __init__(self, message: bytes) -> None:
        self._body = memoryview(message)[len(_LITTLE_ENDIAN) :]
        self._order = "<" if message[1:2] == b"\x01" else ">"
        self._at = 0

    def numbers(self, kind: str, count: int = 1) -> tuple[Any, ...]:
        """`kind` is a type code of `struct`."""
        layout = _layout(self._order, kind, count, self._at % 8)
        return self._unpack(layout, self._at)

    def number(self, kind: str) -> Any:
        return self.numbers(kind)[0]

    def skip_if_next(self, fields: bytes) -> bool:
        """Passes over `Writer.body`'s fields, if exactly those come next."""
        start = self._at + -self._at % 4
        found = self._order == "<" and self._body[start : start + len(fields)] == fields
        if found:
            self._at = start + len(fields)
        return found

    def octets(self) -> memoryview:
        (size,) = self._unpack(_LENGTHS[self._order], self._at + -self._at % 4)
        start, self._at = self._at, self._at + size
        if self._at > len(self._body):
            raise InputError("the message is cut short")
        return self._body[start : self._at]

    def text(self) -> str:
        return str(self.octets()[:-1], "utf-8", "replace")

    def header(self) -> Header:
        sec, nanosec = self._unpack(_STAMPS[self._order], self._at + -self._at % 4)
        return shared_header(sec, nanosec, self.text())

    def _unpack(self, layout: struct.Struct, start: int) -> tuple[Any, ...]:
        self._at = start + layout.size
        try:
            return layout.unpack_from(self._body, start)
        except struct.error:
            raise InputError("the message is cut short") from None


class Writer:
    """Writes a message's fields in order."""

    def __init__(self) -> None:
        self._parts: list[bytes | memoryview] = [_LITTLE_ENDIAN]
        self._size = 0

    def numbers(self, kind: str, *values: float) -> "Writer":
        return self._add(_layout("<", kind, len(values), self._size % 8).pack(*values))

    def octets(self, data: bytes | memoryview) -> "Writer":
        return self.numbers("I", len(data))._add(data)

    def text(self, text: str) -> "Writer":
        encoded = text.encode() + b"\0"
        return self._add(bytes(-self._size % 4) + _LENGTHS["<"].pack(len(encoded)) + encoded)

    def header(self, header: Header) -> "Writer":
        stamp = _STAMPS["<"].pack(header.stamp.sec, header.stamp.nanosec)
        return self._add(bytes(-self._size % 4) + stamp).text(header.frame_id)

    def aligned(self, fields: bytes) -> "Writer":
        """Adds fields that another writer packed, none of them wider than four bytes."""
        return self._add(bytes(-self._size % 4))._add(fields)

    def body(self) -> bytes:
        return b"".join(self._parts[1:])

    def message(self) -> bytes:
        return b"".join(self._parts)

    def _add(self, data: bytes | memoryview) -> "Writer":
        self._parts.append(data)
        self._size += len(data)
        return self

"""Tables: NumPy structured arrays, carried as `PointCloud2` and read back by field name."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from sensor_msgs.msg import PointCloud2, PointField
from std_msgs.msg import Header

from feature_matching_ros.ros.messages.cdr import Reader, Writer
from feature_matching_ros.ros.messages.topics import LocalMessage, Topic
from feature_matching_ros.support.errors import InputError

MAX_ROWS = 100_000
MAX_FIELDS = 1024
# A cloud has no metadata, so the version is the name of one more field, laid over the first byte.
VERSION_FIELD = "table_version_"
# In the order of `PointField`'s constants, which count from 1.
_FIELD_TYPES = ("i1", "u1", "i2", "u2", "i4", "u4", "f4", "f8")


class _Field(NamedTuple):
    offset: int
    datatype: int
    length: int


def table_topic(
    name: str,
    dtype: np.dtype,
    *,
    version: int | None = 1,
    max_rows: int = MAX_ROWS,
    limits: Mapping[str, tuple[float, float]] | None = None,
    defaults: Mapping[str, float] | None = None,
) -> Topic[np.ndarray]:
    """A received table is refused if a field named in `limits` is NaN or outside them.

    Received rows are always a fresh, writable array of exactly `dtype`. Adding a field needs no new
    `version`: give it a value in `defaults`, for tables recorded without it. Changing what
    a field means does need one. A plain cloud, for viewers, has None.
    """
    codec = _TableCodec(np.dtype(dtype), version, max_rows, limits or {}, defaults or {})
    return Topic(name, PointCloud2, codec.encode, codec.decode, copy=codec.copy)


class _TableCodec:
    def __init__(
        self,
        dtype: np.dtype,
        version: int | None,
        max_rows: int,
        limits: Mapping[str, tuple[float, float]],
        defaults: Mapping[str, float],
    ) -> None:
        self._dtype, self._version, self._max_rows, self._limits = dtype, version, max_rows, limits
        self._fields, self._defaults = _fields_of(dtype), defaults
        marker = {f"{VERSION_FIELD}{version}": _Field(0, PointField.UINT8, 1)}
        fields = self._fields | marker if version else self._fields
        layout = Writer().numbers("I", len(fields))
        for name, field in fields.items():
            layout.text(name).numbers("I", field.offset).numbers("B", field.datatype)
            layout.numbers("I", field.length)
        self._layout = layout.numbers("B", False).numbers("I", dtype.itemsize).body()

    def encode(self, header: Header, rows: np.ndarray) -> bytes:
        data = self._bytes_of(rows).data
        writer = Writer().header(header).numbers("I", 1, len(rows)).aligned(self._layout)
        return writer.numbers("I", len(data)).octets(data).numbers("B", False).message()

    def copy(self, rows: np.ndarray) -> np.ndarray:
        return self._bytes_of(rows).copy().view(self._dtype)  # NumPy would go field by field

    def decode(self, message: bytes | LocalMessage) -> tuple[Header, np.ndarray]:
        if isinstance(message, LocalMessage):
            if message.topic.decode == self.decode:
                return message.header, message.value
            return self.decode(message.topic.encode(message.header, message.value))  # by remapping
        reader = Reader(message)
        header = reader.header()
        height, width = reader.numbers("I", 2)
        if max(height * width, height, width) > self._max_rows:
            raise InputError(f"the table has {height * width} rows: the limit is {self._max_rows}")
        is_ours = reader.skip_if_next(self._layout)
        sent = self._dtype if is_ours else self._read_layout(reader)
        row_step, data = reader.number("I"), reader.octets()
        if height * width == 0 and not data:
            return header, np.zeros(0, self._dtype)
        # A row_step may pad each line of an organised cloud, but hide no whole row of a flat one.
        padding = row_step - width * sent.itemsize
        if (
            len(data) != height * row_step
            or padding < 0
            or (height == 1 and padding >= sent.itemsize)
        ):
            raise InputError(
                f"the table's sizes disagree: {height}x{width} rows of {sent.itemsize} bytes, "
                f"a row_step of {row_step}, and {len(data)} bytes of data"
            )
        octets = np.frombuffer(data, np.uint8).reshape(height, row_step)
        rows = octets[:, : width * sent.itemsize].flatten().view(sent)
        if not is_ours:
            rows = self._converted(rows)
        self._check_limits(rows)
        return header, rows

    def _bytes_of(self, rows: np.ndarray) -> np.ndarray:
        if rows.dtype != self._dtype:
            raise TypeError(f"the rows are {rows.dtype}, not {self._dtype}")
        return np.ascontiguousarray(rows).view(np.uint8)

    def _check_limits(self, rows: np.ndarray) -> None:
        for name, (low, high) in self._limits.items() if len(rows) else ():
            column = rows[name]  # `min` and `max` are slower. These find a NaN too
            if not (low <= column[column.argmin()] and column[column.argmax()] <= high):
                raise InputError(f"a row's {name} is not a number from {low:g} to {high:g}")

    def _read_layout(self, reader: Reader) -> np.dtype:
        """Where another publisher has put the fields that we need."""
        if (field_count := reader.number("I")) > MAX_FIELDS:
            raise InputError(f"the table has {field_count} fields: the limit is {MAX_FIELDS}")
        sent = {
            reader.text(): _Field(reader.number("I"), reader.number("B"), reader.number("I"))
            for _ in range(field_count)
        }
        order, row_size = ">" if reader.number("B") else "<", reader.number("I")
        for name in sent:
            if name.startswith(VERSION_FIELD) and name != f"{VERSION_FIELD}{self._version}":
                raise InputError(
                    f"the table is a {name}: this release reads version {self._version}"
                )
        names = [name for name in self._fields if name in sent or name not in self._defaults]
        formats = [self._format(name, sent.get(name), order) for name in names]
        offsets = [sent[name].offset for name in names]
        layout = {"names": names, "formats": formats, "offsets": offsets}
        try:
            return np.dtype(layout | {"itemsize": row_size})  # type: ignore[call-overload]
        except (ValueError, OverflowError) as error:
            raise InputError(f"the table's fields do not fit rows of {row_size} bytes") from error

    def _format(self, name: str, sent: _Field | None, order: str) -> tuple[str, tuple[int, ...]]:
        if sent is None:
            raise InputError(f"the table has no field {name}")
        if sent.length != (length := self._fields[name].length):
            raise InputError(f"the table's {name} has {sent.length} values a row, not {length}")
        if not 1 <= sent.datatype <= len(_FIELD_TYPES):
            raise InputError(f"the table's {name} has the unknown datatype {sent.datatype}")
        return order + _FIELD_TYPES[sent.datatype - 1], self._dtype[name].shape

    def _converted(self, sent: np.ndarray) -> np.ndarray:
        rows = np.zeros(len(sent), self._dtype)
        with np.errstate(invalid="ignore", over="ignore"):
            for name in self._fields:
                rows[name] = (
                    sent[name] if name in (sent.dtype.names or ()) else self._defaults[name]
                )
        return rows


def _fields_of(dtype: np.dtype) -> dict[str, _Field]:
    fields = {}
    for name, (kind, offset, *_) in (dtype.fields or {}).items():
        code = "u1" if kind.base.kind == "b" else kind.base.str[1:]
        fields[name] = _Field(offset, _FIELD_TYPES.index(code) + 1, math.prod(kind.shape))
    return fields

"""MCAP files. The libraries unpack a chunk whatever its size, so chunks are unpacked here."""

import dataclasses
import heapq
import itertools
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import IO, Any

from mcap import records
from mcap.exceptions import RecordLengthLimitExceeded
from mcap.reader import SeekingReader
from mcap.stream_reader import StreamReader, breakup_chunk
from mcap.summary import Summary

from feature_matching_ros.recordings.bags.limits import MAX_CHUNK_BYTES, check_chunk_size, unpacked
from feature_matching_ros.recordings.recording import Message


def read_index(file: Path) -> Summary | None:
    """None unless the file ends in a complete summary."""
    with file.open("rb") as stream:
        try:
            summary = SeekingReader(stream, record_size_limit=file.stat().st_size).get_summary()
        except Exception:  # The library has many ways to fail on damaged bytes.
            return None
    is_complete = summary and summary.chunk_indexes and summary.schemas and summary.channels
    has_counts = summary and summary.statistics and summary.statistics.channel_message_counts
    return summary if is_complete and has_counts else None


def count_messages(index: Summary) -> list[tuple[str, str, int]]:
    """Each channel's topic, type and count."""
    counts = index.statistics.channel_message_counts if index.statistics else {}
    return [(*names, counts.get(channel, 0)) for channel, names in _channels(index).items()]


def indexed_messages(file: Path, index: Summary, topics: Collection[str]) -> Iterator[Message]:
    """In the order of their log times. Chunks without these topics are not read."""
    wanted = {channel: names for channel, names in _channels(index).items() if names[0] in topics}
    waiting: list[tuple[int, int, Message]] = []
    numbers, waiting_bytes = itertools.count(), 0
    with file.open("rb") as stream:
        for chunk in sorted(index.chunk_indexes, key=lambda each: each.message_start_time):
            if chunk.message_index_offsets and wanted.keys().isdisjoint(
                chunk.message_index_offsets
            ):
                continue
            while waiting and (
                waiting[0][0] <= chunk.message_start_time or waiting_bytes > MAX_CHUNK_BYTES
            ):
                waiting_bytes -= len(waiting[0][2].data)
                yield heapq.heappop(waiting)[2]
            stream.seek(chunk.chunk_start_offset)
            for record in _unpacked_records(next(_records(file, stream, skip_magic=True))):
                if isinstance(record, records.Message) and record.channel_id in wanted:
                    message = Message(*wanted[record.channel_id], record.data)
                    heapq.heappush(waiting, (record.log_time, next(numbers), message))
                    waiting_bytes += len(record.data)
    yield from (message for _, _, message in sorted(waiting))


def scanned_messages(file: Path) -> Iterator[Message]:
    """Reads from the start, and raises where the damage is."""
    types: dict[int, str] = {}
    channels: dict[int, tuple[str, str]] = {}
    with file.open("rb") as stream:
        for record in itertools.chain.from_iterable(map(_unpacked_records, _records(file, stream))):
            if isinstance(record, records.Schema):
                types[record.id] = record.name
            elif isinstance(record, records.Channel):
                channels[record.id] = record.topic, types.get(record.schema_id, "")
            elif isinstance(record, records.Message):
                yield Message(*channels[record.channel_id], record.data)


def _channels(index: Summary) -> dict[int, tuple[str, str]]:
    return {
        channel.id: (channel.topic, getattr(index.schemas.get(channel.schema_id), "name", ""))
        for channel in index.channels.values()
    }


def _records(file: Path, stream: IO[bytes], skip_magic: bool = False) -> Iterator[Any]:
    file_bytes = file.stat().st_size
    limit = min(file_bytes, MAX_CHUNK_BYTES)
    try:
        yield from StreamReader(
            stream, skip_magic, emit_chunks=True, record_size_limit=limit
        ).records
    except RecordLengthLimitExceeded:
        stream.seek(-8, 1)
        length = int.from_bytes(stream.read(8), "little")
        if length < file_bytes:  # a longer one is damage
            check_chunk_size(length)
        raise


def _unpacked_records(record: Any) -> list[Any]:
    if not isinstance(record, records.Chunk):
        return [record]
    data = unpacked(record.compression, record.data)
    return breakup_chunk(dataclasses.replace(record, compression="", data=data), validate_crc=True)

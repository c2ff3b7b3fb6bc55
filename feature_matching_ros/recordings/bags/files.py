"""The messages in a bag's files. Files that were cut off give what they hold."""

import collections
import contextlib
import itertools
import sqlite3
import tempfile
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import natsort
import yaml
from mcap.summary import Summary
from rosbags import rosbag1, rosbag2
from rosbags.serde import SerdeError

from feature_matching_ros.recordings.bags import mcap_files
from feature_matching_ros.recordings.bags.limits import TooLargeError, unpack_file, unpacked
from feature_matching_ros.recordings.bags.types import as_compressed_image, typestore
from feature_matching_ros.recordings.recording import Message
from feature_matching_ros.support.errors import InputError

_ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"  # no CDR message starts so
_ROS1_MAGICS = {b"BZh": "bz2", b"\x04\x22\x4d": "lz4"}


class Topic(NamedTuple):
    type_name: str
    message_count: int


class Bag:
    """A ROS 2 or ROS 1 bag in one or more files. `metadata.yaml` is not needed, as a recorder
    writes it last."""

    def __init__(self, path: Path, files: list[Path]) -> None:
        self.path, self._files = path, natsort.natsorted(files, key=str)
        self.is_ros1 = self._files[0].suffix == ".bag"
        self.warnings: list[str] = []
        self._unpacked: tuple[Path, Any] | None = None
        self._mcap_indexes: dict[Path, Summary | None] = {}
        self.topics: dict[str, Topic] = {}
        for file in self._files:
            for name, type_name, count in self._count(file):
                before = self.topics.get(name, Topic(type_name, 0)).message_count
                if count:
                    self.topics[name] = Topic(type_name, before + count)
        if not self.topics:
            raise InputError("; ".join([f"{path} holds no messages", *self.warnings]))
        if path.is_dir() and not self.is_ros1:
            self._check_metadata(path / "metadata.yaml")

    def read(self, topics: Collection[str]) -> Iterator[Message]:
        """The messages of these topics, in the order of their recording."""
        for file in self._files:
            yield from self._read_file(file, topics)

    def messages(self, topic: str) -> Iterator[Any]:
        """A topic's messages, deserialised."""
        return self.readable(self.read([topic]))

    def first_messages(self, topic: str, count: int = 5) -> Iterator[Any]:
        # Asking for more than there are would read the whole bag.
        count = min(count, self.topics[topic].message_count) if topic in self.topics else 0
        return self.readable(itertools.islice(self.read([topic]), count))

    def readable(self, messages: Iterable[Message]) -> Iterator[Any]:
        """Deserialises messages, and skips the corrupt ones with a warning."""
        for message in messages:
            try:
                yield self.deserialise(message)
            except InputError as error:
                self.warn(f"{error}, and is skipped")

    def deserialise(self, message: Message) -> Any:
        types, data = typestore(is_ros1=self.is_ros1), message.data
        read = types.deserialize_ros1 if self.is_ros1 else types.deserialize_cdr
        try:
            return as_compressed_image(message.type_name, read(data, message.type_name))
        except (SerdeError, ValueError, KeyError) as error:
            raise InputError(f"a message on {message.topic} is corrupt") from error

    def as_ros2(self, message: Message) -> Message:
        if not self.is_ros1:
            return message
        data = typestore(is_ros1=True).ros1_to_cdr(message.data, message.type_name)
        return message._replace(data=bytes(data))

    def _count(self, file: Path) -> list[tuple[str, str, int]]:
        if index := self._mcap_index(file):
            return mcap_files.count_messages(index)
        with contextlib.ExitStack() as stack:
            if reader := self._indexed(file, stack):
                return [(each.topic, each.msgtype, each.msgcount) for each in reader.connections]
        counts = collections.Counter(message[:2] for message in self._read_file(file, None))
        return [(*topic, count) for topic, count in counts.items()]

    def _read_file(self, file: Path, topics: Collection[str] | None) -> Iterator[Message]:
        with contextlib.ExitStack() as stack:
            if topics is not None and (index := self._mcap_index(file)):
                messages = mcap_files.indexed_messages(self._plain(file), index, topics)
            elif reader := self._indexed(file, stack):
                messages = _by_index(reader, topics)
            else:
                messages = _scanned(self._plain(file))
            try:
                for message in messages:
                    if topics is None or message.topic in topics:
                        yield _decompressed(message)
            except TooLargeError as error:
                raise InputError(f"{file}: {error}") from error
            except Exception:  # Each library has many ways to fail on damaged bytes.
                self.warn(f"{file} is cut off or damaged: only what comes before that is used")

    def _mcap_index(self, file: Path) -> Summary | None:
        if ".mcap" in file.suffixes and file not in self._mcap_indexes:
            self._mcap_indexes[file] = mcap_files.read_index(self._plain(file))
        return self._mcap_indexes.get(file)

    def _indexed(self, file: Path, stack: contextlib.ExitStack) -> Any:
        """An open reader of `rosbags`. None for MCAP, and if the file has no index to trust."""
        plain = self._plain(file)
        if plain.suffix == ".mcap":
            return None
        if _has_log(plain):
            self.warn(f"{file} was not closed by its recorder: it may be cut off")
            return None
        try:
            return stack.enter_context((rosbag1 if self.is_ros1 else rosbag2).Reader(plain))
        except PermissionError:
            raise
        except Exception as error:  # as above
            if self.is_ros1:
                raise InputError(
                    f"{file} cannot be read ({error}): try `rosbag reindex`"
                ) from error
            return None

    def _plain(self, file: Path) -> Path:
        """Unpacks a compressed file, keeping only one at a time."""
        if file.suffix != ".zstd":
            return file
        if self._unpacked is None or self._unpacked[0] != file:
            self._unpacked = file, tempfile.NamedTemporaryFile(suffix=Path(file.stem).suffix)  # noqa: SIM115
            unpack_file(file, self._unpacked[1])
            self._unpacked[1].flush()
        return Path(self._unpacked[1].name)

    def _check_metadata(self, metadata: Path) -> None:
        try:
            fields = yaml.safe_load(metadata.read_bytes())["rosbag2_bagfile_information"]
            listed = [self.path / Path(name).name for name in fields["relative_file_paths"]]
        except (OSError, yaml.YAMLError, KeyError, TypeError):
            self.warn(f"{metadata} is missing or unreadable: the recording may be cut off")
            return
        for file in listed:
            if not file.exists():
                self.warn(f"{file} is missing from the bag")

    def warn(self, warning: str) -> None:
        if warning not in self.warnings:
            self.warnings.append(warning)


def _by_index(reader: Any, topics: Collection[str] | None) -> Iterator[Message]:
    if isinstance(reader, rosbag1.Reader):  # which would unpack a chunk of any size
        reader.chunks = {
            at: chunk._replace(decompressor=_unpacked_ros1) for at, chunk in reader.chunks.items()
        }
    if wanted := [each for each in reader.connections if topics is None or each.topic in topics]:
        for connection, _, data in reader.messages(wanted):
            yield Message(connection.topic, connection.msgtype, data)


def _unpacked_ros1(chunk: bytes) -> bytes:
    return unpacked(_ROS1_MAGICS.get(chunk[:3], ""), chunk)


def _decompressed(message: Message) -> Message:
    if message.data[:4] != _ZSTD_MAGIC:
        return message
    return message._replace(data=unpacked("zstd", message.data))


def _has_log(file: Path) -> bool:
    """Whether SQLite's write-ahead log holds messages that the file lacks."""
    log = file.with_name(f"{file.name}-wal")
    return log.is_file() and log.stat().st_size > 0


def _scanned(file: Path) -> Iterator[Message]:
    """Reads from the start, and raises where the damage is."""
    return mcap_files.scanned_messages(file) if file.suffix == ".mcap" else _scanned_sqlite(file)


def _scanned_sqlite(file: Path) -> Iterator[Message]:
    address = f"{file.resolve().as_uri()}?{'mode=ro' if _has_log(file) else 'immutable=1'}"
    with contextlib.closing(sqlite3.connect(address, uri=True)) as database:
        database.execute("PRAGMA writable_schema = ON")  # accepts a file shorter than it says
        topics = {row[0]: row[1:] for row in database.execute("SELECT id, name, type FROM topics")}
        for topic_id, data in database.execute("SELECT topic_id, data FROM messages ORDER BY id"):
            name, type_name = topics[topic_id]
            yield Message(name, type_name, data)

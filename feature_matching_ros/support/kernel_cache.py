"""The folders of compiled kernels, which can be neither stale nor damaged when Numba reads them.

Numba notices a change in a kernel's own file, but not in a callee's. So a kernel's folder is named
after the source of its module and of every module of ours that it depends on. Numba also trusts
its files, which a power cut can leave half written. So each folder has a checksum.
"""

import contextlib
import fcntl
import functools
import hashlib
import os
import tempfile
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from feature_matching_ros.support.imports import dependencies, source

_thread_lock = threading.RLock()  # a file's lock keeps out only other processes
_written_folders: set[Path] = set()


@functools.cache
def cache_root() -> Path:
    """Where compiled kernels are kept: the first of these folders that we own and can write."""
    home_cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    for folder in (
        Path(os.environ.get("NUMBA_CACHE_DIR") or home_cache) / "feature_matching_ros",
        Path(tempfile.gettempdir()) / f"feature_matching_ros-{os.getuid()}",
    ):
        try:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        except OSError:
            continue
        if os.access(folder, os.W_OK) and folder.stat().st_uid == os.getuid():
            return folder
    return Path(tempfile.mkdtemp(prefix="feature_matching_ros-"))


def folder_of(function: Callable[..., Any]) -> Path:
    return cache_root() / _fingerprint(function.__module__) / function.__qualname__


def has_compiled() -> bool:
    """Whether this process has compiled a kernel, and not only loaded some."""
    return bool(_written_folders)


@contextlib.contextmanager
def verified(folder: Path | None) -> Iterator[None]:
    """Hold this while Numba loads or compiles a kernel. None is for one that is not cached.

    A damaged folder is emptied first. Processes take turns, so they compile a kernel only once.
    """
    with _thread_lock:
        if folder is None:
            yield
            return
        folder.mkdir(parents=True, exist_ok=True)
        with open(folder / "checksum", "a+b", buffering=0) as record:
            fcntl.lockf(record, fcntl.LOCK_EX)
            record.seek(0)
            if record.read() != (before := _checksum(folder)):
                for file in _cached_files(folder):
                    file.unlink(missing_ok=True)
                before = b""
            yield
            if (after := _checksum(folder)) != before:
                _written_folders.add(folder)
                record.truncate(0)
                record.write(after)


def _cached_files(folder: Path) -> list[Path]:
    return sorted(folder.glob("*/*.nb[ic]"))


def _checksum(folder: Path) -> bytes:
    return hashlib.sha256(b"".join(map(Path.read_bytes, _cached_files(folder)))).digest()


@functools.cache
def _fingerprint(module: str) -> str:
    return hashlib.sha256(b"".join(map(source, sorted(dependencies(module))))).hexdigest()[:16]

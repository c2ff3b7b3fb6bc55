"""Files that are written whole or not at all."""

import contextlib
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from feature_matching_ros.support.errors import InputError


def check_output(path: Path, inputs: Iterable[Path] = ()) -> None:
    """Refuses to replace a folder, a device or one of the inputs."""
    if not path.exists():
        return
    if not path.is_file():
        raise InputError(f"the output must be a file, and {path} is a folder or a device")
    if any(each.exists() and path.samefile(each) for each in inputs):
        raise InputError(f"{path} is one of the inputs: the output would overwrite it")


@contextlib.contextmanager
def written_whole(path: str | Path) -> Iterator[Path]:
    """Yields a path to write to, which replaces `path` only if the block ends well.

    It keeps the suffix, from which many libraries choose their format.
    """
    check_output(path := Path(path))
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.stem}.{os.getpid()}.partial{path.suffix}")
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)

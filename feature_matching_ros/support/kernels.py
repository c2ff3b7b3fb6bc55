"""Numba kernels, compiled one way and cached where they cannot go stale.

Numba notices a change in a kernel's own file, but not in a callee's. So each module's kernels are
cached in a folder named after its source and that of every module of ours that it imports.
"""

import functools
import hashlib
import os
import re
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba

from feature_matching_ros.support.tuple_dispatch import IS_NEEDED, TupleDispatcher

Function = TypeVar("Function", bound=Callable[..., Any])

_SOURCE_ROOT = Path(__file__).parents[2]
_OWN_IMPORT = re.compile(rb"^from (feature_matching_ros[\w.]*) import (\w*)", re.MULTILINE)
# Everything in `fastmath` but the promise that no value is NaN or infinite.
FAST_MATH = ("nsz", "arcp", "contract", "afn", "reassoc")
BORROWING: dict[str, Any] = {"_nrt": False}


def compile_kernel(function: Function, signature: Any = None, **options: Any) -> Function:
    """`kernel`, with an explicit signature or Numba options of its own."""
    defaults = {"nogil": True, "cache": True, "error_model": "numpy", "fastmath": set(FAST_MATH)}
    defaults["no_cfunc_wrapper"] = True  # nothing calls them from C, and it compiles faster
    defaults["_nrt"] = True  # or a callee would inherit `BORROWING` from its first caller
    users_folder = numba.config.CACHE_DIR
    numba.config.CACHE_DIR = str(cache_root() / _fingerprint(function.__module__))
    try:
        compiled = numba.njit(signature, **(defaults | options))(function)
    finally:
        numba.config.CACHE_DIR = users_folder
    if IS_NEEDED and signature is None and compiled is not function:  # as under NUMBA_DISABLE_JIT
        compiled.__class__ = TupleDispatcher
    return cast(Function, compiled)


def kernel(function: Function) -> Function:
    """Compiles a hot loop. It checks no bounds: its caller checks the input."""
    return compile_kernel(function)


def inlined(function: Function) -> Function:
    """Compiles a small helper into the kernels that call it."""
    return compile_kernel(function, forceinline=True, cache=False)


def borrowing(function: Function) -> Function:
    """A kernel that makes no array, and so need not count references to those that it is given."""
    return compile_kernel(function, **BORROWING)


def compile_closure(function: Function, captured: Callable[..., Any], **options: Any) -> Function:
    """Compiles a closure over the kernel `captured`. Only a kernel that calls it can be cached."""
    # Machine code is linked by name, so each closure needs a name of its own.
    function.__qualname__ += f".{captured.__module__}.{captured.__name__}"
    options |= {"cache": False, "no_cpython_wrapper": True}
    return compile_kernel(function, **options)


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


@functools.cache
def _fingerprint(module: str) -> str:
    reached, waiting = set(), [module]
    while waiting:
        if (name := waiting.pop()) not in reached:
            reached.add(name)
            for package, first_name in _OWN_IMPORT.findall(_source(name)):
                waiting += [package.decode(), f"{package.decode()}.{first_name.decode()}"]
    return hashlib.sha256(b"".join(map(_source, sorted(reached)))).hexdigest()[:16]


@functools.cache
def _source(module: str) -> bytes:
    path = _SOURCE_ROOT.joinpath(*module.split("."))
    file = path / "__init__.py" if path.is_dir() else path.with_suffix(".py")
    return file.read_bytes() if file.is_file() else b""

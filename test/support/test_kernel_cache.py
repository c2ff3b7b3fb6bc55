import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import feature_matching_ros

HEAD = "from feature_matching_ros.support.kernels import kernel\n"
EXPORTS = """
from typing import TYPE_CHECKING
from feature_matching_ros.support.imports import lazy_exports
if TYPE_CHECKING:
    from feature_matching_ros.tools.callee import inner
    from feature_matching_ros.tools.unused import other
__getattr__ = lazy_exports(__name__)
"""
CALLER = """
from feature_matching_ros.tools import (
    first,
    second,
    inner as renamed,
)
@kernel
def outer(): return renamed() + second.TENS
"""
SCRIPT = """
from feature_matching_ros.caller import outer
from feature_matching_ros.support.kernel_cache import has_compiled
print(outer(), has_compiled())
"""


@pytest.fixture
def tools(tmp_path):
    """A sub-package of a small copy of the project, whose kernel `outer` uses it."""
    package = tmp_path / "feature_matching_ros"
    shutil.copytree(Path(feature_matching_ros.__file__).parent / "support", package / "support")
    (package / "__init__.py").touch()
    (package / "caller.py").write_text(HEAD + CALLER)
    (tools := package / "tools").mkdir()
    (tools / "__init__.py").write_text(EXPORTS)
    (tools / "first.py").write_text("pass")
    (tools / "second.py").write_text("TENS = 10")
    (tools / "unused.py").write_text("raise ImportError")
    (tools / "callee.py").write_text(f"{HEAD}@kernel\ndef inner(): return 1")
    return tools


def run(folder, **settings):
    """The kernel's result, and whether it had to be compiled."""
    environment = os.environ | {"NUMBA_CACHE_DIR": str(folder / "cache")} | settings
    command = [sys.executable, "-Bc", SCRIPT]
    return subprocess.check_output(command, cwd=folder, env=environment, text=True).strip()


def test_the_key_follows_each_imported_name_and_nothing_else(tools, tmp_path):
    assert run(tmp_path) == "11 True"
    (tools / "unused.py").write_text("raise SystemExit")
    assert run(tmp_path) == "11 False"
    (tools / "callee.py").write_text(f"{HEAD}@kernel\ndef inner(): return 2")
    assert run(tmp_path) == "12 True"
    (tools / "second.py").write_text("TENS = 20")
    assert run(tmp_path) == "22 True"


def test_a_copy_of_the_source_needs_no_compiling(tools, tmp_path):
    run(tmp_path)
    shutil.copytree(tools.parent, tmp_path / "copy" / tools.parent.name, copy_function=shutil.copy)
    assert run(tmp_path / "copy", NUMBA_CACHE_DIR=str(tmp_path / "cache")) == "11 False"


def test_a_damaged_cache_is_rebuilt(tools, tmp_path):
    run(tmp_path)
    (code,), (index,) = tmp_path.rglob("*outer*.nbc"), tmp_path.rglob("*inner*.nbi")
    index.write_bytes(b"")
    with code.open("r+b") as file:
        file.seek(500)
        file.write(bytes(1000))
    assert run(tmp_path) == "11 True"
    assert run(tmp_path) == "11 False"


def test_a_cache_that_cannot_be_written_moves_to_the_temporary_folder(tools, tmp_path):
    (temporary := tmp_path / "temporary").mkdir()
    settings = {"NUMBA_CACHE_DIR": "/dev/null/cache", "TMPDIR": str(temporary)}
    assert [run(tmp_path, **settings) for _ in range(2)] == ["11 True", "11 False"]
    assert list(temporary.rglob("*outer*.nbc"))

"""Reads this project's import statements, for lazy exports and for the key of the kernel cache."""

import ast
import functools
import importlib
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

_SOURCE_ROOT = Path(__file__).parents[2]
_FIRST_DEFINITION = re.compile(rb"\n\n\n(?:@|def |class )")  # the linter keeps imports above it


def lazy_exports(package: str) -> Callable[[str], Any]:
    """A package's `__getattr__`. It imports on first use the names under `if TYPE_CHECKING:`.

    Importing one module of the package then loads no other, which saves time and memory.
    """

    def import_name(name: str) -> Any:
        module, original_name = _imports(package).get(name, (package, name))
        if module == package:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        return getattr(importlib.import_module(module), original_name)

    return import_name


def dependencies(module: str) -> set[str]:
    """The module, and each of ours that defines a name which it imports, directly or not."""
    found, waiting = set(), [module]
    while waiting:
        if (name := waiting.pop()) not in found:
            found.add(name)
            waiting += [_defining_module(*origin) for origin in _imports(name).values()]
    return found


@functools.cache
def source(module: str) -> bytes:
    """Empty if the project has no such module."""
    path = _SOURCE_ROOT.joinpath(*module.split("."))
    file = path / "__init__.py" if path.is_dir() else path.with_suffix(".py")
    return file.read_bytes() if file.is_file() else b""


def _defining_module(module: str, name: str) -> str:
    """Follows re-exports, so that one name does not stand for its whole package."""
    origin = _imports(module).get(name, (module, name))
    if origin != (module, name):
        return _defining_module(*origin)
    return f"{module}.{name}" if source(f"{module}.{name}") else module


@functools.cache
def _imports(module: str) -> dict[str, tuple[str, str]]:
    """Each global name that comes from our modules, with that module and its name there."""
    return {
        alias.asname or alias.name: (node.module, alias.name)
        for node in ast.walk(ast.parse(_FIRST_DEFINITION.split(source(module), 1)[0]))
        if isinstance(node, ast.ImportFrom) and node.module and source(node.module)
        for alias in node.names
    }

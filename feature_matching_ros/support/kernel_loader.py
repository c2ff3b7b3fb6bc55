"""Numba's cache of one kernel, made quicker to load from and independent of the source's path.

This module imports private parts of Numba, so import it only under releases that it was tried with.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
import numpy as np
from numba.core.caching import FunctionCache, IndexDataCacheFile
from numba.core.runtime import rtsys


class KernelLoader(FunctionCache):
    """`folder` must be named after the source, whose path and time of change then do not count."""

    def __init__(self, function: Callable[..., Any], folder: Path) -> None:
        super().__init__(function)
        self._cache_path = str(folder / f"numba-{numba.__version__}-numpy-{np.__version__}")
        self._cache_file = IndexDataCacheFile(self._cache_path, self._impl.filename_base, "")

    def load_overload(self, signature: Any, context: Any) -> Any:
        """Numba's own first sets up its whole compiler, which is a third of a node's start."""
        rtsys.initialize(context)
        return self._load_overload(signature, context)

    def save_overload(self, signature: Any, result: Any) -> None:
        Path(self._cache_path).mkdir(exist_ok=True)
        super().save_overload(signature, result)

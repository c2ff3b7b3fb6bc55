"""Lets Python pass tuples to kernels under Numba before 0.68, such as Humble's.

Numba looks an argument's type up by a fingerprint. Older releases leave the first 40 bytes of a
longer one unset, and a named tuple's is longer. Most such calls then leak an entry of that table,
and two types that differ only in those bytes can be taken for each other.

This module imports private parts of Numba, so import it only under those releases.
"""

import inspect
from collections.abc import Callable, Hashable
from typing import Any

from numba._dispatcher import compute_fingerprint
from numba.core.registry import CPUDispatcher


class TupleDispatcher(CPUDispatcher):
    """Chooses the machine code itself when it is given a tuple."""

    def __call__(self, *arguments: Any, **named: Any) -> Any:
        code = self.py_func.__code__
        folded, count = arguments, code.co_argcount
        if code.co_flags & inspect.CO_VARARGS:
            folded, count = (*arguments[:count], arguments[count:]), count + 1
        has_tuple = any(isinstance(argument, tuple) for argument in folded)
        if not (has_tuple and len(folded) == count and not named):
            return super().__call__(*arguments, **named)
        entries: dict[Hashable, Callable[..., Any]] = self.__dict__.setdefault("_entries", {})
        if (key := _type_key(folded)) not in entries:
            entries[key] = self._compile_for_args(*folded)
        return entries[key](*folded)


def _type_key(value: Any) -> Hashable:
    if isinstance(value, tuple):
        return type(value), *map(_type_key, value)
    return compute_fingerprint(value)

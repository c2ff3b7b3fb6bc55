"""Decorators that compile hot loops with Numba, all with the same options and the same cache."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

from feature_matching_ros.support import kernel_cache

Function = TypeVar("Function", bound=Callable[..., Any])

# Everything in `fastmath` but the promise that no value is NaN or infinite.
FAST_MATH = ("nsz", "arcp", "contract", "afn", "reassoc")
BORROWING: dict[str, Any] = {"_nrt": False}


def compile_kernel(function: Function, **options: Any) -> Function:
    """`kernel`, with Numba options of its own."""
    if numba.config.DISABLE_JIT:
        return function
    defaults = {"nogil": True, "cache": True, "error_model": "numpy", "fastmath": set(FAST_MATH)}
    defaults["no_cfunc_wrapper"] = True  # nothing calls them from C, and it compiles faster
    defaults["_nrt"] = True  # or a callee would inherit `BORROWING` from its first caller
    options = defaults | options
    folder = kernel_cache.folder_of(function) if options["cache"] else None
    users_folder = numba.config.CACHE_DIR
    numba.config.CACHE_DIR = str(folder or users_folder)
    try:
        dispatcher = numba.njit(**options | {"cache": False})(function)
        if folder and numba.version_info.short <= (0, 68):
            from feature_matching_ros.support.kernel_loader import KernelLoader

            dispatcher._cache = KernelLoader(function, folder)
        elif folder:
            dispatcher.enable_caching()
    finally:
        numba.config.CACHE_DIR = users_folder
    if numba.version_info.short < (0, 68):
        from feature_matching_ros.support.tuple_dispatch import TupleDispatcher

        dispatcher.__class__ = TupleDispatcher
    load_or_compile = dispatcher.compile

    def compile_with_verified_cache(signature: Any) -> Any:
        with kernel_cache.verified(folder):
            return load_or_compile(signature)

    dispatcher.compile = compile_with_verified_cache
    return cast(Function, dispatcher)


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

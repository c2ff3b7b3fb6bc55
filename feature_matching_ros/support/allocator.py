"""Tunes glibc's allocator in our own processes. Library users keep their settings."""

import ctypes

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # from malloc.h
_LARGEST_KEPT_BYTES = 32 * 2**20  # the most that glibc allows


def keep_freed_memory() -> None:
    """By default a frame's buffers may go back to the system, and the next frame faults them in
    again. At 1080p that took a third of the odometry's time."""
    libc = ctypes.CDLL(None)
    libc.mallopt(_M_MMAP_THRESHOLD, _LARGEST_KEPT_BYTES)
    libc.mallopt(_M_TRIM_THRESHOLD, 2 * _LARGEST_KEPT_BYTES)

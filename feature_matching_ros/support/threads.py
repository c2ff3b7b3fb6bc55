"""Limits BLAS and OpenCV to one thread in our own processes. Library users keep their settings."""

import os

# Idle BLAS and OpenCV workers spin, and burn more CPU than our work takes.
ONE_THREAD = dict.fromkeys(
    ("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENCV_FOR_THREADS_NUM"), "1"
)


def use_one_thread() -> None:
    """Call before NumPy or OpenCV is imported, which is when they read these."""
    os.environ.update(ONE_THREAD)

"""Compares the gyro with the rotations that the camera measured, at every likely time offset."""

from typing import NamedTuple

import numpy as np

MAX_TIME_OFFSET_S = 0.15
_OFFSETS_S = np.linspace(-MAX_TIME_OFFSET_S, MAX_TIME_OFFSET_S, 61)
_MAX_BIAS = 0.15  # rad/s, about each axis
_LEAST_FRAMES = 5
_CAMERA_NOISE, _CAMERA_SIGMAS = 0.001, 2.0  # a frame's rotation errs by the more: rad, or sigmas
_LEAST_RATE = 0.04  # rad/s: a smaller misfit may be vibration, and says nothing of the mount
_MISFIT_SHARE = 0.35  # of the rotation that the two sensors measure


class Alignment(NamedTuple):
    fault: str  # empty if the two agree
    offset_s: float  # to add to the present time offset; 0 unless that fits much worse


def align(samples: np.ndarray, rotations: np.ndarray) -> Alignment | None:
    """None where there is too little rotation to tell.

    `rotations` has rows of a start and an end on the IMU's clock, a rotation vector, and
    its variance.
    """
    if len(samples) < 2 or len(rotations) < _LEAST_FRAMES:
        return None
    stamps, periods = samples[:, 0], np.diff(samples[:, 0])
    # Only the frames after the last gap in the samples, and with room for the offsets.
    start = stamps[1:][periods > 0.1].max(initial=stamps[0]) + MAX_TIME_OFFSET_S
    rotations = rotations[
        (rotations[:, 0] >= start) & (rotations[:, 1] <= stamps[-1] - MAX_TIME_OFFSET_S)
    ]
    if len(rotations) < _LEAST_FRAMES:
        return None
    angles = np.cumsum((samples[1:, 1:4] + samples[:-1, 1:4]) * periods[:, None] / 2, axis=0)
    ends = rotations[:, :2].T[:, None] + _OFFSETS_S[:, None]
    at_ends = np.stack([np.interp(ends, stamps[1:], axis) for axis in angles.T], axis=-1)
    seconds = rotations[:, 1:2] - rotations[:, :1]
    by_gyro, by_camera = at_ends[1] - at_ends[0], rotations[:, 2:5]
    biases = ((by_gyro - by_camera).sum(axis=1) / seconds.sum()).clip(-_MAX_BIAS, _MAX_BIAS)
    by_gyro = by_gyro - biases[:, None] * seconds
    misfits = np.square(by_gyro - by_camera).sum(axis=(1, 2))
    best, present = int(misfits.argmin()), len(_OFFSETS_S) // 2
    noise = np.maximum(_CAMERA_NOISE**2, _CAMERA_SIGMAS**2 * rotations[:, 5]).sum()
    gyro_energy, camera_energy = (
        np.square(each - each.mean(axis=0)).sum() for each in (by_gyro[best], by_camera)
    )
    energy = max(gyro_energy, camera_energy)
    if misfits[best] > _MISFIT_SHARE**2 * energy + noise + np.square(_LEAST_RATE * seconds).sum():
        if np.square(by_gyro[best]).sum() > 20**2 * np.square(by_camera).sum():
            return Alignment("its gyro reads far too much: is it in degrees a second?", 0.0)
        cause = "its gyro disagrees with the camera: is its mount wrong, or an axis flipped?"
        return Alignment(cause, 0.0)
    if energy < 10 * noise:
        return None
    is_better = abs(best - present) > 1 and misfits[best] < (misfits[present] - noise / 2) / 2
    return Alignment("", float(_OFFSETS_S[best]) if is_better else 0.0)

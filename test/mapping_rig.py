"""Drives through the mapper, with odometry whose errors the test chooses."""

import functools

import numpy as np
from map_scenes import images_of

from feature_matching_ros.geometry import poses
from feature_matching_ros.localization import OdometryReading
from feature_matching_ros.simulation import Drive

LAP = Drive(rate_hz=4)
UNKNOWN = np.full(6, 1e6)


@functools.lru_cache(400)
def _rendered(drive, index):
    frame = drive[index]
    return frame.left, frame.right


def feed(mapper, *arguments, **options):
    """Returns each frame's live pose, or None, and the odometry's last pose. See `steps`."""
    frames = [(mapper.pose(), odom) for odom in steps(mapper, *arguments, **options)]
    return [found and found[0] for found, _ in frames], frames[-1][1]


def steps(
    mapper,
    drive,
    indices=None,
    start_s=0.0,
    rotation_scale=1.0,
    odom=None,
    mono=False,
    offset_px=0,
    variance=0.0,
):
    """Gives the mapper one frame at a time, and yields the odometry's pose."""
    odom, last = np.eye(4) if odom is None else odom, None
    for count, index in enumerate(range(len(drive)) if indices is None else indices):
        stamp, truth = start_s + count / drive.rate_hz, drive[index].world_from_base
        step = np.zeros(6) if last is None else poses.log(poses.inverse(last) @ truth)
        step[3:] *= rotation_scale
        odom, last = odom @ poses.exp(step), truth
        variances = np.full(6, variance) if count else UNKNOWN
        mapper.add_odometry(OdometryReading(stamp, odom, step * drive.rate_hz, variances))
        if mapper.wants_keyframe:
            left, right = _rendered(drive, index)
            images = images_of(drive.camera, left, None if mono else np.roll(right, offset_px, 1))
            mapper.add_keyframe(stamp, images, drive.base_from_camera)
        yield odom


def in_map(drive, index, first=LAP):
    """The true pose of the base, in the map that `first` began."""
    return poses.inverse(first[0].world_from_base) @ drive[index].world_from_base

"""Checks that a stamp is in seconds. Passing nanoseconds is a common mistake."""

from feature_matching_ros.support.errors import InputError

_MAX_STAMP_S = 1e10


def check_stamp(stamp: float, name: str = "the stamp") -> None:
    if not abs(stamp) < _MAX_STAMP_S:
        raise InputError(f"{name} is {stamp:g}: is that in seconds?")

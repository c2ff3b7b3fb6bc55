"""Carries each track's exact point from its template into the new keypoint's patch."""

import numpy as np

from feature_matching_ros.support.kernels import borrowing, inlined
from feature_matching_ros.support.lanes import WINDOW, load, store
from feature_matching_ros.tracking.alignment import AlignmentPrior, align
from feature_matching_ros.tracking.keypoints import PATCH, off_axis_factor

# A track keeps its template while that still fits, as each new one adds its error for good.
TEMPLATE = np.dtype(
    [
        ("offset_x", "f4"),  # of the track's point from the template's middle, in samples
        ("offset_y", "f4"),
        ("growth", "f4"),  # how much larger the surface now looks than in the template
        ("patch", "u1", (PATCH * PATCH,)),
    ]
)

_RIM = (PATCH - WINDOW) // 2
_MIN_CORRELATION = 0.8
_KEEP_CORRELATION = 0.97
_KEEP_GROWTH = 0.06
_GROWTH_SIGMA = 0.04
_TYPICAL_STEP_M = 1.0
_MOST_GROWTH = 0.3
_FLOW_SIGMA = 0.004  # of the flow: blur, and a rolling shutter
_DEFORMATION_PX = 1.0  # the error that a unit of growth brings, as few surfaces face the camera


@borrowing
def continue_tracks(
    keypoints: np.ndarray,
    partners: np.ndarray,
    old_matches: np.ndarray,
    old_templates: np.ndarray,
    next_id: int,
    matches: np.ndarray,
    templates: np.ndarray,
) -> int:
    """Fills in a match and a template for each keypoint, and returns the next free track id."""
    for index in range(len(keypoints)):
        keypoint, match, template = keypoints[index], matches[index], templates[index]
        _start(keypoint, match, template)
        old = partners[index]
        if old < 0 or not _continue(
            keypoint, old_matches[old], old_templates[old], match, template
        ):
            match["track_id"] = next_id
            next_id += 1
    return next_id


@inlined
def _start(keypoint: np.void, match: np.void, template: np.void) -> None:
    match["age"] = 0
    match["u"], match["v"] = keypoint["u"], keypoint["v"]
    match["previous_u"], match["previous_v"] = np.nan, np.nan
    match["x"], match["y"] = keypoint["x"], keypoint["y"]
    match["sigma"] = keypoint["sigma"]
    match["inverse_depth"] = keypoint["inverse_depth"]
    match["inverse_depth_sigma"] = keypoint["inverse_depth_sigma"]
    match["baseline"] = keypoint["baseline"]
    template["offset_x"], template["offset_y"], template["growth"] = 0, 0, 0
    _copy_patch(keypoint["patch"], template["patch"])


@inlined
def _continue(
    keypoint: np.void, old: np.void, old_template: np.void, match: np.void, template: np.void
) -> bool:
    growth, growth_sigma = _expected_growth(old, keypoint)
    found = align(
        old_template["patch"],
        _RIM * PATCH + _RIM,
        PATCH,
        keypoint["patch"],
        (PATCH, PATCH),
        (np.float32(_RIM), np.float32(_RIM)),
        AlignmentPrior(100.0, 0.0, 1.0, old_template["growth"] + growth, growth_sigma),
    )
    if not found.correlation > _MIN_CORRELATION:
        return False
    offset_x = found.x - _RIM + old_template["offset_x"] * (1 + found.amount)
    offset_y = found.y - _RIM + old_template["offset_y"] * (1 + found.amount)
    if abs(offset_x) > _RIM or abs(offset_y) > _RIM:
        return False
    step = keypoint["patch_step"]
    match["track_id"], match["age"] = old["track_id"], old["age"] + 1
    match["previous_u"], match["previous_v"] = old["u"], old["v"]
    match["u"] += offset_x * step
    match["v"] += offset_y * step
    match["x"] += offset_x * step / keypoint["fx"]
    match["y"] += offset_y * step / keypoint["fy"]
    variance = max(found.variance_x, found.variance_y)
    flow = np.hypot(match["u"] - old["u"], match["v"] - old["v"]) / step
    variance += (_DEFORMATION_PX * found.amount) ** 2 + (_FLOW_SIGMA * flow) ** 2
    per_sample = off_axis_factor(keypoint["x"], keypoint["y"]) * step / keypoint["fx"]
    match["sigma"] = np.sqrt(variance * per_sample**2 + keypoint["sigma"] ** 2)
    if found.correlation > _KEEP_CORRELATION and -_KEEP_GROWTH < found.amount < _KEEP_GROWTH:
        offset_x, offset_y = old_template["offset_x"], old_template["offset_y"]
        template["growth"] = found.amount
        _copy_patch(old_template["patch"], template["patch"])
    template["offset_x"], template["offset_y"] = offset_x, offset_y
    return True


@inlined
def _expected_growth(old: np.void, new: np.void) -> tuple[float, float]:
    """And its sigma. Two depths tell it, as far as they are surer than a typical step."""
    before, now = old["inverse_depth"], new["inverse_depth"]
    if not (before > 0 and now > 0):
        # Going straight ahead, it would be the flow over the distance from the middle.
        flow = np.hypot(new["x"] - old["x"], new["y"] - old["y"])
        return 0.0, _GROWTH_SIGMA + min(flow / (np.hypot(new["x"], new["y"]) + 1e-3), _MOST_GROWTH)
    typical = (_TYPICAL_STEP_M * before * now) ** 2
    noise = old["inverse_depth_sigma"] ** 2 + new["inverse_depth_sigma"] ** 2
    growth = (now / before - 1) * typical / (typical + noise)
    return min(max(growth, -_MOST_GROWTH), _MOST_GROWTH), _GROWTH_SIGMA


@inlined
def _copy_patch(source: np.ndarray, target: np.ndarray) -> None:
    for at in range(0, PATCH * PATCH, 64):
        store(target, at, load(source, at, 64))

"""A vehicle's position from its box: a Bayesian fit of a cuboid of unknown type and heading.

The posterior is summed over a grid of distances, a few vehicle types and a few headings. The cues
are the box's height and width, its bottom edge against the horizon, and any measured depths. An
edge at the image's border, or behind a nearer vehicle, only bounds the vehicle. All is in a level
frame at the camera, with x ahead and y to the left. A slope is y / x or z / x.
"""

import math

import numpy as np

from feature_matching_ros.support.kernels import borrowing, inlined

# In metres, each with its sigma. The roof begins `roof_inset` from each end.
VEHICLE_TYPES = np.array(
    [
        (4.1, 0.35, 1.70, 0.08, 1.50, 0.07, 0.9),  # car
        (4.5, 0.35, 1.82, 0.08, 1.78, 0.12, 0.5),  # SUV, minivan or pickup
        (5.2, 0.60, 1.95, 0.10, 2.30, 0.25, 0.2),  # van
        (8.0, 2.50, 2.50, 0.10, 3.40, 0.40, 0.0),  # truck or bus
    ],
    [
        (name, float)
        for name in (
            *("length", "length_sigma", "width", "width_sigma", "height", "height_sigma"),
            "roof_inset",
        )
    ],
)
# The probability of each type, for the detector's class "car" and for its class "truck".
TYPE_PRIORS = np.array([[0.79, 0.14, 0.06, 0.01], [0.04, 0.06, 0.25, 0.65]])
# This is added where the detector cannot decide: such a vehicle is mostly of a size in between.
_UNDECIDED_PRIORS = np.array([0.0, 0.2, 1.2, 0.0])
# Relative to the camera's heading: the cosine, the sine, the sigma in radians and the probability.
_HEADINGS = np.array(
    [
        (math.cos(math.radians(angle)), math.sin(math.radians(angle)), math.radians(sigma), prior)
        for angle, sigma, prior in (
            *((0, 2, 0.55), (90, 10, 0.15)),
            *((12, 6, 0.1), (-12, 6, 0.1), (45, 15, 0.05), (-45, 15, 0.05)),
        )
    ]
)
# The distance ahead to the vehicle's nearest corner. It is negative beside the camera.
GAPS_M = 2 * 1.025 ** np.arange(200) - 4
EDGE_SIGMA = 0.04  # of a box's edge, as a share of its size
# A box fits the outline, which is smaller than the cuboid's: the corners are round, and the lowest
# visible point lies behind the bumper.
_CORNER_RADIUS_M, _BOTTOM_INSET_M = 0.5, 0.3
_MIN_VISIBLE_M = 0.3
_NEGLIGIBLE = 1e-5

# One box. `horizon` is the slope at which the road under it vanishes.
OBSERVATION = np.dtype(
    [(name, float) for name in ("left", "top", "right", "bottom", "horizon", "horizon_sigma")]
    + [("truck_probability", float)]
    + [(f"is_cut_{side}", bool) for side in ("left", "top", "right", "bottom")]
    + [("is_hidden_left", bool), ("is_hidden_right", bool)],  # cut or occluded
    align=True,
)
# Sums over the posterior. The last three leave the horizon out, so that they can measure it.
MOMENTS = np.dtype(
    [
        (name, float)
        for name in (
            *("weight", "x", "y", "xx", "xy", "yy", "gap"),
            *("free_weight", "inverse_gap", "squared_inverse_gap"),
        )
    ]
)


@borrowing
def sum_posteriors(
    boxes: np.ndarray, depth_likelihoods: np.ndarray, camera_height_m: float, sums: np.ndarray
) -> None:
    """Adds to a row of MOMENTS for each OBSERVATION. The likelihoods are (n, len(GAPS_M))."""
    for index in range(len(boxes)):
        box, total, truck = boxes[index], sums[index], boxes[index].truck_probability
        for kind in range(len(VEHICLE_TYPES)):
            vehicle = VEHICLE_TYPES[kind]
            prior = (1 - truck) * TYPE_PRIORS[0, kind] + truck * TYPE_PRIORS[1, kind]
            prior += (4 * truck * (1 - truck)) ** 2 * _UNDECIDED_PRIORS[kind]
            for cell in range(len(GAPS_M)):
                gap = GAPS_M[cell]
                visible = _nearest_visible(box, vehicle, gap)
                seen_cell = cell
                while GAPS_M[seen_cell] < visible - 0.05 and seen_cell < len(GAPS_M) - 1:
                    seen_cell += 1
                by_size, by_horizon = _vertical_fit(box, vehicle, gap, visible, camera_height_m)
                # A vehicle that is mostly out of view is seldom detected.
                by_size *= max(min(1 - (visible - gap) / vehicle.length, 1.0), 0.0)
                by_size *= prior * depth_likelihoods[index, seen_cell]
                if by_size > _NEGLIGIBLE:
                    _add_headings(box, vehicle, gap, by_size, by_horizon, total)


@inlined
def _nearest_visible(box: np.record, vehicle: np.record, gap: float) -> float:
    """Of a vehicle that leaves the image at a side, this is where it meets the border."""
    if box.is_cut_left and not box.is_cut_right and box.right > 0:
        gap = max(gap, (gap + vehicle.length) * box.right / box.left)
    if box.is_cut_right and not box.is_cut_left and box.left < 0:
        gap = max(gap, (gap + vehicle.length) * box.left / box.right)
    return max(gap, _MIN_VISIBLE_M)


@inlined
def _vertical_fit(
    box: np.record, vehicle: np.record, gap: float, visible: float, camera_height_m: float
) -> tuple[float, float]:
    """The likelihood of the box's height, and that of its place relative to the horizon."""
    rise = vehicle.height - camera_height_m
    # From below, the roof's near edge is the box's top. From above, its far edge is.
    roof = gap + (vehicle.roof_inset if rise > 0 else vehicle.length - vehicle.roof_inset)
    roof = max(roof, visible)
    top, height = rise / roof, box.top - box.bottom
    bottom = -camera_height_m / max(gap + _BOTTOM_INSET_M, visible)
    edge_variance, top_variance = (EDGE_SIGMA * height) ** 2, (vehicle.height_sigma / roof) ** 2
    if (
        box.is_hidden_left or box.is_hidden_right
    ):  # the outline ends at no corner, and detectors guess
        edge_variance *= 4
    is_cut = box.is_cut_top or box.is_cut_bottom
    by_size = _likelihood(height - (top - bottom), 2 * edge_variance + top_variance, height, is_cut)
    variance = box.horizon_sigma**2 + edge_variance
    by_horizon = _likelihood(box.horizon + bottom - box.bottom, variance, 1.0, box.is_cut_bottom)
    if box.is_cut_bottom:
        excess = box.top - box.horizon - top
        by_horizon *= _likelihood(excess, variance + top_variance, 1.0, box.is_cut_top)
    return by_size, by_horizon


@inlined
def _add_headings(
    box: np.record,
    vehicle: np.record,
    gap: float,
    by_size: float,
    by_horizon: float,
    total: np.record,
) -> None:
    """Weighs each heading by the box's width, and adds the vehicle's centre to the sums."""
    is_cut, bearing = box.is_hidden_left or box.is_hidden_right, (box.left + box.right) / 2
    for heading in range(len(_HEADINGS)):
        cosine, sine = _HEADINGS[heading, 0], _HEADINGS[heading, 1]
        x = gap + (vehicle.length * abs(cosine) + vehicle.width * abs(sine)) / 2
        # Where the centre is if the footprint touches the ray of each edge.
        y_by_left = box.left * x - _half_extent(vehicle, cosine, sine, box.left)
        y_by_right = box.right * x + _half_extent(vehicle, cosine, sine, box.right)
        side_view, end_view = abs(sine - bearing * cosine), abs(cosine + bearing * sine)
        width = (box.left - box.right) * max(x - vehicle.width, _MIN_VISIBLE_M)
        variance = 2 * (EDGE_SIGMA * width) ** 2
        variance += (vehicle.length_sigma * side_view) ** 2 + (vehicle.width_sigma * end_view) ** 2
        variance += (_HEADINGS[heading, 2] * vehicle.length * end_view) ** 2
        weight = by_size * _HEADINGS[heading, 3]
        weight *= _likelihood(y_by_left - y_by_right, variance, width, is_cut)
        y = (y_by_left + y_by_right) / 2
        if box.is_hidden_left != box.is_hidden_right:
            y = y_by_right if box.is_hidden_left else y_by_left
        inverse_gap = 1 / max(gap + _BOTTOM_INSET_M, _MIN_VISIBLE_M)  # to the bottom edge
        total.free_weight += weight
        total.inverse_gap += weight * inverse_gap
        total.squared_inverse_gap += weight * inverse_gap**2
        weight *= by_horizon
        total.weight += weight
        total.gap += weight * gap
        total.x += weight * x
        total.y += weight * y
        total.xx += weight * (x * x + (vehicle.length_sigma * cosine / 2) ** 2)
        total.xy += weight * x * y
        total.yy += weight * (y * y + variance / 4)


@inlined
def _half_extent(vehicle: np.record, cosine: float, sine: float, slope: float) -> float:
    """How far the footprint reaches in y from the ray through its centre that has this slope."""
    along, across = abs(sine - slope * cosine), abs(cosine + slope * sine)
    rounding = _CORNER_RADIUS_M * (along + across - math.sqrt(1 + slope * slope))
    return (vehicle.length * along + vehicle.width * across) / 2 - rounding


@inlined
def _likelihood(excess: float, variance: float, unit: float, is_cut: bool) -> float:
    """Student's t with 7 degrees of freedom, for a box that exceeds the prediction by `excess`.

    It is a density per `unit`. A cut box may fall short of the prediction by any amount.
    """
    if is_cut:
        return 1 / (1 + max(excess, 0.0) ** 2 / (7 * variance)) ** 4
    return unit / math.sqrt(variance) / (1 + excess * excess / (7 * variance)) ** 4

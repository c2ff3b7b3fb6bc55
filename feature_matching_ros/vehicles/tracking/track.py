"""One vehicle's state in the image and on the road."""

import math
from collections.abc import Sequence

import numpy as np

from feature_matching_ros.vehicles.tracking.alignment import Template, Warp
from feature_matching_ros.vehicles.tracking.appearance import VIEW_SIGMA
from feature_matching_ros.vehicles.tracking.filters import (
    MAX_PREDICTION_S,
    MAX_SCALE_STEP,
    ConstantVelocity,
    Expansion,
    RoadPosition,
)

# In box sizes: the noise of a detected box, and how fast its centre may move and accelerate.
BOX_SIGMA, BOX_SPEED_SIGMA, BOX_ACCELERATION = 0.08, 2.5, 1.5
_SHAKE_RAD = 0.02  # in a second, as a random walk: our pitching moves all boxes by the same angle
_SIZE_SIGMA, _ALIGNED_BOX_SIGMA = 0.05, 0.02
_MIN_ALIGNMENT_STEP_S = 0.075  # over less, the scale changes too little to be measured
_MAX_ALIGNMENT_STEP_S = 0.8
_RECENTLY_ALIGNED_S = 0.3
# A small growth is measured better over several frames, so a template is kept up to these limits.
# It goes sooner once it gives the rate to this sigma, since a mean over long lags behind braking.
_TEMPLATE_LIFE_S, _TEMPLATE_GROWTH, _ENOUGH_RATE_SIGMA_HZ = 0.55, 0.2, 0.012
_USUAL_FOCAL_WIDTHS, _USUAL_HEIGHT_M = 0.7, 1.7  # for a rough distance without a calibration
_UPPER_BODY_M = 1.0  # from a car's bumper to its roof
_MAX_LOG_SIZE = math.log(1e5)
# A vehicle is near once it has grown so much, and fills so much of the image or is reached so soon.
_NEAR_GROWTH, _NEAR_HEIGHT_SHARE, _NEAR_S = 1.3, 0.4, 3.0

# Left, top, right and bottom, as Python's numbers: NumPy is slow with so few.
Box = Sequence[float]
Edges = Sequence[bool]


class Track:
    """Its box may reach beyond the image, except while the vehicle crosses a side border."""

    def __init__(self, box: Box, is_cut: Edges, size: tuple[int, int]) -> None:
        self.shape = ConstantVelocity(_shape_of(box), BOX_SIGMA, BOX_SPEED_SIGMA)
        self.track_id: int | None = None  # given when it is confirmed
        self.heat, self.is_confirmed = 0.0, False
        self.detection_count = 0
        self.undetected_s = 0.0
        self.is_held = False  # by its image alone, while the detector misses it
        self.truck_probability = 0.0
        self.position: RoadPosition | None = None
        self.appearance: np.ndarray | None = None
        self.appearance_variance = VIEW_SIGMA**2
        self._size = size
        self.expansion = Expansion(0.0, _SIZE_SIGMA, min(15.0 / self._distance_m(), 1.0))
        self._is_leaving = self._is_at_side(box, is_cut)
        self._detected = box, is_cut  # the last detection
        self._detected_growth = 0.0  # the log size that the detections add up to
        self._template: Template | None = None
        self._template_age_s, self._template_log_size = 0.0, np.zeros(2)
        self._unaligned_s = 0.0

    @property
    def box(self) -> Box:
        u, v, log_width, log_height = self.shape.value.tolist()
        half_width, half_height = math.exp(log_width) / 2, math.exp(log_height) / 2
        return u - half_width, v - half_height, u + half_width, v + half_height

    def predict(self, step_s: float) -> None:
        """At a constant velocity in space, both size and motion in the image grow with nearness."""
        scale = self.expansion.advance(step_s, self._distance_m())
        if self._is_leaving:
            self.shape.predict(step_s, BOX_ACCELERATION)
        else:
            speed_u, speed_v, _, _ = self.shape.velocity.tolist()
            growth = min(math.log(scale), _MAX_LOG_SIZE - max(self.shape.value.tolist()[2:]))
            rate = growth / step_s
            self.shape.velocity[:] = speed_u * scale, speed_v * scale, rate, rate
            self.shape.predict(step_s, BOX_ACCELERATION)
            self.shape.velocity[:] = speed_u * scale**2, speed_v * scale**2, 0, 0
        self.shape.variance += (_SHAKE_RAD * self._distance_m() / _USUAL_HEIGHT_M) ** 2 * step_s
        self.undetected_s += step_s
        self._template_age_s += step_s
        self._unaligned_s += step_s
        if self.position:
            self.position.predict(step_s)
            if self.position.age_s > MAX_PREDICTION_S:
                self.position = None

    def correct(self, box: Box, is_cut: Edges, score: float) -> None:
        """With a detected box. Where the image cuts it, the predicted edge stays."""
        was_leaving, self._is_leaving = self._is_leaving, self._is_at_side(box, is_cut)
        sigma, whole = BOX_SIGMA / math.sqrt(max(score, 0.05)), box
        if self._is_leaving and not was_leaving:
            self.shape.value = _shape_of(_where(is_cut, box, self.box))
        elif any(is_cut) and not self._is_leaving:
            predicted = self.box
            outer = *map(min, box[:2], predicted[:2]), *map(max, box[2:], predicted[2:])
            whole = _where(is_cut, outer, box)
        self.shape.correct(_shape_of(whole), sigma)
        self._correct_expansion(box, is_cut, _SIZE_SIGMA * sigma / BOX_SIGMA)

    def align(self, grey: np.ndarray) -> None:
        """Measures the expansion since the template was taken, and takes a new one if it is old."""
        age_s, (u, v) = self._template_age_s, self.shape.value[:2].tolist()
        if self._template and min(age_s, self._unaligned_s) < _MIN_ALIGNMENT_STEP_S:
            return
        guess = Warp(u, v, min(max(1 + self.expansion.velocity * age_s, 0.5), MAX_SCALE_STEP))
        if (
            self._template
            and age_s < _MAX_ALIGNMENT_STEP_S
            and (warp := self._template.align(grey, guess))
        ):
            self._correct_by(warp, age_s)
            life_s = min(_TEMPLATE_LIFE_S, warp.scale_sigma / _ENOUGH_RATE_SIGMA_HZ)
            if age_s < life_s and abs(warp.scale - 1) < _TEMPLATE_GROWTH:
                return
        u, v, log_width, log_height = self.shape.value.tolist()
        self._template = Template(grey, u, v, math.exp(log_width), math.exp(log_height))
        self._template_age_s, self._template_log_size = 0.0, np.array([log_width, log_height])

    @property
    def can_be_held(self) -> bool:
        """A near vehicle right ahead stays while its image aligns, even if it is not detected."""
        (left, top, right, bottom), (width, height) = self.box, self._size
        return (
            self.is_confirmed
            and left < width / 2 < right
            and (
                bottom - top > _NEAR_HEIGHT_SHARE * height
                or self.expansion.time_to_collision_s < _NEAR_S
            )
            and self.expansion.value > math.log(_NEAR_GROWTH)
            and self._unaligned_s < MAX_PREDICTION_S / 2
        )

    def take_over(self, newer: "Track") -> None:
        """Goes on with the box of a newer track of the same vehicle, and keeps its own motion."""
        self.shape, self.heat, self.is_confirmed = newer.shape, newer.heat, True
        self.undetected_s, self._is_leaving = newer.undetected_s, newer._is_leaving
        self._detected, self._detected_growth = newer._detected, self.expansion.value
        self._template, self._template_age_s = newer._template, newer._template_age_s
        self._template_log_size = newer._template_log_size
        self.truck_probability = newer.truck_probability

    def add_appearance(self, appearance: np.ndarray) -> None:
        change = appearance - (appearance if self.appearance is None else self.appearance)
        self.appearance = appearance - 0.8 * change
        variance = float(change @ change) / len(change)
        self.appearance_variance += 0.2 * (variance - self.appearance_variance)

    def _is_at_side(self, box: Box, is_cut: Edges) -> bool:
        middle = self._size[0] / 2
        return (is_cut[0] and box[2] < middle) or (is_cut[2] and box[0] > middle)

    def _correct_expansion(self, box: Box, is_cut: Edges, sigma: float) -> None:
        """By the box's height if possible, since its width changes with the view."""
        (before, was_cut), self._detected = self._detected, (box, is_cut)
        is_bound, sigma = _where(is_cut, is_cut, was_cut), sigma * (1 + 2 * sum(is_cut))
        # The box of a cut vehicle often covers only a part of it, so alignment is preferred.
        is_usable = self._unaligned_s >= _RECENTLY_ALIGNED_S or not any(is_bound)
        for axis in (1, 0):
            if is_usable and not (is_bound[axis] or is_bound[axis + 2]):
                growth = (box[axis + 2] - box[axis]) / (before[axis + 2] - before[axis])
                self._detected_growth += math.log(growth)
                self.expansion.correct(self._detected_growth, sigma)
                return
        self._detected_growth = self.expansion.value

    def _correct_by(self, warp: Warp, step_s: float) -> None:
        rate_hz, self._unaligned_s = (warp.scale - 1) / step_s, 0.0
        # Off to the side, a vehicle shows its flank, which does not simply grow.
        model_error = 0.03 + 0.5 * abs(warp.u / self._size[0] - 0.5)
        _, top, _, bottom = self.box
        if top > 0 and bottom > self._size[1]:  # the bumper is out of view, and the rest is further
            setback = _UPPER_BODY_M * (bottom - self._size[1]) / (bottom - top) / self._distance_m()
            rate_hz, model_error = rate_hz * (1 + setback), model_error + setback
        sigma_hz = math.hypot(warp.scale_sigma / step_s, model_error * rate_hz)
        self.expansion.correct_velocity(rate_hz, sigma_hz)
        if self.position:
            self.position.correct_expansion(rate_hz, sigma_hz)
        if self.undetected_s:
            log_size = self._template_log_size + math.log(warp.scale)
            self.shape.correct(np.array([warp.u, warp.v, *log_size]), _ALIGNED_BOX_SIGMA)

    def _distance_m(self) -> float:
        focal_px = _USUAL_FOCAL_WIDTHS * max(self._size)
        return max(focal_px * _USUAL_HEIGHT_M / math.exp(self.shape.value.item(3)), 1.0)


def _shape_of(box: Box) -> np.ndarray:
    """The centre, and the logarithms of the width and the height."""
    left, top, right, bottom = box
    log_width, log_height = math.log(max(right - left, 1e-3)), math.log(max(bottom - top, 1e-3))
    return np.array([(left + right) / 2, (top + bottom) / 2, log_width, log_height])


def _where(edges: Edges, chosen: Box, otherwise: Box) -> Box:
    return [a if edge else b for edge, a, b in zip(edges, chosen, otherwise, strict=True)]

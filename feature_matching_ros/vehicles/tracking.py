"""Follows vehicles from frame to frame. Each carries its own heat along, so none leaves a trail."""

import dataclasses
import math
import secrets

import numpy as np

from feature_matching_ros.imaging.images import to_grey
from feature_matching_ros.support.errors import InputError
from feature_matching_ros.support.settings import Settings, setting
from feature_matching_ros.vehicles import boxes as box
from feature_matching_ros.vehicles.appearance import VIEW_SIGMA, appearance, scene_brightness
from feature_matching_ros.vehicles.detector import Detections
from feature_matching_ros.vehicles.ground import Ground
from feature_matching_ros.vehicles.motion import Motion, Place
from feature_matching_ros.vehicles.objects import objects_at

MAX_TRACKS = 200
MAX_FRAME_WEIGHT = 0.5  # the newest frame's share of the heat, however slow the camera
MAX_COAST_S = 0.25  # an unseen vehicle is shown where it should be for this long
MEMORY_S = 1.0  # and keeps its id for this long
GATE = 13.0  # chi-squared of a box's four numbers, at 99 %
# In box sizes: the noise of a centre, and how fast it may move and speed up.
BOX_SIGMA, BOX_SPEED_SIGMA, BOX_ACCELERATION = 0.08, 2.5, 1.5
SHAPE_WEIGHTS = np.array([1, 2, 0.8, 1.2])  # vehicles move across the image more than up it
_PLACE_FIELDS = ["x", "y", "z", "covariance_xx", "covariance_xy", "covariance_yy"]
_PLACE_FIELDS += ["velocity_x", "velocity_y"]


@dataclasses.dataclass(frozen=True)
class TrackingSettings(Settings):
    heat_threshold: float = setting(
        0.6,
        "The heat at which a vehicle appears. It stays until its heat falls to half of this.",
        limits=(0.01, 0.99),
    )
    heat_memory_s: float = setting(
        0.15,
        "How long earlier frames weigh in. Longer shows fewer ghosts, and new vehicles later.",
        limits=(0.01, 5),
    )
    first_track_id: int = setting(
        0,
        "The id of the first vehicle. 0 is random, so that a restarted node repeats no id.",
        limits=(0, 2**31 - 1),
        live=False,
    )


@dataclasses.dataclass
class Track:
    shape: Motion  # as `_shapes` gives it
    track_id: int | None = None  # given when it is first shown
    heat: float = 0.0
    sightings: int = 0
    unseen_s: float = 0.0
    is_hot: bool = False
    place: Place = dataclasses.field(default_factory=Place)
    looks: np.ndarray | None = None
    looks_variance: float = VIEW_SIGMA**2

    def see(self, looks: np.ndarray) -> None:
        change = looks - (looks if self.looks is None else self.looks)
        self.looks = looks - 0.8 * change
        self.looks_variance += 0.2 * (float(change @ change) / len(change) - self.looks_variance)


class VehicleTracker:
    def __init__(self, settings: TrackingSettings | None = None) -> None:
        self.settings = settings or TrackingSettings()
        self._next_id = self.settings.first_track_id or secrets.randbits(31)
        self.reset()

    def reset(self) -> None:
        self._tracks: list[Track] = []
        self._stamp = -math.inf
        self._size = (0, 0)

    def follow(
        self, image: np.ndarray, found: Detections, stamp: float, ground: Ground | None = None
    ) -> np.ndarray:
        """The vehicles that are hot enough, as rows of OBJECT. `stamp` is in seconds."""
        grey = to_grey(image)
        if not math.isfinite(stamp):
            raise InputError(f"the stamp is {stamp}")
        if stamp <= self._stamp or grey.shape[::-1] != self._size:
            self.reset()
        step_s = min(stamp - self._stamp, 2 * MEMORY_S)
        self._stamp, self._size = stamp, (grey.shape[1], grey.shape[0])
        self._predict(step_s)
        self._update(found, step_s)
        return self._table(grey, ground)

    def heat(self) -> tuple[np.ndarray, np.ndarray]:
        """Every box that holds heat from the frames so far, shown or not, and that heat."""
        return self._boxes(self._tracks), np.array([track.heat for track in self._tracks])

    def _predict(self, step_s: float) -> None:
        for track in self._tracks:
            track.shape.predict(step_s, BOX_ACCELERATION)
            track.unseen_s += step_s
            track.place.predict(step_s)

    def _update(self, found: Detections, step_s: float) -> None:
        weight = min(1 - math.exp(-step_s / self.settings.heat_memory_s), MAX_FRAME_WEIGHT)
        threshold, shapes = self.settings.heat_threshold, _shapes(found.boxes)
        partners = self._associate(shapes, found.scores)
        for track in self._tracks:
            track.heat *= 1 - weight
        for shape, score, partner in zip(shapes, found.scores.tolist(), partners, strict=True):
            if partner:
                track = partner
                _correct(track.shape, shape, BOX_SIGMA / math.sqrt(max(score, 0.05)))
            elif score > threshold / 2 and len(self._tracks) < MAX_TRACKS:
                self._tracks.append(track := Track(Motion(shape, BOX_SIGMA, BOX_SPEED_SIGMA)))
            else:
                continue
            track.heat += weight * score
            track.sightings += 1
            track.unseen_s = 0.0
        for track in self._tracks:
            needed = threshold / 2 if track.is_hot else threshold
            track.is_hot = track.heat >= needed and track.sightings > 1
            if track.is_hot and track.track_id is None:
                track.track_id, self._next_id = self._next_id, (self._next_id + 1) % 2**32
        self._tracks = [
            track
            for track in self._tracks
            if track.unseen_s <= (1.5 * step_s if track.track_id is None else MEMORY_S)
        ]

    def _associate(self, shapes: np.ndarray, scores: np.ndarray) -> list[Track | None]:
        """The track of each detection: the likeliest pairs first, and known vehicles first."""
        partners: list[Track | None] = [None] * len(shapes)
        if not self._tracks:
            return partners
        expected = np.array([track.shape.value for track in self._tracks])
        variances = np.array([[track.shape.variance + BOX_SIGMA**2] for track in self._tracks])
        errors = _differences(expected[:, None], shapes) * SHAPE_WEIGHTS
        # However unsure its place, a vehicle keeps much of its size.
        distances = (errors[..., :2] ** 2).sum(axis=2) / np.minimum(variances, 0.25)
        distances += (errors[..., 2:] ** 2).sum(axis=2) / np.minimum(variances, 0.02)
        doubts = np.array(
            [[4 * (track.track_id is None) - 4 * track.heat] for track in self._tracks]
        )
        costs = distances + 2 * np.log(variances) + doubts - 4 * np.log(scores + 1e-3)
        pairs = np.argwhere(distances < GATE)
        taken = set()
        for track, found in pairs[np.argsort(costs[tuple(pairs.T)], kind="stable")].tolist():
            if track not in taken and partners[found] is None:
                partners[found] = self._tracks[track]
                taken.add(track)
        return partners

    def _boxes(self, tracks: list[Track]) -> np.ndarray:
        shapes = np.reshape([track.shape.value for track in tracks], (-1, 4))
        return box.clipped(box.around(shapes[:, :2], np.exp(shapes[:, 2:])), *self._size)

    def _table(self, grey: np.ndarray, ground: Ground | None) -> np.ndarray:
        tracks = [track for track in self._tracks if track.is_hot and track.unseen_s <= MAX_COAST_S]
        boxes = self._boxes(tracks)
        shown = _shown(tracks, boxes)
        tracks, boxes = [tracks[index] for index in shown], boxes[shown]
        ids = [track.track_id or 0 for track in tracks]
        objects = objects_at(boxes, ids, [track.heat for track in tracks])
        brightness = scene_brightness(grey)
        for row, track, its_box in zip(objects, tracks, boxes, strict=True):
            if not track.unseen_s or track.looks is None:
                track.see(appearance(grey, its_box, brightness))
            row["appearance"] = track.looks
            row["appearance_sigma"] = math.sqrt(VIEW_SIGMA**2 + track.looks_variance)
        if ground and tracks:
            for track, centre, covariance in zip(
                tracks, *ground.locate(boxes, self._size), strict=True
            ):
                if not track.unseen_s and np.isfinite(centre).all():
                    track.place.correct(centre, covariance)
            objects[_PLACE_FIELDS] = [track.place.numbers() for track in tracks]
        return objects


def _shapes(boxes: np.ndarray) -> np.ndarray:
    """The centre and the logarithms of the width and height, which an approach changes evenly."""
    return np.hstack([box.centres(boxes), np.log(box.sizes(boxes))]).astype(float)


def _differences(expected: np.ndarray, measured: np.ndarray) -> np.ndarray:
    """Between shapes, in box sizes."""
    errors = measured - expected
    errors[..., :2] /= np.exp(expected[..., 2:])
    return errors


def _correct(shape: Motion, measured: np.ndarray, sigma: float) -> None:
    """A box's size changes far more slowly than its place, so a jump in it is mostly noise."""
    shape.correct(measured, sigma)
    shape.velocity[2:] = np.clip(shape.velocity[2:], -1.5, 1.5)


def _shown(tracks: list[Track], boxes: np.ndarray) -> list[int]:
    """Leaves out a track that has coasted out of the image, or on to a hotter one."""
    sizes = np.exp(np.reshape([track.shape.value[2:] for track in tracks], (-1, 2)))
    in_view = box.areas(boxes) > 0.5 * sizes.prod(axis=1)
    heats = np.array([track.heat for track in tracks])
    is_double = ((box.overlaps(boxes, boxes) > 0.5) & (heats > heats[:, None])).any(axis=1)
    return np.flatnonzero(in_view & ~is_double).tolist()

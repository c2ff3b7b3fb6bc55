"""Tracking by detection. Each track carries its own heat, so a moving vehicle leaves no trail."""

import dataclasses
import math
import secrets

import numpy as np

from feature_matching_ros.geometry.camera import Camera
from feature_matching_ros.imaging.images import to_grey
from feature_matching_ros.support.errors import InputError
from feature_matching_ros.support.settings import Settings, setting
from feature_matching_ros.tracking.keypoints import KEYPOINT
from feature_matching_ros.vehicles import boxes as box
from feature_matching_ros.vehicles.detector import Detections
from feature_matching_ros.vehicles.ground.horizon import Horizon
from feature_matching_ros.vehicles.ground.plane import Ground, cut_edges
from feature_matching_ros.vehicles.objects import objects_at
from feature_matching_ros.vehicles.tracking.alignment import Template, Warp
from feature_matching_ros.vehicles.tracking.appearance import (
    VIEW_SIGMA,
    appearance,
    scene_brightness,
)
from feature_matching_ros.vehicles.tracking.association import associate, duplicates
from feature_matching_ros.vehicles.tracking.filters import RoadPosition
from feature_matching_ros.vehicles.tracking.track import Track

MAX_TRACKS = 200
MAX_FRAME_WEIGHT = 0.5  # the newest frame's share of the heat, however slow the camera
MAX_COAST_S = 0.25  # an undetected vehicle is reported at its predicted box for this long
MEMORY_S = 1.0  # and keeps its id for this long
_RATE_TOLERANCE = 0.9  # a camera at just the highest rate must not lose frames to jitter
_AHEAD_SHARE = 0.2  # of the image's width
_CLASS_FRAMES = 10  # a track's class is the mean of about so many detections
_MAX_HEADING_CHANGE = 0.01  # of the camera on its mount, beyond which positions start again
_POSITION_FIELDS = ["x", "y", "z", "covariance_xx", "covariance_xy", "covariance_yy"]
_POSITION_FIELDS += ["velocity_x", "velocity_y"]


@dataclasses.dataclass(frozen=True)
class TrackingSettings(Settings):
    heat_threshold: float = setting(
        0.5,
        "The heat (smoothed score) that confirms a track. It is reported until that halves.",
        limits=(0.01, 0.99),
    )
    heat_memory_s: float = setting(
        0.15,
        "The time constant of the heat. Longer gives fewer false tracks, but later ones.",
        limits=(0.01, 5),
    )
    max_detection_rate: float = setting(
        15.0,
        "In Hz, by the stamps. In the frames between, the tracks are predicted. 0: every frame.",
        limits=(0, 1000),
    )
    first_track_id: int = setting(
        0,
        "The id of the first vehicle. 0 is random, so that a restarted node repeats no id.",
        limits=(0, 2**31 - 1),
        live=False,
    )


class VehicleTracker:
    """Gives each vehicle an id, a class, a time to collision and, with a `Ground`, a position."""

    def __init__(self, settings: TrackingSettings | None = None) -> None:
        self.settings = settings or TrackingSettings()
        self._next_id = self.settings.first_track_id or secrets.randbits(31)
        self.reset()

    def reset(self) -> None:
        self.horizon = Horizon()
        self._tracks: list[Track] = []
        self._shown: list[Track] = []  # those that were reported at the last detection
        self._stamp = self._detection_stamp = -math.inf
        self._size = (0, 0)
        self._base_from_level = np.eye(4)

    def needs_detections(self, stamp: float) -> bool:
        """False for a frame that comes so soon after the last detection that it may go without."""
        rate_hz, elapsed_s = self.settings.max_detection_rate, stamp - self._detection_stamp
        return not (rate_hz and stamp > self._stamp and elapsed_s * rate_hz < _RATE_TOLERANCE)

    def follow(
        self,
        image: np.ndarray,
        found: Detections | None,
        stamp: float,
        ground: Ground | None = None,
        keypoints: np.ndarray | None = None,
    ) -> np.ndarray:
        """The confirmed vehicles of this frame, as rows of OBJECT.

        `image` is uint8, grey or BGR, and `found` are its detections. With None for them, the
        vehicles of the last detection are only predicted. `stamp` is in seconds.
        Positions need `ground`, and are in its base frame. `keypoints` are the same image's, from
        `FeatureExtractor`: their depths give the range where there is a pair or a depth camera.
        """
        grey = to_grey(image)
        if not math.isfinite(stamp):
            raise InputError(f"the stamp is {stamp}")
        if stamp <= self._stamp or grey.shape[::-1] != self._size:
            self.reset()
        step_s = min(stamp - self._stamp, 2 * MEMORY_S)
        self._stamp, self._size = stamp, (grey.shape[1], grey.shape[0])
        for track in self._tracks:
            track.predict(step_s)
        if found is None:
            return self._table(*self._still_shown(), grey, ground)
        step_s, self._detection_stamp = min(stamp - self._detection_stamp, 2 * MEMORY_S), stamp
        self._correct(found, grey, step_s)
        self._confirm_and_forget(step_s)
        self._shown, boxes = self._reported()
        if ground:
            self._locate(self._shown, boxes, ground, keypoints)
        return self._table(self._shown, boxes, grey, ground)

    def heat(self) -> tuple[np.ndarray, np.ndarray]:
        """The (n, 4) boxes of all tracks, confirmed or not, and their (n,) heats."""
        return self._boxes(self._tracks), np.array([track.heat for track in self._tracks])

    def _correct(self, found: Detections, grey: np.ndarray, step_s: float) -> None:
        weight = min(1 - math.exp(-step_s / self.settings.heat_memory_s), MAX_FRAME_WEIGHT)
        boxes = box.clipped(np.ascontiguousarray(found.boxes, float), *self._size)
        matched = associate(self._tracks, self._boxes(self._tracks), boxes, found.scores)
        is_cut = cut_edges(boxes, self._size)
        columns = boxes, is_cut, found.scores, found.truck_probabilities
        scores, threshold = {}, self.settings.heat_threshold
        for track, (edges, cuts, score, truck_probability) in zip(
            matched, zip(*(column.tolist() for column in columns), strict=True), strict=True
        ):
            if track and score < track.heat / 2 and track.can_be_held:
                continue  # most likely a part of it, as it outgrows the image
            if track:
                track.correct(edges, cuts, score)
            elif score > threshold / 2 and len(self._tracks) < MAX_TRACKS:
                self._tracks.append(track := Track(edges, cuts, self._size))
            else:
                continue
            scores[track], track.undetected_s = score, 0.0
            track.detection_count += 1
            change = truck_probability - track.truck_probability
            track.truck_probability += change / min(track.detection_count, _CLASS_FRAMES)
        for track in self._tracks:
            # A weak candidate is worth the time only straight ahead, where it may soon matter.
            is_ahead = abs(track.shape.value[0] / self._size[0] - 0.5) < _AHEAD_SHARE / 2
            if track.is_confirmed or scores.get(track, 0.0) > (0.0 if is_ahead else threshold):
                track.align(grey)
            track.is_held = bool(track.undetected_s) and track.can_be_held
            if not track.is_held:
                track.heat += weight * (scores.get(track, 0.0) - track.heat)

    def _confirm_and_forget(self, step_s: float) -> None:
        threshold = self.settings.heat_threshold
        for track in list(self._tracks):
            needed = threshold / 2 if track.is_confirmed else threshold
            track.is_confirmed = track.heat >= needed and track.detection_count > 1
            if track.is_confirmed and track.track_id is None:
                self._identify(track)
        self._tracks = [
            track
            for track in self._tracks
            if track.is_held
            or track.undetected_s <= (1.5 * step_s if track.track_id is None else MEMORY_S)
        ]
        self.horizon.keep_only(self._tracks)

    def _identify(self, track: Track) -> None:
        """A newly confirmed track gets a new id, unless it is a better box of a known vehicle."""
        known = [each for each in self._tracks if each.track_id is not None]
        boxes = self._boxes([track, *known])
        if not (is_same := _duplicates([track, *known], boxes)[0, 1:]).any():
            track.track_id, self._next_id = self._next_id, (self._next_id + 1) % 2**32
            return
        older = known[(box.overlaps(boxes[:1], boxes[1:])[0] * is_same).argmax()]
        if track.heat > older.heat:
            older.take_over(track)
        self._tracks.remove(track)

    def _boxes(self, tracks: list[Track]) -> np.ndarray:
        return box.clipped(np.array([track.box for track in tracks]).reshape(-1, 4), *self._size)

    def _reported(self) -> tuple[list[Track], np.ndarray]:
        """Leaves out a track that has coasted out of the image, or on to a hotter one."""
        tracks = [
            track
            for track in self._tracks
            if track.is_confirmed and (track.is_held or track.undetected_s <= MAX_COAST_S)
        ]
        boxes, heats = self._boxes(tracks), np.array([track.heat for track in tracks])
        is_under_hotter = (_duplicates(tracks, boxes) & (heats > heats[:, None])).any(axis=1)
        kept = [
            index
            for index, (track, (width, height)) in enumerate(
                zip(tracks, box.sizes(boxes).tolist(), strict=True)
            )
            if not is_under_hotter[index]
            and min(width, height) >= 1
            and (
                track.is_held
                or not track.undetected_s
                or width > math.exp(track.shape.value[2]) / 2
            )
        ]
        return [tracks[index] for index in kept], boxes[kept]

    def _still_shown(self) -> tuple[list[Track], np.ndarray]:
        boxes = self._boxes(self._shown)
        is_recent = self._stamp - self._detection_stamp <= MEMORY_S
        kept = np.flatnonzero((box.sizes(boxes).min(axis=1) >= 1) & is_recent)
        return [self._shown[index] for index in kept], boxes[kept]

    def _locate(
        self, tracks: list[Track], boxes: np.ndarray, ground: Ground, keypoints: np.ndarray | None
    ) -> None:
        if np.abs(ground.base_from_level - self._base_from_level).max() > _MAX_HEADING_CHANGE:
            self._base_from_level = ground.base_from_level
            for track in self._tracks:
                track.position = None
        seen = [at for at, track in enumerate(tracks) if track.is_held or not track.undetected_s]
        if not seen:
            return
        tracks, boxes = [tracks[index] for index in seen], boxes[seen]
        trucks = [track.truck_probability for track in tracks]
        found = ground.measure(boxes, self._size, trucks, keypoints, self.horizon)
        self.horizon.update(tracks, found.horizons_rad, found.horizon_sigmas_rad)
        for track, centre, covariance, gap_m in zip(
            tracks, found.centres.tolist(), found.covariances, found.gaps_m.tolist(), strict=True
        ):
            if math.isnan(gap_m):
                continue
            if track.position:
                track.position.correct(centre, covariance, gap_m)
            else:
                track.position = RoadPosition(centre, covariance, gap_m)

    def _table(
        self, tracks: list[Track], boxes: np.ndarray, grey: np.ndarray, ground: Ground | None
    ) -> np.ndarray:
        ids, heats = [track.track_id or 0 for track in tracks], [track.heat for track in tracks]
        objects = objects_at(boxes, ids, heats, [track.truck_probability > 0.5 for track in tracks])
        objects["time_to_collision"] = [track.expansion.time_to_collision_s for track in tracks]
        is_seen = [not track.undetected_s or track.appearance is None for track in tracks]
        brightness = scene_brightness(grey) if any(is_seen) else 1.0
        for index, track in enumerate(tracks):
            if is_seen[index]:
                track.add_appearance(appearance(grey, boxes[index], brightness))
            objects["appearance"][index] = track.appearance
            objects["appearance_sigma"][index] = math.sqrt(
                VIEW_SIGMA**2 + track.appearance_variance
            )
            if ground and track.position:
                objects[_POSITION_FIELDS][index] = track.position.in_base(ground.base_from_level)
        return objects


def _duplicates(tracks: list[Track], boxes: np.ndarray) -> np.ndarray:
    return duplicates(boxes, np.array([0.0 if each.undetected_s else each.heat for each in tracks]))


def warm_up() -> None:
    """Compiles the kernels, or loads them from the cache."""
    image, boxes = np.zeros((64, 64), np.uint8), np.array([[16.0, 16, 48, 48]])
    Template(image, 32.0, 32.0, 32.0, 32.0).align(image, Warp(32.0, 32.0, 1.0))
    associate([Track(boxes[0].tolist(), [False] * 4, (64, 64))], boxes, boxes, np.ones(1))
    duplicates(boxes, np.ones(1))
    keypoints = np.zeros(1, KEYPOINT)
    keypoints["inverse_depth"] = 0.2
    Ground(Camera(100, 100, 32, 32), 1.0).locate(boxes, (64, 64), keypoints=keypoints)

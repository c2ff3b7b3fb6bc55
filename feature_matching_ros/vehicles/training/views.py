"""Endless new pictures from a few labelled ones: other scales, exposures, lenses and vehicles."""

import dataclasses

import cv2
import numpy as np

from feature_matching_ros.vehicles import boxes as box
from feature_matching_ros.vehicles.training.examples import Crops, Frame
from feature_matching_ros.vehicles.training.lighting import between, relit

VIEW_SIZE_PX = np.array([640, 256])
MIN_HEIGHT_PX = 21  # a smaller vehicle is neither sought nor held against the detector
MIN_VISIBLE = 0.45
MOSAIC_TILE_PX = 64
MAX_COMPARED = 4000  # with more vehicles than this, repeats no longer matter
_NO_BOXES = np.zeros((0, 4))


@dataclasses.dataclass(frozen=True)
class View:
    grey: np.ndarray
    vehicles: np.ndarray
    exact: np.ndarray  # for each vehicle, whether its box is good enough to learn corrections from
    ignored: np.ndarray
    decoys: np.ndarray  # pasted patches with no vehicle, so that a seam is no sign of one
    labelled_from_px: float  # a smaller window may hold a vehicle that nobody labelled

    @classmethod
    def empty(cls, grey: np.ndarray) -> "View":
        return cls(grey.copy(), _NO_BOXES, np.zeros(0, bool), _NO_BOXES, _NO_BOXES, 0)


class ViewMaker:
    def __init__(self, frames: list[Frame], crops: Crops, random: np.random.Generator) -> None:
        self.frames, self.crops, self.random = frames, crops, random
        self.vehicles = [(frame, vehicle) for frame in frames for vehicle in frame.vehicles]
        self.chances = np.cumsum(_rarities([_inside(*vehicle) for vehicle in self.vehicles]))

    def __call__(self) -> View:
        random = self.random
        is_mosaic = not self.frames or (self.crops.others and random.random() < 0.08)
        view = self._mosaic() if is_mosaic else self.cut()
        if random.random() < 0.08:
            # Upside down or on its side, a street is new clutter with no upright vehicle.
            view = View.empty(view.grey[::-1] if random.random() < 0.6 else view.grey.T)
        if self.vehicles and random.random() < 0.6:
            for _ in range(4):
                view = self._with_vehicle(view)
        if self.crops.vehicles and (not self.vehicles or random.random() < 0.3):
            for _ in range(3):
                view = self._with_crops(view)
        for vehicle in view.vehicles[random.random(len(view.vehicles)) < 0.2]:
            self._hide_part(view.grey, vehicle)
        grey = relit(view.grey, self._clutter(*view.grey.shape[::-1]), random)
        return dataclasses.replace(view, grey=grey)

    def cut(self) -> View:
        """A part of a frame, most often around a vehicle; zoomed, stretched, rolled, mirrored."""
        random = self.random
        if self.vehicles and random.random() < 0.65:
            frame, vehicle = self._any_vehicle()
            zoom = np.clip(between(random, 24, 90) / box.sizes(vehicle)[1], 0.3, 1.4)
            focus = box.centres(vehicle)
        else:
            frame, zoom = self.frames[random.integers(len(self.frames))], between(random, 0.5, 1.3)
            focus = random.random(2) * frame.grey.shape[::-1]
        grey = frame.grey
        zooms = zoom * np.array([between(random, 0.78, 1.22), 1])
        size = np.maximum(np.minimum(VIEW_SIZE_PX, zooms * grey.shape[::-1]).astype(int), 1)
        corner = np.clip(
            focus * zooms - random.random(2) * size, 0, zooms * grey.shape[::-1] - size
        )
        roll = random.normal(0, 0.03)
        turn = np.array([[random.choice([-1, 1]), random.normal(-roll, 0.08)], [0, 1.0]])
        turn[1, 0] = roll * turn[0, 0]
        linear, shift = turn * zooms, size / 2 - turn @ (corner + size / 2)

        def moved(boxes: np.ndarray) -> np.ndarray:
            return box.around(box.centres(boxes) @ linear.T + shift, box.sizes(boxes) * zooms)

        whole = moved(frame.vehicles)
        vehicles = box.clipped(whole, *size)
        usable = box.areas(vehicles) >= MIN_VISIBLE * box.areas(whole)
        usable &= box.sizes(vehicles)[:, 1] >= MIN_HEIGHT_PX
        ignored = np.vstack([vehicles[~usable], box.clipped(moved(frame.ignored), *size)])
        grey = _warped(grey, linear, shift, size, zoom)
        exact = np.ones(usable.sum(), bool)
        return View(grey, vehicles[usable], exact, ignored, _NO_BOXES, 25 * zoom)

    def _any_vehicle(self) -> tuple[Frame, np.ndarray]:
        return self.vehicles[np.searchsorted(self.chances, self.random.random() * self.chances[-1])]

    def _any_crop(self, crops: list[np.ndarray]) -> np.ndarray:
        return crops[self.random.integers(len(crops))]

    def _mosaic(self) -> View:
        """A background of crops with no vehicle."""
        columns, rows = VIEW_SIZE_PX // MOSAIC_TILE_PX
        size = MOSAIC_TILE_PX, MOSAIC_TILE_PX
        tiles = [cv2.resize(self._any_crop(self.crops.others), size) for _ in range(rows * columns)]
        return View.empty(np.block([tiles[row::rows] for row in range(rows)]))

    def _clutter(self, width: int, height: int) -> np.ndarray:
        """Any part of any picture. A frame is turned over, lest it bring a vehicle along."""
        if not self.frames:
            return cv2.resize(self._any_crop(self.crops.others), (width, height))
        grey = self.frames[self.random.integers(len(self.frames))].grey
        size = np.ceil(between(self.random, 0.5, 2) * np.array([height, width]))
        rows, columns = np.minimum(size, grey.shape).astype(int)
        top, left = self.random.integers(np.subtract(grey.shape, (rows, columns)) + 1)
        part = grey[top : top + rows, left : left + columns]
        return cv2.flip(cv2.resize(part, (width, height)), 0)

    def _with_vehicle(self, view: View) -> View:
        """Before another background, so that the network cannot know a car by its street."""
        frame, vehicle = self._any_vehicle()
        is_whole = (vehicle[:2] > 3).all() and (vehicle[2:] + 3 < frame.grey.shape[::-1]).all()
        is_alone = box.shared_areas(vehicle[None], frame.vehicles).sum() < 1.15 * box.areas(vehicle)
        height = min(between(self.random, 24, 70), 1.3 * box.sizes(vehicle)[1])
        if not (is_whole and is_alone and height >= 24):
            return view
        return self._pasted(view, _inside(frame, vehicle), height, (0.8, 1.2), exact=True)

    def _with_crops(self, view: View) -> View:
        """Crops are mostly squeezed square, and framed less exactly than labels."""
        for crops, exact in ((self.crops.vehicles, not self.vehicles), (self.crops.others, None)):
            height = between(self.random, 26, 72)
            view = self._pasted(view, self._any_crop(crops), height, (1, 1.35), exact)
        return view

    def _pasted(
        self,
        view: View,
        patch: np.ndarray,
        height: float,
        stretch: tuple[float, float],
        exact: bool | None,
    ) -> View:
        """Draws on the view if a random place is free. `exact` is None for a decoy."""
        aspect = patch.shape[1] / patch.shape[0] * between(self.random, *stretch)
        size = np.ceil([height * aspect, height]).astype(int)
        if (size >= view.grey.shape[::-1]).any():
            return view
        corner = self.random.integers(view.grey.shape[::-1] - size)
        left, top, right, bottom = place = np.hstack([corner, corner + size])
        taken = np.vstack([view.vehicles, view.ignored, view.decoys])
        if (box.shared_areas(place[None], taken) > 0.3 * box.areas(taken)).any():
            return view
        patch = cv2.flip(patch, 1) if self.random.random() < 0.5 else patch
        _fade_in(patch, view.grey[top:bottom, left:right], between(self.random, 0.65, 1.4))
        if exact is None:
            return dataclasses.replace(view, decoys=np.vstack([view.decoys, place]))
        vehicles = np.vstack([view.vehicles, place])
        return dataclasses.replace(view, vehicles=vehicles, exact=np.append(view.exact, exact))

    def _hide_part(self, grey: np.ndarray, vehicle: np.ndarray) -> None:
        """Behind a pole, or behind something low."""
        uniform, (width, height) = self.random.uniform, box.sizes(vehicle)
        if uniform() < 0.5:
            size = np.array([uniform(0.08, 0.3), 3]) * height
        else:
            size = np.array([uniform(0.2, 0.5) * width, uniform(0.3, 0.9) * height])
        centre = np.array([uniform(vehicle[0], vehicle[2]), vehicle[3] - uniform(0, 0.4) * size[1]])
        left, top, right, bottom = box.clipped(box.around(centre, size), *grey.shape[::-1]).astype(
            int
        )
        if right > left and bottom > top:
            grey[top:bottom, left:right] = self._clutter(int(right - left), int(bottom - top))


def _inside(frame: Frame, vehicle: np.ndarray) -> np.ndarray:
    left, top, right, bottom = (vehicle + 0.5).astype(int)
    return frame.grey[top:bottom, left:right]


def _rarities(patches: list[np.ndarray]) -> np.ndarray:
    """A car that is parked through fifty frames should count little more than one seen once."""
    if not 0 < len(patches) <= MAX_COMPARED:
        return np.ones(len(patches))
    small = [cv2.resize(patch, (12, 8), interpolation=cv2.INTER_AREA).ravel() for patch in patches]
    looks = np.array(small, np.float32)
    looks -= looks.mean(axis=1, keepdims=True)
    looks /= np.linalg.norm(looks, axis=1, keepdims=True) + 1e-6
    return np.maximum((looks @ looks.T > 0.8).sum(axis=1), 1) ** -0.7


def _warped(
    grey: np.ndarray, linear: np.ndarray, shift: np.ndarray, size: np.ndarray, zoom: float
) -> np.ndarray:
    """The map is between pixel corners, as boxes are; OpenCV's is between pixel centres."""
    while zoom < 0.6 and min(grey.shape) > 1:
        even = grey[: grey.shape[0] & ~1, : grey.shape[1] & ~1]
        grey, linear, zoom = cv2.resize(even, None, fx=0.5, fy=0.5), 2 * linear, 2 * zoom
    matrix = np.column_stack([linear, shift + linear @ [0.5, 0.5] - 0.5])
    return cv2.warpAffine(grey, matrix, tuple(size.tolist()), borderMode=cv2.BORDER_REPLICATE)


def _fade_in(patch: np.ndarray, place: np.ndarray, gamma: float) -> None:
    """Through a soft outline with rounded shoulders, as a car has."""
    patch = cv2.resize(patch, place.shape[::-1], interpolation=cv2.INTER_AREA)
    down, across = (np.linspace(-1, 1, side, dtype=np.float32) for side in patch.shape)
    sides = np.where(down[:, None] < 0, np.abs(across) ** 3.5, across**8)
    opacity = np.clip(3 * (1.15 - sides - down[:, None] ** 8), 0, 1)
    place[:] = opacity * 255 * (patch / np.float32(255)) ** gamma + (1 - opacity) * place

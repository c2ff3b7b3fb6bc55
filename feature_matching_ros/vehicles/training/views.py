"""Geometric augmentation: random views of labelled frames, as working images of the detector."""

import dataclasses

import cv2
import numpy as np

from feature_matching_ros.vehicles import boxes as box
from feature_matching_ros.vehicles.octaves import WIDTH_SCALE, default_scale, resized
from feature_matching_ros.vehicles.training.examples import Frame
from feature_matching_ros.vehicles.training.lighting import log_uniform, relit

MIN_HEIGHT_PX = 15  # a smaller vehicle is ignored
MIN_VISIBLE_SHARE = 0.25  # and so is one that the view cuts to less, unless it is still large
LARGE_HEIGHT_PX = 100
TRUCK_WEIGHT = 2.5  # trucks are rare and varied, so views are centred on them more often
AHEAD_WEIGHT = 2.5
ADVERTISING_SHARE = 0.3
DATASET_EXPONENT = 0.75  # a small data set is shown more often than its size alone would give


class ViewSampler:
    """Most views hold a chosen vehicle, since sky and empty road teach little."""

    def __init__(self, frames: list[Frame]) -> None:
        self.frames = frames
        datasets = np.array([frame.dataset for frame in frames])
        counts = np.array([len(frame.vehicles) for frame in frames])
        frame_weights = np.bincount(datasets)[datasets] ** (DATASET_EXPONENT - 1)
        self.frame_of = np.repeat(np.arange(len(frames)), counts)
        self.vehicles = np.vstack([frame.vehicles for frame in frames])
        scales = np.array([default_scale(*frame.grey.shape[::-1]) for frame in frames])
        heights = box.sizes(self.vehicles)[:, 1] * scales[self.frame_of]
        is_truck = np.concatenate([frame.is_truck for frame in frames])
        # One view of a crowded frame shows many of its vehicles.
        weights = frame_weights[self.frame_of] / np.sqrt(counts[self.frame_of])
        weights *= np.where(is_truck, TRUCK_WEIGHT, 1)
        self.frame_weights = np.cumsum(frame_weights)
        self.any_weights = np.cumsum(weights * np.where(heights > 20, 1, 0.05))
        # Most large vehicles are parked ones at the side. Those in front of us matter more.
        widths = np.array([frame.grey.shape[1] for frame in frames])[self.frame_of]
        is_ahead = np.abs(box.centres(self.vehicles)[:, 0] / widths - 0.5) < 0.2
        weights *= np.where(is_ahead, AHEAD_WEIGHT, 1)
        self.large_weights = np.cumsum(weights * np.minimum(heights / LARGE_HEIGHT_PX, 1.3) ** 4)

    def detail(self, size: tuple[int, int], random: np.random.Generator) -> Frame:
        """A view of this width and height, for learning small and medium vehicles."""
        if random.random() < 0.08:
            return self._anywhere(size, random)
        frame, vehicle = self._vehicle(self.any_weights, random)
        zoom = log_uniform(random, 0.7, 1.35)
        # Near vehicles are sharp and varied: reduced, they are good examples of distant ones.
        zoom *= np.clip(0.5 * size[1] / _working_size(frame, vehicle)[1], 0.55, 1)
        return _view(frame, box.centres(vehicle), zoom, size, random)

    def overview(self, size: tuple[int, int], random: np.random.Generator) -> Frame:
        """A view of this width and height, for learning near vehicles and whole scenes."""
        if random.random() < 0.25:
            return self._anywhere(size, random)
        frame, vehicle = self._vehicle(self.large_weights, random)
        zoom = log_uniform(random, 0.75, 1.4)
        if random.random() < 0.15:  # so near that it fills the view, which recordings rarely show
            filling = (size / _working_size(frame, vehicle)).min()
            zoom = np.clip(filling * log_uniform(random, 0.7, 1.8), 1, 4)
        focus = box.centres(vehicle)
        if random.random() < 0.25:  # cut off at a side or at the bottom
            focus = focus + random.uniform([-0.8, -0.9], [0.8, 0.2]) * box.sizes(vehicle)
        return _view(frame, focus, zoom, size, random)

    def empty(self, size: tuple[int, int], random: np.random.Generator) -> Frame:
        """A close-up of background, or a covered lens. Else any wall would be a near truck."""
        frame = self.frames[_draw(self.frame_weights, random)]
        frame_size = np.array(frame.grey.shape[::-1])
        extent = np.maximum(size / _working_scales(frame) / log_uniform(random, 1.5, 12), 1)
        extent = np.minimum(extent, frame_size).astype(int)
        corner = random.integers(frame_size - extent + 1)
        left, top, right, bottom = place = np.hstack([corner, corner + extent])
        if box.shared_areas(place[None], np.vstack([frame.vehicles, frame.ignored])).any():
            level, noise = random.uniform(0, 255), log_uniform(random, 0.1, 100)
            grey = np.clip(random.normal(level, noise, size[::-1]), 0, 255).astype(np.uint8)
        else:
            grey = resized(frame.grey[top:bottom, left:right], *size)
        none = np.zeros((0, 4))
        return Frame(frame.name, relit(grey, random), none, np.zeros(0, bool), none)

    def _anywhere(self, size: tuple[int, int], random: np.random.Generator) -> Frame:
        frame = self.frames[_draw(self.frame_weights, random)]
        focus = random.random(2) * frame.grey.shape[::-1]
        return _view(frame, focus, log_uniform(random, 0.75, 1.35), size, random)

    def _vehicle(
        self, weights: np.ndarray, random: np.random.Generator
    ) -> tuple[Frame, np.ndarray]:
        index = _draw(weights, random)
        return self.frames[self.frame_of[index]], self.vehicles[index]


def _draw(cumulative_weights: np.ndarray, random: np.random.Generator) -> int:
    return int(np.searchsorted(cumulative_weights, random.random() * cumulative_weights[-1]))


def _working_scales(frame: Frame) -> np.ndarray:
    return default_scale(*frame.grey.shape[::-1]) * np.array([WIDTH_SCALE, 1])


def _working_size(frame: Frame, vehicle: np.ndarray) -> np.ndarray:
    return box.sizes(vehicle) * _working_scales(frame)


def _view(
    frame: Frame, focus: np.ndarray, zoom: float, size: tuple[int, int], random: np.random.Generator
) -> Frame:
    """The part of a frame near the pixel `focus`: zoomed, stretched, flipped, rolled and relit."""
    frame_size = np.array(frame.grey.shape[::-1])
    scales = _working_scales(frame) * [log_uniform(random, 0.85, 1.18), 1]
    covering_zoom = (size / (scales * frame_size)).max()
    scales *= max(zoom, min(covering_zoom, 1.3))
    extent = np.clip(np.rint(size / scales), 1, frame_size).astype(int)
    corner = np.clip(focus - random.uniform(0.2, 0.8, 2) * extent, 0, frame_size - extent)
    left, top = corner = corner.astype(int)
    width, height = np.clip(np.rint(extent * scales), 1, size).astype(int).tolist()
    grey = resized(frame.grey[top : top + extent[1], left : left + extent[0]], width, height)
    boxes = np.vstack([frame.vehicles, frame.ignored])
    boxes = (boxes - np.tile(corner, 2)) * np.tile((width, height) / extent, 2)
    if random.random() < 0.5:
        grey, boxes = cv2.flip(grey, 1), boxes[:, [2, 1, 0, 3]] * [-1, 1, -1, 1] + [width, 0] * 2
    if random.random() < 0.1:
        grey, boxes = _rolled(grey, boxes, random.normal(0, 3))
    grey = cv2.copyMakeBorder(
        relit(grey, random), 0, size[1] - height, 0, size[0] - width, cv2.BORDER_CONSTANT
    )
    view = _labelled(dataclasses.replace(frame, grey=grey), boxes, width, height)
    for truck in view.vehicles[view.is_truck]:
        is_alone = box.shared_areas(truck[None], view.vehicles).sum() < 1.25 * box.areas(truck)
        if is_alone and random.random() < ADVERTISING_SHARE:
            _paint_advertising(view, truck, random)
    return view


def _paint_advertising(view: Frame, truck: np.ndarray, random: np.random.Generator) -> None:
    """A truck's panels can show anything. The same poster on the background is no truck."""
    shares = random.uniform([0.03, 0.03, -0.15, -0.45], [0.15, 0.15, -0.03, -0.2])
    panel = np.rint(truck + shares * np.tile(box.sizes(truck), 2)).astype(int)
    width, height = np.maximum(box.sizes(panel), 1).tolist()
    poster = np.zeros((height, width))
    for cells in (4, 12, 36):
        pattern = random.normal(0, random.uniform(0, 45), (cells, cells))
        smoothing = cv2.INTER_NEAREST if random.random() < 0.5 else cv2.INTER_LINEAR
        poster += cv2.resize(pattern, (width, height), interpolation=smoothing)
    corner = random.integers(np.subtract(view.grey.shape[::-1], (width, height)) + 1)
    decoy = np.hstack([corner, corner + np.array([width, height])])
    is_free = not box.shared_areas(decoy[None], view.vehicles).any()
    for left, top, right, bottom in [panel, decoy] if is_free else [panel]:
        if (place := view.grey[top:bottom, left:right]).shape == poster.shape:
            place[:] = np.clip(place.mean() * (1 + poster / 128), 0, 255)


def _rolled(grey: np.ndarray, boxes: np.ndarray, degrees: float) -> tuple[np.ndarray, np.ndarray]:
    """A vehicle's corners are round, so a small rotation hardly changes its box's size."""
    height, width = grey.shape
    matrix = cv2.getRotationMatrix2D((width / 2, height / 2), degrees, 1)
    centres = box.centres(boxes) @ matrix[:, :2].T + matrix[:, 2]
    grey = cv2.warpAffine(grey, matrix, (width, height), borderMode=cv2.BORDER_REPLICATE)
    return grey, box.around(centres, box.sizes(boxes))


def _labelled(view: Frame, boxes: np.ndarray, width: int, height: int) -> Frame:
    """`boxes` are the frame's vehicles and then its ignored regions, in the view's pixels."""
    visible = box.clipped(boxes, width, height)
    sizes, areas = box.sizes(visible), box.areas(visible)
    is_vehicle = (areas >= MIN_VISIBLE_SHARE * box.areas(boxes)) | (areas > LARGE_HEIGHT_PX**2)
    is_vehicle &= (sizes[:, 1] >= MIN_HEIGHT_PX) & (sizes[:, 0] >= MIN_HEIGHT_PX / 2)
    is_vehicle[len(view.vehicles) :] = False
    return dataclasses.replace(
        view,
        vehicles=visible[is_vehicle],
        is_truck=view.is_truck[is_vehicle[: len(view.vehicles)]],
        ignored=visible[~is_vehicle & (areas > 0)],
    )

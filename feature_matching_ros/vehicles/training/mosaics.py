"""Makes labelled frames from crops: vehicles pasted on a mosaic of crops with no vehicle."""

import cv2
import numpy as np

from feature_matching_ros.vehicles import boxes as box
from feature_matching_ros.vehicles.training.examples import Crops, Frame
from feature_matching_ros.vehicles.training.lighting import log_uniform

WIDTH_PX, HEIGHT_PX = 768, 384
TILE_SIZES_PX = (64, 96, 128, 192)
PASTES = 16  # attempts; every other one is a crop with no vehicle, so that a seam means nothing
HEIGHTS_PX = 24, 200
FRAME_LIMITS = 100, 4000


def mosaics(crops: Crops, random: np.random.Generator, dataset: int = 0) -> list[Frame]:
    """About one frame for every two vehicles. None without both kinds of crop."""
    if not (crops.vehicles and crops.others):
        return []
    count = int(np.clip(len(crops.vehicles) // 2, *FRAME_LIMITS))
    return [_mosaic(crops, random, dataset) for _ in range(count)]


def _mosaic(crops: Crops, random: np.random.Generator, dataset: int) -> Frame:
    def any_of(images: list[np.ndarray]) -> np.ndarray:
        return images[random.integers(len(images))]

    tile_px = int(random.choice(TILE_SIZES_PX))
    rows, columns = HEIGHT_PX // tile_px, WIDTH_PX // tile_px
    tiles = [cv2.resize(any_of(crops.others), (tile_px, tile_px)) for _ in range(rows * columns)]
    grey = np.block([tiles[row::rows] for row in range(rows)])
    taken, vehicles = np.zeros((0, 4)), []
    for is_vehicle in [True, False] * (PASTES // 2):
        crop = any_of(crops.vehicles if is_vehicle else crops.others)
        height = log_uniform(random, *HEIGHTS_PX)
        # Crops are mostly squeezed to squares.
        width = height * crop.shape[1] / crop.shape[0] * log_uniform(random, 1, 1.5)
        size = np.array([min(width, WIDTH_PX - 1), height], int)
        corner = random.integers((WIDTH_PX, HEIGHT_PX) - size)
        left, top, right, bottom = place = np.hstack([corner, corner + size])
        if not box.shared_areas(place[None], taken).any():
            _blend_in(crop, grey[top:bottom, left:right])
            taken = np.vstack([taken, place])
            vehicles += [taken[-1]] * is_vehicle
    is_truck, ignored = np.zeros(len(vehicles), bool), np.zeros((0, 4))
    return Frame("mosaic", grey, np.array(vehicles), is_truck, ignored, dataset)


def _blend_in(crop: np.ndarray, place: np.ndarray) -> None:
    """Through a soft outline with rounded upper corners, as a car has."""
    crop = cv2.resize(crop, place.shape[::-1], interpolation=cv2.INTER_AREA)
    down, across = (np.linspace(-1, 1, side, dtype=np.float32) for side in crop.shape)
    sides = np.where(down[:, None] < 0, np.abs(across) ** 3.5, across**8)
    opacity = np.clip(3 * (1.15 - sides - down[:, None] ** 8), 0, 1)
    place[:] = opacity * crop + (1 - opacity) * place

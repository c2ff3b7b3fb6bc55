"""The HOG of an image at every scale, side by side on one sheet so that one sweep serves all."""

import dataclasses
import functools
from typing import Any

import cv2
import numpy as np
from numpy import uint64

from feature_matching_ros.support import lanes
from feature_matching_ros.support.kernels import inlined, kernel
from feature_matching_ros.vehicles.hog import CELL_PX, CHANNELS, hog

WINDOW_CELLS = 6  # the height of a vehicle at the scale that finds it
SCALE_STEP = 2 ** (1 / 3)
WORDS = CHANNELS // 8  # a cell's channels, packed eight to a 64-bit word

_BORDER = 2  # cells around each level
_SHEET_COLUMNS = 16  # whole vectors leave no slow remainder in a row


@dataclasses.dataclass(frozen=True)
class Layout:
    """Where each level lies on the sheet."""

    tiles: np.ndarray  # left, top, columns and rows of each level, in cells
    cell_px: np.ndarray  # the width and height of each level's cells in the image
    level_at: np.ndarray  # for each cell of the sheet; -1 between the levels


@functools.lru_cache(maxsize=8)
def lay_out(width: int, height: int, min_height_px: float) -> Layout:
    """Packs the levels on shelves, from the finest to the one where a window fills the image."""
    cell_px = min_height_px * SCALE_STEP**0.5 / WINDOW_CELLS
    sizes = [(max(round(width / cell_px), 1), max(round(height / cell_px), 1))]
    while min(sizes[-1]) > WINDOW_CELLS * SCALE_STEP**0.5:
        cell_px *= SCALE_STEP
        sizes.append((round(width / cell_px), round(height / cell_px)))
    sheet_columns = -(-(sizes[0][0] + 2 * _BORDER) // _SHEET_COLUMNS) * _SHEET_COLUMNS
    shelves: list[list[int]] = []  # the first free column, and the top
    sheet_rows, tiles = 0, []
    for columns, rows in sizes:
        span = columns + 2 * _BORDER
        shelf = next((shelf for shelf in shelves if shelf[0] + span <= sheet_columns), None)
        if shelf is None:
            shelves.append(shelf := [0, sheet_rows])
            sheet_rows += rows + 2 * _BORDER
        tiles.append((shelf[0] + _BORDER, shelf[1] + _BORDER, columns, rows))
        shelf[0] += span
    level_at = np.full((sheet_rows, sheet_columns), -1, np.int8)
    for level, (left, top, columns, rows) in enumerate(tiles):
        level_at[top : top + rows + 1, left : left + columns + 1] = level
    return Layout(np.array(tiles), np.array([width, height]) / np.array(sizes), level_at)


class Pyramid:
    """The features of one grey image, for vehicles from `min_height_px` up."""

    def __init__(self, grey: np.ndarray, min_height_px: float) -> None:
        self.height, self.width = grey.shape
        self.layout = lay_out(self.width, self.height, min_height_px)
        rows, columns = self.layout.level_at.shape
        # One block, which malloc keeps for the next frame. It would return smaller ones.
        sheet, cells = np.zeros((2, rows * columns * CHANNELS), np.uint8)
        _draw_sheet(grey, self.layout, sheet := sheet.reshape(rows * CELL_PX, -1))
        self.cells = hog(sheet, cells.reshape(CHANNELS, rows, columns))
        self._by_cell = sheet.reshape(-1)  # it has done its work, and is just large enough
        _pack(self.cells.reshape(CHANNELS, -1), self._by_cell.view(uint64))

    def sample(self, boxes: np.ndarray, rows: int, columns: int) -> np.ndarray:
        """The features on a grid over each box and one step beyond it, from the level that fits.

        They come packed, as boxes x rows x columns x WORDS. Outside the image they are zero.
        """
        grids = np.zeros((len(boxes), rows, columns, WORDS), uint64)
        layout, boxes = self.layout, np.ascontiguousarray(boxes, np.float32)
        pitch = self.cells.shape[2]
        _sample(self._by_cell, pitch, layout.tiles, layout.cell_px, boxes, grids.view(np.uint8))
        return grids


def _draw_sheet(grey: np.ndarray, layout: Layout, sheet: np.ndarray) -> None:
    border = _BORDER * CELL_PX
    for left, top, width, height in (layout.tiles * CELL_PX).tolist():
        while grey.shape[1] >= 2 * width and grey.shape[0] >= 2 * height:
            half = (grey.shape[1] // 2, grey.shape[0] // 2)
            grey = cv2.resize(grey, half, interpolation=cv2.INTER_LINEAR)
        grey = cv2.resize(grey, (width, height), interpolation=cv2.INTER_LINEAR)
        tile = sheet[top - border : top + height + border, left - border : left + width + border]
        cv2.copyMakeBorder(grey, border, border, border, border, cv2.BORDER_REPLICATE, tile)


@kernel
def _pack(cells: np.ndarray, words: np.ndarray) -> None:
    for cell in range(cells.shape[1]):
        for index in range(WORDS):
            word = uint64(0)
            for byte in range(8):
                word |= uint64(cells[8 * index + byte, cell]) << uint64(8 * byte)
            words[WORDS * cell + index] = word


@kernel
def _sample(
    by_cell: np.ndarray,
    pitch: int,
    tiles: np.ndarray,
    cell_px: np.ndarray,
    boxes: np.ndarray,
    grids: np.ndarray,
) -> None:
    count, rows, columns, _ = grids.shape
    for box in range(count):
        left, top = boxes[box, 0], boxes[box, 1]
        step_x, step_y = (boxes[box, 2] - left) / (columns - 3), (boxes[box, 3] - top) / (rows - 3)
        level = 0
        while (
            level + 1 < len(tiles) and cell_px[level, 0] * cell_px[level + 1, 1] < step_x * step_y
        ):
            level += 1
        # In sixteenths of a cell.
        scale_x, scale_y = 16 / cell_px[level, 0], 16 / cell_px[level, 1]
        corner = (tiles[level, 1] - 1) * pitch + tiles[level, 0] - 1
        end_x, end_y = 16 * (tiles[level, 2] + 1.5), 16 * (tiles[level, 3] + 1.5)
        for row in range(rows):
            y = (top + (row - 1) * step_y) * scale_y + 16.5
            if not 8 <= y < end_y:
                continue
            for column in range(columns):
                x = (left + (column - 1) * step_x) * scale_x + 16.5
                if 8 <= x < end_x:
                    cell = corner + (int(y) >> 4) * pitch + (int(x) >> 4)
                    blend = _blend(by_cell, cell, pitch, int(x) & 15, int(y) & 15)
                    lanes.store(grids, ((box * rows + row) * columns + column) * CHANNELS, blend)


@inlined
def _blend(by_cell: np.ndarray, cell: int, pitch: int, right: int, down: int) -> Any:
    """Bilinear interpolation of all channels at once."""
    upper = _cell(by_cell, cell) * (16 - right) + _cell(by_cell, cell + 1) * right
    lower = _cell(by_cell, cell + pitch) * (16 - right) + _cell(by_cell, cell + pitch + 1) * right
    return lanes.convert((upper * (16 - down) + lower * down) >> 8, np.uint8)


@inlined
def _cell(by_cell: np.ndarray, cell: int) -> Any:
    return lanes.convert(lanes.load(by_cell, cell * CHANNELS, CHANNELS), np.uint16)

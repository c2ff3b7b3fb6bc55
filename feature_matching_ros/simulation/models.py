"""What stands in the street: houses, trees, cars and a truck. Each has x forward and z up."""

import itertools
from collections.abc import Sequence

import numpy as np

from feature_matching_ros.simulation.bodies import Body, Colour, Paint, rectangle, ring

CAR_SIZE_M = (4.2, 1.8, 1.48)
TRUCK_SIZE_M = (8.0, 2.5, 3.8)
HOUSE_DEPTH_M = 8.0

_STOREY_M = 2.9
_WALLS = ((196, 112, 84), (226, 200, 152), (222, 214, 198), (170, 96, 80), (214, 166, 112))
_WALLS_PAINTED = ((168, 190, 200), (186, 198, 164), (222, 176, 160), (176, 170, 164))
_ROOFS = ((158, 78, 58), (92, 94, 104), (128, 84, 66))
_DOORS = ((40, 78, 62), (120, 36, 36), (38, 58, 104), (84, 56, 38))
_CARS = ((196, 40, 38), (44, 88, 168), (232, 232, 234), (172, 178, 186), (70, 74, 82),
         (226, 180, 52), (52, 120, 96))  # fmt: skip
_WHITE = Paint((240, 238, 230))
_BLACK = Paint((20, 20, 22))
_GLASS = Paint((38, 50, 62), (0.5, 0.3), (0.0, 0.15, 0.6))
_SHADOW = Paint((30, 31, 36), (0.2, 0.2), (0.2, 0.2, 0.1))
_TAIL_LIGHT = Paint((170, 16, 16))


def house(world_from_body: np.ndarray, width_m: float, random: np.random.Generator) -> Body:
    """Stands about its origin, with `width_m` along x."""
    body = Body(world_from_body)
    storeys = int(random.integers(2, 5))
    eaves_m = storeys * _STOREY_M + random.uniform(0.2, 0.9)
    stone_m = random.uniform(0.4, 0.7)
    masonry = Paint(
        _pick(_WALLS + _WALLS_PAINTED, random), (stone_m, stone_m / 2), (0.14, 0.3, 0.16)
    )
    half, half_depth = width_m / 2, HOUSE_DEPTH_M / 2
    footing, top = (rectangle(-half, half, half_depth, height) for height in (0, eaves_m))
    for wall in body.walls(footing, top, masonry):
        _openings(body, wall, storeys, random)
    eaves = rectangle(-half - 0.3, half + 0.3, half_depth + 0.3, eaves_m)
    hip = half * random.uniform(0.4, 0.95)
    ridge = rectangle(-hip, hip, 0.1, eaves_m + random.uniform(2.0, 3.4))
    body.face(eaves[::-1], _WHITE)
    body.block(eaves, ridge, Paint(_pick(_ROOFS, random), (0.45, 0.4), (0.1, 0.35, 0.25)))
    at = random.uniform(-hip, hip - 0.8)
    stack, pot = (rectangle(at, at + 0.8, 0.4, ridge[0, 2] + up) for up in (-0.4, 0.9))
    body.block(stack, pot, masonry)
    return body


def _openings(body: Body, wall: np.ndarray, storeys: int, random: np.random.Generator) -> None:
    width_m, height_m = np.linalg.norm(wall[[1, 3]] - wall[0], axis=1)
    bays = int(width_m / random.uniform(2.3, 3.2))
    door = random.integers(bays)
    half_m, top_m = random.uniform(0.5, 0.8), random.uniform(2.3, 2.6)
    for storey, bay in itertools.product(range(storeys), range(bays)):
        is_door = storey == 0 and bay == door
        middle_m, floor_m = (bay + 0.5) * width_m / bays, storey * _STOREY_M
        sill_m = 0.0 if is_door else 1.0
        extent_m = np.array(
            [middle_m - half_m, floor_m + sill_m, middle_m + half_m, floor_m + top_m]
        )
        frame = body.patch(wall, extent_m / (width_m, height_m, width_m, height_m), _WHITE)
        if is_door:
            wood = Paint(_pick(_DOORS, random), (0.3, 0.5), (0.1, 0.4, 0.0))
            body.patch(frame, (0.1, 0.0, 0.9, 0.95), wood)
            continue
        # No two windows are alike, or a facade would be a repeating pattern.
        shade, split = random.uniform(0.6, 2.2), random.uniform(0.3, 0.7)
        glass = Paint((40 * shade, 52 * shade, 66 * shade), (0.4, 0.5), (0.0, 0.6, 0.5))
        body.patch(frame, (0.08, 0.07, split - 0.03, 0.93), glass)
        body.patch(frame, (split + 0.03, 0.07, 0.92, 0.93), glass)


def tree(world_from_body: np.ndarray, random: np.random.Generator) -> Body:
    body = Body(world_from_body)
    trunk_m, radius_m = random.uniform(2.3, 3.0), random.uniform(1.2, 1.8)
    bark = Paint((96, 74, 56), (0.08, 0.3), (0.2, 0.5, 0.2))
    body.walls(ring(0.17, 0, 5), ring(0.12, trunk_m, 5), bark)
    green = (random.uniform(70, 130), random.uniform(130, 156), random.uniform(48, 70))
    leaves = Paint(green, (0.24, 0.2), (0.45, 0.6, 0.5))
    profile = ((0.06, 0.0), (0.8, 0.35), (1.0, 1.0), (0.72, 1.75), (0.01, 2.25))
    rings = [ring(radius_m * out, trunk_m + radius_m * up, 7) for out, up in profile]
    for lower, upper in itertools.pairwise(rings):
        body.walls(lower, upper, leaves)
    return body


def car(world_from_body: np.ndarray, random: np.random.Generator) -> Body:
    body = Body(world_from_body)
    length_m, width_m, height_m = CAR_SIZE_M
    end, side = length_m / 2, width_m / 2
    lacquer = Paint(_pick(_CARS, random), (0.3, 0.12), (0.03, 0.07, 0.15))
    _running_gear(body, end, side, wheel_m=0.33)
    hips, waist = (
        rectangle(-end, end, side, 0.62),
        rectangle(0.08 - end, end - 0.2, side - 0.05, 0.98),
    )
    _, bumper, _, rear_bumper = body.walls(
        rectangle(0.06 - end, end - 0.06, side, 0.28), hips, lacquer
    )
    _, nose, _, tail = body.block(hips, waist, lacquer)
    for face, lamp in ((nose, _WHITE), (tail, _TAIL_LIGHT)):
        body.patch(face, (0.02, 0.35, 0.22, 0.85), lamp)
        body.patch(face, (0.78, 0.35, 0.98, 0.85), lamp)
    body.patch(nose, (0.28, 0.15, 0.72, 0.7), _BLACK)
    for face in (bumper, rear_bumper):
        body.patch(face, (0.0, 0.0, 1.0, 0.35), _BLACK)
    plate = Paint((225, 225, 215), (0.07, 0.12), (0.0, 0.9, 0.0))
    body.patch(tail, (0.35, 0.1, 0.65, 0.45), plate)
    body.patch(bumper, (0.35, 0.45, 0.65, 0.8), plate)
    boot_m = random.uniform(0.12, 0.7)
    cabin = rectangle(boot_m - end, 1.05, side - 0.07, 0.98)
    roof = rectangle(boot_m + 0.5 - end, 0.3, side - 0.28, height_m)
    right, windscreen, left, rear_window = body.block(cabin, roof, lacquer)
    for face in (windscreen, rear_window):
        body.patch(face, (0.06, 0.1, 0.94, 0.9), _GLASS)
    for face, (start, stop) in itertools.product((left, right), ((0.05, 0.48), (0.52, 0.95))):
        body.patch(face, (start, 0.06, stop, 0.88), _GLASS)
    _wheels(body, (0.8 - end, end - 0.85), side, wheel_m=0.33)
    return body


def lorry(world_from_body: np.ndarray) -> Body:
    """Covered in bold print, which draws more corners than the street does."""
    body = Body(world_from_body)
    length_m, width_m, height_m = TRUCK_SIZE_M
    end, side = length_m / 2, width_m / 2
    _running_gear(body, end, side, wheel_m=0.5)
    bed, lid = (rectangle(-end, end - 2, side, height) for height in (0.8, height_m))
    for face in body.block(bed, lid, _WHITE):
        body.patch(
            face, (0.03, 0.03, 0.97, 0.97), Paint((120, 160, 210), (0.3, 0.22), (0.4, 0.8, 0.2))
        )
    cab = rectangle(end - 1.9, end, side, 0.5), rectangle(end - 1.9, end - 0.3, side - 0.1, 2.9)
    for face in body.block(*cab, Paint((200, 60, 40))):
        body.patch(face, (0.1, 0.55, 0.9, 0.9), _GLASS)
    _wheels(body, (1.4 - end, end - 1.1), side, wheel_m=0.5)
    return body


def _running_gear(body: Body, end: float, side: float, wheel_m: float) -> None:
    """The shadow, and the tyres' treads as seen from ahead and behind."""
    body.face(rectangle(-end - 0.15, end + 0.15, side + 0.12, 0), _SHADOW)
    for x, y in itertools.product((0.8 - end, end - 0.8), (0.14 - side, side - 0.14)):
        lower, upper = (
            np.add(rectangle(x - 0.2, x + 0.2, 0.12, z), (0, y, 0)) for z in (0, 2 * wheel_m)
        )
        body.walls(lower, upper, _BLACK)


def _wheels(body: Body, axles: Sequence[float], side: float, wheel_m: float) -> None:
    hub = Paint((170, 172, 178), (0.08, 0.08), (0.0, 0.6, 0.0))
    for x, outward in itertools.product(axles, (-1, 1)):
        for radius, paint in ((1.08 * wheel_m, _BLACK), (0.6 * wheel_m, hub)):
            along, up, _ = ring(radius, 0, 8).T
            across = np.full(8, outward * (side + 0.01))
            octagon = np.column_stack([x - outward * along, across, wheel_m + up])
            for corners in ([0, 1, 2, 3], [0, 3, 4, 7], [4, 5, 6, 7]):
                body.face(octagon[corners], paint)


def _pick(colours: Sequence[Colour], random: np.random.Generator) -> Colour:
    red, green, blue = colours[int(random.integers(len(colours)))] + random.uniform(-8, 8, 3)
    return red, green, blue

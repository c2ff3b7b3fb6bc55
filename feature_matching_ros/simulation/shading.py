"""Kernels that paint faces with anti-aliased edges and textures, and expose the image.

Textures are hashed tiles, which never repeat, averaged over each pixel's footprint.
"""

import numpy as np
from numpy import float32, int32, uint32

from feature_matching_ros.simulation.raster import FILTER_PX, span
from feature_matching_ros.support.kernels import inlined, kernel

_ZERO, _HALF, _ONE = float32(0), float32(0.5), float32(1)
_BATCH = 1024  # pixels textured at once, so that narrow faces fill the vector lanes too
_GRAIN, _STAIN = float32(3.7), float32(0.17)  # tiles of these layers to one of the main layer


@kernel
def _clamp(value: float32) -> float32:
    value = value if value > _ZERO else _ZERO
    return value if value < _ONE else _ONE


@kernel
def _hash(key: uint32) -> uint32:
    key = uint32(uint32(key ^ (key >> uint32(15))) * uint32(0x2C1B3C6D))
    return uint32(uint32(key ^ (key >> uint32(13))) * uint32(0x297A2D39))


@kernel
def _signed(key: uint32) -> float32:
    """From -1 to 1."""
    return float32(int32(_hash(key))) * float32(2.0**-31)


@inlined
def _course(s: float32, sharpness: float32, key: uint32) -> float32:
    """One row of tiles, shifted at random like a course of stones. Most tiles are faint."""
    key = _hash(key)
    s += float32(int32(key)) * float32(2.0**-32)
    joint = np.floor(s + _HALF)
    key = uint32(key + uint32(int32(joint)))
    before, after = _signed(uint32(key - uint32(1))), _signed(key)
    before, after = before * abs(before), after * abs(after)
    return before + (after - before) * _clamp((s - joint) * sharpness + _HALF)


@inlined
def _tiles(s: float32, t: float32, width: float32, height: float32, seed: uint32) -> float32:
    """The mean of unit tiles over a footprint. They fade out where it spans several."""
    joint = np.floor(t + _HALF)
    key, sharpness = uint32(seed + uint32(int32(joint))), _ONE / _clamp(width)
    below, above = _course(s, sharpness, uint32(key - uint32(1))), _course(s, sharpness, key)
    mean = below + (above - below) * _clamp((t - joint) / _clamp(height) + _HALF)
    return mean * _clamp(float32(2) - width) * _clamp(float32(2) - height)


@kernel
def _texture(
    face: np.void,
    texture: np.ndarray,
    seed: uint32,
    us: np.ndarray,
    vs: np.ndarray,
    out: np.ndarray,
) -> None:
    """Scales `out` by the face's brightness at these pixels."""
    planes, light = face["planes"], face["light"]
    wu, wv, w0 = planes[0, 0], planes[0, 1], planes[0, 2]
    su, sv, s0 = planes[1, 0] / texture[0], planes[1, 1] / texture[0], planes[1, 2] / texture[0]
    tu, tv, t0 = planes[2, 0] / texture[1], planes[2, 1] / texture[1], planes[2, 2] / texture[1]
    origin_s, origin_t = face["origin"][0] / texture[0], face["origin"][1] / texture[1]
    grain, tile, stain = texture[2], texture[3], texture[4]
    for at in range(len(out)):
        u, v = us[at], vs[at]
        z = _ONE / (abs(wu * u + wv * v + w0) + float32(1e-9))
        s, t = (su * u + sv * v + s0) * z, (tu * u + tv * v + t0) * z
        reach = float32(FILTER_PX) * z
        width = reach * np.sqrt((su - s * wu) * (su - s * wu) + (sv - s * wv) * (sv - s * wv))
        height = reach * np.sqrt((tu - t * wu) * (tu - t * wu) + (tv - t * wv) * (tv - t * wv))
        s, t = s + origin_s, t + origin_t
        value = _ONE + tile * _tiles(s, t, width, height, seed)
        value += grain * _tiles(
            s * _GRAIN, t * _GRAIN, width * _GRAIN, height * _GRAIN, uint32(~seed)
        )
        soft_width, soft_height = _ONE + _HALF * width * _STAIN, _ONE + _HALF * height * _STAIN
        value += stain * _tiles(s * _STAIN, t * _STAIN, soft_width, soft_height, _hash(seed))
        out[at] *= light * value


@kernel
def _cover(
    face: np.void, v: int, start: int, farthest: np.ndarray, uncovered: np.ndarray, out: np.ndarray
) -> None:
    """The share of each pixel of a span that a face takes from what nearer faces have left."""
    edges, plane, row, scale = face["edges"], face["planes"][0], float32(v), float32(1 / FILTER_PX)
    a0, c0 = edges[0, 0] * scale, (edges[0, 1] * row + edges[0, 2]) * scale + _HALF
    a1, c1 = edges[1, 0] * scale, (edges[1, 1] * row + edges[1, 2]) * scale + _HALF
    a2, c2 = edges[2, 0] * scale, (edges[2, 1] * row + edges[2, 2]) * scale + _HALF
    a3, c3 = edges[3, 0] * scale, (edges[3, 1] * row + edges[3, 2]) * scale + _HALF
    # A face shows if it comes near enough anywhere in the pixel, as it does along a crease.
    slope, rest = plane[0], plane[1] * row + plane[2] + abs(plane[0]) + abs(plane[1])
    for at in range(len(out)):
        u = float32(int32(start + at))
        share = _clamp(_clamp(a0 * u + c0) + _clamp(a2 * u + c2) - _ONE)
        share *= _clamp(_clamp(a1 * u + c1) + _clamp(a3 * u + c3) - _ONE)
        share = share if share < uncovered[at] else uncovered[at]
        out[at] = share if (slope * u + rest) * float32(1.001) >= farthest[at] else _ZERO


@kernel
def paint(
    faces: np.ndarray,
    colours: np.ndarray,
    textures: np.ndarray,
    seeds: np.ndarray,
    farthest: np.ndarray,
    uncovered: np.ndarray,
    radiance: np.ndarray,
) -> None:
    """Adds up the faces, which come roughly nearest first.

    `farthest` is the least inverse depth about each pixel. It hides what is behind, so the order
    matters only along outlines.
    """
    size = _BATCH + uncovered.shape[1]
    us, vs = np.empty(size, float32), np.empty(size, float32)
    shares, row_shares = np.empty(size, float32), np.empty(size, float32)
    for order in range(len(faces)):
        face, count = faces[order], 0
        index = face["index"]
        for v in range(face["top"], face["bottom"]):
            start, stop = span(face, v, FILTER_PX / 2)
            row = uncovered[v]
            while start < stop and row[uint32(start)] == 0:
                start += 1
            while start < stop and row[uint32(stop - 1)] == 0:
                stop -= 1
            if start < stop:
                row = row[start:stop]
                _cover(face, v, start, farthest[v, start:stop], row, row_shares[: stop - start])
                for at in range(len(row)):
                    share, slot = row_shares[at], uint32(count)
                    row[at] -= share
                    us[slot], vs[slot], shares[slot] = start + at, v, share
                    count += share > 0
            if count >= _BATCH or (count and v == face["bottom"] - 1):
                _texture(face, textures[index], seeds[index], us, vs, shares[:count])
                for channel in range(len(radiance)):
                    plane, colour = radiance[channel], colours[index, channel]
                    for at in range(count):
                        plane[uint32(vs[at]), uint32(us[at])] += colour * shares[at]
                count = 0


@kernel
def expose(
    radiance: np.ndarray,
    uncovered: np.ndarray,
    farthest: np.ndarray,
    sky: np.ndarray,
    rise: np.ndarray,
    exposure: float32,
    noise: float32,
    seed: uint32,
    planes: np.ndarray,
) -> None:
    """Fills in the sky, by how steeply each ray rises, and adds the sensor's noise."""
    channels, height, width = radiance.shape
    for channel in range(channels):
        horizon, overhead = sky[0, channel], sky[1, channel]
        for v in range(height):
            lit, unlit, out = radiance[channel, v], uncovered[v], planes[channel, v]
            far, slope, rest = farthest[v], rise[0], rise[1] * float32(v) + rise[2]
            key = _hash(uint32(_hash(seed) + uint32(channel * height + v)))
            for u in range(width):
                up = _clamp(float32(2.2) * (slope * float32(int32(u)) + rest))
                open_air = lit[u] + unlit[u] * (horizon + up * (overhead - horizon))
                # Where faces meet at a point their shares fall short of one, and no sky is there.
                solid = lit[u] / (float32(1.000001) - unlit[u])
                value = exposure * (solid if far[u] > 0 else open_air)
                first = _hash(uint32(key + uint32(u)))
                # Three uniform numbers from -1 to 1 add up to nearly a unit normal.
                value += noise * (_signed(first) + _signed(uint32(~first)) + _signed(_hash(first)))
                out[u] = int32(_clamp(value * float32(1 / 255)) * float32(255) + _HALF)

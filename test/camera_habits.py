"""What cameras and their drivers do to a clean image, written without the code under test."""

import struct
import zlib
from fractions import Fraction
from types import SimpleNamespace

import av
import cv2
import numpy as np

from feature_matching_ros.geometry.calibration import Calibration

LENSES = {
    "plumb_bob": (-0.25, 0.07, 0.001, -0.0005, 0.0),
    "rational_polynomial": (0.4, -0.05, 0.001, -0.0005, 0.002, 0.7, 0.03, -0.004),
    "equidistant": (-0.04, 0.004, 0.003, -0.001),
}


def raw_fields(pixels, encoding, padding=0, big_endian=False):
    """The fields of an `Image`."""
    height, width = pixels.shape[:2]
    ordered = pixels.astype(pixels.dtype.newbyteorder(">" if big_endian else "<"))
    rows = np.pad(ordered.reshape(height, -1).view(np.uint8), ((0, 0), (0, padding)))
    return SimpleNamespace(
        height=height,
        width=width,
        encoding=encoding,
        is_bigendian=int(big_endian),
        step=rows.shape[1],
        data=rows.tobytes(),
    )


def planar_fields(grey, encoding, padding=0, counts=""):
    """YUV 4:2:0. `counts` names the field that includes the colour planes, if one does."""
    fields = raw_fields(np.vstack([grey, np.full_like(grey[::2], 128)]), encoding, padding)
    if counts != "height":
        fields.height = len(grey)
    if counts == "step":
        fields.step = fields.step * 3 // 2
    return fields


def video_packets(images, codec="libx264", key_every=5, b_frames=0):
    """Each grey image's number and its Annex B packet, in the order of sending."""
    encoder = av.CodecContext.create(codec, "w")
    encoder.height, encoder.width = images[0].shape
    encoder.pix_fmt, encoder.time_base, encoder.thread_count = "yuv420p", Fraction(1, 10), 1
    options = f"keyint={key_every}:bframes={b_frames}:b-adapt=0:scenecut=0:qp=4"
    encoder.options = {f"{codec.removeprefix('lib')}-params": options}
    packets = []
    for number, grey in enumerate(images):
        planes = np.vstack([grey, np.full_like(grey[::2], 128)])
        frame = av.VideoFrame.from_ndarray(planes, format="yuv420p")
        frame.pts = number
        packets += encoder.encode(frame)
    return [(packet.pts, bytes(packet)) for packet in packets + encoder.encode(None)]


def lossless_forms(grey):
    """By name, `Image` fields that all hold exactly this image."""
    wide, full = grey.astype(np.uint16), np.full_like(grey, 255)
    chroma = np.full_like(grey, 128)
    forms = {name: raw_fields(grey, name) for name in ("mono8", "8UC1")}
    for names, pixels in (
        (("rgb8", "bgr8", "8UC3"), np.dstack([grey] * 3)),
        (("rgba8", "bgra8"), np.dstack([grey] * 3 + [full])),
        (("mono16", "16UC1"), wide * 257),
        (("rgb16",), np.dstack([wide * 257] * 3)),
        (("yuv422", "uyvy"), np.dstack([chroma, grey])),
        (("yuv422_yuy2", "yuyv"), np.dstack([grey, chroma])),
    ):
        forms |= {name: raw_fields(pixels, name) for name in names}
    return forms | {
        "nv12": planar_fields(grey, "nv12"),
        "nv21 with padded rows": planar_fields(grey, "nv21", padding=8),
        "nv21 whose height counts the colour": planar_fields(grey, "nv21", counts="height"),
        "nv12 whose step counts the colour": planar_fields(grey, "nv12", counts="step"),
        "padded": raw_fields(grey, "mono8", padding=13),
        "padded colour": raw_fields(np.dstack([grey] * 3), "bgr8", padding=2),
        "big-endian": raw_fields(wide << 8, "mono16", padding=3, big_endian=True),
        "10 bits": raw_fields(wide << 2, "mono16"),
        "12 bits": raw_fields(wide << 4, "mono16"),
    }


def mosaic(bgr, pattern):
    """What a sensor sees whose first two rows start with these four colours."""
    raw = np.empty(bgr.shape[:2], bgr.dtype)
    for index, colour in enumerate(pattern):
        place = np.s_[index // 2 :: 2, index % 2 :: 2]
        raw[place] = bgr[place][..., "bgr".index(colour)]
    return raw


def compressed_fields(pixels, suffix=".png", format=None):
    data = cv2.imencode(suffix, pixels)[1].tobytes()
    return SimpleNamespace(format=format or suffix[1:], data=data)


def compressed_depth(depth, quantisation=100.0, max_m=100.0):
    """As compressed_depth_image_transport packs millimetres, or metres by their inverse."""
    scale = quantisation * (quantisation + 1)
    offset, encoding = 1 - scale / max_m, "16UC1"
    if depth.dtype == np.float32:
        with np.errstate(all="ignore"):
            known = (depth > 0) & (depth < max_m)
            depth, encoding = np.where(known, scale / depth + offset, 0).astype(np.uint16), "32FC1"
    fields = compressed_fields(depth, format=f"{encoding}; compressedDepth png")
    fields.data = struct.pack("<iff", 0, scale, offset) + fields.data
    return fields


def png_claiming(width, height):
    """A few bytes whose header would have a decoder allocate this much."""
    png = bytearray(compressed_fields(np.zeros((8, 8), np.uint8)).data)
    png[16:24] = struct.pack(">II", width, height)
    png[29:33] = struct.pack(">I", zlib.crc32(png[12:29]))
    return bytes(png)


def raw_calibration(projection, size, model, rotation_vector):
    """A lens whose field lies inside that of the rectified camera, rotated by a rotation vector."""
    k = projection[:, :3] * [[1.25, 1, 1.01], [1, 1.24, 0.98], [1, 1, 1]]
    rotation = cv2.Rodrigues(np.array(rotation_vector, float))[0]
    return Calibration.from_matrices(
        *size, k=k, d=LENSES[model], r=rotation, p=projection, distortion_model=model
    )


def distorted(rectified, calibration, interpolation=cv2.INTER_CUBIC):
    """The raw image of a camera whose rectified image this is."""
    height, width = rectified.shape
    pixels = np.dstack(np.meshgrid(np.arange(width), np.arange(height))).reshape(-1, 1, 2)
    lens = cv2.fisheye if calibration.distortion_model == "equidistant" else cv2
    rays = lens.undistortPoints(pixels * 1.0, calibration.camera_matrix, np.array(calibration.d))
    rays = np.column_stack([rays[:, 0], np.ones(len(rays))])
    seen = rays @ (calibration.projection[:, :3] @ np.reshape(calibration.r, (3, 3))).T
    places = (seen[:, :2] / seen[:, 2:]).reshape(height, width, 2).astype(np.float32)
    return cv2.remap(rectified, places, None, interpolation, borderMode=cv2.BORDER_REPLICATE)


def calibration_yaml(calibration):
    """As camera_calibration saves it."""
    matrices = {
        "camera_matrix": (3, calibration.k),
        "distortion_coefficients": (1, calibration.d),
        "rectification_matrix": (3, calibration.r),
        "projection_matrix": (3, calibration.p),
    }
    text = f"image_width: {calibration.width}\nimage_height: {calibration.height}\n"
    text += f"camera_name: test\ndistortion_model: {calibration.distortion_model}\n"
    for name, (rows, data) in matrices.items():
        text += f"{name}:\n  rows: {rows}\n  cols: {len(data) // rows}\n  data: {list(data)}\n"
    return text

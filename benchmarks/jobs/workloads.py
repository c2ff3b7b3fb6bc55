"""Simulated inputs of any size, as files, so that every interface is given the same pixels."""

import dataclasses
import math
import types
from pathlib import Path

import cv2
import numpy as np
from bag_writing import PERIOD_NS, START_NS, BagWriter

from benchmarks.drives import Footage
from benchmarks.timing import SIZES
from feature_matching_ros.geometry.calibration import Calibration
from feature_matching_ros.imaging.images import write_image
from feature_matching_ros.recordings import pose_files
from feature_matching_ros.simulation import Drive, Light, Street, write_kitti
from feature_matching_ros.simulation.sensors import SimulatedImu

FRAMES = 30
PHOTOS = 10
ROAD_M = 500
IMU = SimulatedImu()
LOOKING_DOWN = (0, 0, 40, 0, math.pi / 2, 0)


@dataclasses.dataclass(frozen=True)
class Workload:
    """The counts are multiples of the usual ones. Each input is written once into `scratch`."""

    scratch: Path
    seed: int
    size: tuple[int, int] = SIZES[1]
    frames: int = 1
    keypoints: int = 1
    photos: int = 1
    objects: int = 1

    def drive(self) -> Drive:
        street = Street(seed=self.seed, straight_m=ROAD_M)
        return Drive(FRAMES * self.frames, street, start_m=30, size=self.size, seed=self.seed)

    def street(self) -> Path:
        """A KITTI folder. For more objects, each frame is a mosaic of smaller ones."""
        if self.objects == 1:
            return self._kitti("street", self.drive())
        side, drive = math.ceil(math.sqrt(self.objects)), self.drive()
        if not (folder := self._path("crowd", drive)).exists():
            for frame in drive:
                small = cv2.resize(frame.left, None, None, 1 / side, 1 / side, cv2.INTER_AREA)
                write_image(folder / f"image_0/{frame.index:06d}.jpg", np.tile(small, (side, side)))
            numbers = " ".join(map(str, drive.camera.projections()[0].flat))
            (folder / "calib.txt").write_text(f"P0: {numbers}")
            pose_files.write_kitti(folder / "poses.txt", drive.poses)
        return folder

    def survey(self) -> Path:
        """The same street from further left and in other light, for a map."""
        light, frames = Light(exposure=0.8, noise=1.0), FRAMES * max(self.photos, self.frames)
        drive = dataclasses.replace(self.drive(), frames=frames, lane_offset_m=-0.6, light=light)
        return self._kitti("survey", drive)

    def flight(self) -> Path:
        return self._kitti("flight", dataclasses.replace(self.drive(), mount=LOOKING_DOWN))

    def overhead_photos(self) -> Path:
        """With world files that lay them side by side."""
        folder = self.scratch / "overhead-{}x{}-{}".format(*self.size, self.photos)
        if not folder.exists():
            changes = {"frames": PHOTOS * self.photos, "rate_hz": 2, "mount": LOOKING_DOWN}
            for frame in dataclasses.replace(self.drive(), **changes):
                write_image(folder / f"{frame.index}.jpg", frame.left)
                corner = 0.1 * np.multiply(divmod(frame.index, PHOTOS), self.size)
                np.savetxt(folder / f"{frame.index}.jgw", [0.1, 0, 0, -0.1, *corner])
        return folder

    def rgbd_bag(self) -> Path:
        drive = self.drive()
        if not (path := self._path("rgbd", drive)).exists():
            calibration = Calibration.from_matrices(*self.size, p=drive.camera.projections()[0])
            with BagWriter(path) as bag:
                for number, shot in enumerate(Footage.simulated(drive).shots):
                    stamp_ns = START_NS + number * PERIOD_NS
                    depth_mm = (1000 * shot.depth_m).astype(np.uint16)
                    bag.info("/camera_info", stamp_ns, calibration)
                    bag.image("/image", stamp_ns, _raw(shot.left, "mono8"))
                    bag.image("/depth/image", stamp_ns, _raw(depth_mm, "16UC1"))
            pose_files.write_kitti(path / "poses.txt", drive.poses)
        return path

    def stereo_bag(self, sensor: str) -> Path:
        """A stereo pair, with the "imu" or with the "wheels"."""
        drive = self.drive()
        if not (path := self._path(sensor, drive)).exists():
            with BagWriter(path) as bag:
                bag.transform("base_link", "camera_optical", drive.base_from_camera)
                bag.transform("base_link", "imu_link", IMU.base_from_imu)
                if sensor == "imu":
                    samples = IMU.samples(drive.world_from_base, 0, len(drive) / drive.rate_hz)
                    for stamp, *vectors in zip(*samples, strict=True):
                        bag.imu("/imu", START_NS + round(1e9 * stamp), *vectors)
                for frame in drive:
                    stamp_ns = START_NS + frame.index * PERIOD_NS
                    sides = ("left", "right"), (frame.left, frame.right), drive.camera.projections()
                    for side, image, projection in zip(*sides, strict=True):
                        calibration = Calibration.from_matrices(*self.size, p=projection)
                        bag.info(f"/{side}/camera_info", stamp_ns, calibration)
                        bag.image(f"/{side}/image_rect", stamp_ns, _raw(image, "mono8"))
                    if sensor == "wheels":
                        bag.wheel_speed("/wheel_odometry", stamp_ns, frame.speed_mps)
            pose_files.write_kitti(path / "poses.txt", drive.poses)
        return path

    def _kitti(self, name: str, drive: Drive) -> Path:
        folder = self._path(name, drive)
        return folder if folder.exists() else write_kitti(drive, folder, ".jpg")

    def _path(self, name: str, drive: Drive) -> Path:
        return self.scratch / "{}-{}x{}-{}".format(name, *self.size, len(drive))


def _raw(pixels: np.ndarray, encoding: str) -> types.SimpleNamespace:
    height, width = pixels.shape
    layout = {"step": pixels.strides[0], "is_bigendian": 0, "data": pixels.tobytes()}
    return types.SimpleNamespace(height=height, width=width, encoding=encoding, **layout)

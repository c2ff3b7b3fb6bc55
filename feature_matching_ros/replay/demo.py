"""Two laps of the simulated street: the first is mapped, and the second goes through the nodes."""

import dataclasses
import math
from collections.abc import Iterator
from pathlib import Path

from tqdm import tqdm

from feature_matching_ros.evaluation.results import Results
from feature_matching_ros.geometry.calibration import Calibration
from feature_matching_ros.localization.describer import Describer
from feature_matching_ros.mapping.keyframes import PosedImages, keyframe_photos
from feature_matching_ros.mapping.overhead.writer import write_map
from feature_matching_ros.recordings.pose_files import write_kitti
from feature_matching_ros.recordings.recording import Frame, RawImage, Recording
from feature_matching_ros.replay.player import ReplayOptions, replay
from feature_matching_ros.simulation import Drive, Light, Observer, Traffic

GROUPS = ("odometry", "vehicles", "localization", "collaboration")
START_NS = 10**9  # a stamp of zero means none
PEER = Traffic(ahead_m=14.0)


def second_lap() -> Drive:
    return Drive(size=(960, 360), colour=True, traffic=(PEER,))


def play_demo(lap: Drive, folder: Path, video: bool = False) -> Results:
    map_file = folder / "street.map"
    _map_first_lap(lap, map_file)
    write_kitti(folder / "truth.txt", lap.poses)
    options = ReplayOptions(
        GROUPS, {"camera_mount": list(lap.mount)}, map_file=map_file, video=video
    )
    recording = Recording(
        "Simulated street, second lap",
        "stereo",
        lambda: _frames(lap),
        frame_count=len(lap),
        is_rectified=True,
        truth=lap.poses,
    )
    return replay(recording, folder, options)


def position_errors_m(lap: Drive, results: Results) -> dict[str, list[float]]:
    """How far each map fix and each pose of the peer is from the truth."""
    fixes, peers = [], []
    for found, frame in zip(results.frames, lap, strict=False):
        if found.fix is not None:
            fixes.append(math.dist(found.fix[:3, 3], frame.world_from_camera[:3, 3]))
        if found.peer_pose is not None:
            world_from_peer = frame.world_from_base @ found.peer_pose
            peers.append(
                math.dist(world_from_peer[:2, 3], lap.world_from_traffic(frame.stamp)[0][:2, 3])
            )
    return {"the map fixes": fixes, "the peer's position": peers}


def _map_first_lap(second: Drive, path: Path) -> None:
    """Nearer the middle of an empty road and in other light, with the poses of a survey."""
    light = Light(exposure=0.8, noise=1.0, sun_azimuth_rad=2.5)
    lap = dataclasses.replace(
        second, rate_hz=4.0, lane_offset_m=-0.6, light=light, colour=False, traffic=(), seed=1
    )
    images = (
        PosedImages(frame.world_from_camera, lap.camera, frame.left, frame.right)
        for frame in tqdm(lap, "mapping the first lap", unit="frame", disable=None)
    )
    describer = Describer.for_new_map()
    write_map(path, keyframe_photos(images, describer), describer, "the street's frame")


def _frames(lap: Drive) -> Iterator[Frame]:
    left, right = (Calibration.from_matrices(*lap.size, p=p) for p in lap.camera.projections())
    # The car ahead has sensors all round, and sees us behind it.
    peers_lap = dataclasses.replace(lap, start_m=PEER.ahead_m, traffic=(Traffic(-PEER.ahead_m),))
    peer = Observer(peers_lap, seed=1, range_m=30.0, field_of_view_rad=2 * math.pi)
    for frame in lap:
        peer_objects, _ = peer.see(frame.stamp)
        peer_objects["appearance_sigma"] = 1.0  # its attributes say nothing of what our camera sees
        yield Frame(
            str(frame.index),
            START_NS + round(frame.stamp * 1e9),
            RawImage(frame.left, "bgr8"),
            left,
            RawImage(frame.right, "bgr8"),
            right,
            peer_objects=peer_objects,
        )

"""Two laps of the simulated street: SLAM maps the first, and the second goes through the nodes."""

import dataclasses
import math
from collections.abc import Iterator
from pathlib import Path

from tqdm import tqdm

from feature_matching_ros.evaluation.results import Results
from feature_matching_ros.geometry.calibration import Calibration
from feature_matching_ros.mapping.offline import map_recording
from feature_matching_ros.mapping.slam import Mapper
from feature_matching_ros.recordings.pose_files import write_kitti
from feature_matching_ros.recordings.recording import Frame, RawImage, Recording
from feature_matching_ros.recordings.rectified import rectified_frames
from feature_matching_ros.replay.player import ReplayOptions, replay
from feature_matching_ros.simulation import Drive, Light, Observer, Traffic
from feature_matching_ros.support.files import written_whole

GROUPS = ("odometry", "vehicles", "localization", "collaboration")
START_NS = 10**9  # nodes refuse a stamp of zero
MAP_FILE = "street.map"
FOCAL_ERROR = 0.003  # of the camera that maps
PEER = Traffic(ahead_m=14.0)


def first_lap() -> Drive:
    """Nearer the middle of an empty road, in other light, and far enough to close the loop."""
    light = Light(exposure=0.8, noise=1.0, sun_azimuth_rad=2.5)
    return Drive(laps=1.1, rate_hz=7.0, lane_offset_m=-0.6, light=light, seed=1)


def second_lap() -> Drive:
    return Drive(size=(960, 360), colour=True, traffic=(PEER,))


def play_demo(lap: Drive, folder: Path, video: bool = False) -> Results:
    write_kitti(folder / "truth.txt", lap.poses)
    options = ReplayOptions(
        GROUPS, {"camera_mount": list(lap.mount)}, map_file=folder / MAP_FILE, video=video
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
    fixes, peers, world_from_map = [], [], first_lap()[0].world_from_base
    for found, frame in zip(results.frames, lap, strict=False):
        if found.fix is not None:
            fixes.append(
                math.dist((world_from_map @ found.fix)[:3, 3], frame.world_from_camera[:3, 3])
            )
        if found.peer_pose is not None:
            world_from_peer = frame.world_from_base @ found.peer_pose
            peers.append(
                math.dist(world_from_peer[:2, 3], lap.world_from_traffic(frame.stamp)[0][:2, 3])
            )
    return {"the map fixes": fixes, "the peer's position": peers}


def map_first_lap(folder: Path) -> int:
    """By SLAM, with a camera that is slightly miscalibrated. Returns how many loops were closed."""
    lap, path = first_lap(), folder / MAP_FILE
    focal_px = lap.camera.fx * (1 + FOCAL_ERROR)
    projections = dataclasses.replace(lap.camera, fx=focal_px, fy=focal_px).projections()
    left, right = (Calibration.from_matrices(*lap.size, p=p) for p in projections)

    def frames() -> Iterator[Frame]:
        for frame in tqdm(lap, "mapping the first lap", unit="frame", disable=None):
            images = RawImage(frame.left, "mono8"), left, RawImage(frame.right, "mono8"), right
            yield Frame(str(frame.index), START_NS + round(frame.stamp * 1e9), *images)

    recording = Recording("the first lap", "stereo", frames, is_rectified=True)
    recording.base_from_camera = lap.base_from_camera
    with written_whole(path) as partial, Mapper(partial) as mapper:
        map_recording(mapper, recording, rectified_frames(recording))
    return mapper.loop_closures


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

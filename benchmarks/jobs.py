"""Each feature's work on a workload, as each of its interfaces is asked to do it."""

import dataclasses
import functools
import json
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import two_views
from benchmarks.drives import Footage
from benchmarks.feeding import Channel, Inertial, camera_channels
from benchmarks.workloads import FRAMES, Workload
from feature_matching_ros.correspondence import View, correspond
from feature_matching_ros.correspondence.sightings import Sighting
from feature_matching_ros.correspondence.streams import ObjectStreams
from feature_matching_ros.drawing.overlay import Overlay, annotate
from feature_matching_ros.drawing.video import video_file
from feature_matching_ros.imaging.images import read_image
from feature_matching_ros.localization.building import build_map
from feature_matching_ros.localization.dead_reckoning import OdometryReading
from feature_matching_ros.localization.localizer import Localizer
from feature_matching_ros.localization.map_file import PhotoMap
from feature_matching_ros.localization.navigation import NavigationFilter
from feature_matching_ros.matching.image_motion import ImageMotionEstimator, ImageMotionSettings
from feature_matching_ros.matching.photos import relate_photos
from feature_matching_ros.matching.relating import MatchSettings
from feature_matching_ros.nodes.image_motion import MOTION
from feature_matching_ros.odometry import EstimatorSettings, VisualOdometry
from feature_matching_ros.recordings.folders import image_files
from feature_matching_ros.recordings.text_tables import write_table
from feature_matching_ros.ros.messages import map_topics, peer_topics
from feature_matching_ros.ros.messages.pose_topics import ODOMETRY, OdometrySample, UncertainPose
from feature_matching_ros.ros.messages.topics import Topic
from feature_matching_ros.ros.object_topics import OBJECTS
from feature_matching_ros.ros.visualization import view_topics
from feature_matching_ros.simulation import Observer
from feature_matching_ros.tracking.extractor import ExtractorSettings
from feature_matching_ros.vehicles import Ground, VehicleDetector, VehicleTracker
from feature_matching_ros.vehicles.objects import OBJECT

CAMERA_HEIGHT_M = 1.65
PERIOD_S = 0.1
OBJECTS_IN_VIEW = 12
SIGMA_M = 0.2
TRAINING_ROUNDS = 1


@dataclasses.dataclass(frozen=True)
class Nodes:
    names: str  # as for --nodes
    channels: Callable[[], Sequence[Channel]]
    outputs: Sequence[Topic[Any]]  # nothing is published without a subscriber
    parameters: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    only_last_counts: bool = False  # the others merely feed it
    imu: Inertial | None = None
    last: str = ""  # the node whose status ends a frame, if not the last in the wiring


@dataclasses.dataclass(frozen=True)
class Job:
    count: int
    items: str  # what is counted
    findings: str  # what `python` counts in each item, to show that the work was done
    python: Callable[[], Iterable[float]]
    command: Sequence[object] = ()
    nodes: Nodes | None = None


def odometry(sensor: str, load: Workload) -> Job:
    path = load.rgbd_bag() if sensor == "rgbd" else load.street()
    footage, height_m = Footage.recorded(path), CAMERA_HEIGHT_M * (sensor == "mono")
    parameters = {"sensor": sensor, "camera_height": height_m, **_keypoints(load)}

    def python() -> Iterator[int]:
        tracker = VisualOdometry(
            footage.camera,
            extractor=ExtractorSettings(**_keypoints(load)),
            estimator=EstimatorSettings(camera_height=height_m),
        )
        for shot in footage.shots:
            right = shot.right if sensor == "stereo" else None
            estimate = tracker.track(shot.left, right, stamp=shot.stamp, depth_m=shot.depth_m)
            yield np.count_nonzero(estimate.inliers)

    nodes = Nodes("odometry", lambda: camera_channels(footage, sensor), [ODOMETRY], parameters)
    return Job(len(footage.shots), "frames", "inliers", python, _replay(load, path, nodes), nodes)


def inertial_odometry(load: Workload) -> Job:
    footage, imu = Footage.recorded(path := load.inertial_bag()), Inertial.of(path)
    mounts = {"camera_mount": list(load.drive().mount), "imu_mount": [0.0] * 6}

    def python() -> Iterator[int]:
        extractor = ExtractorSettings(**_keypoints(load))
        tracker = VisualOdometry(footage.camera, imu=imu.calibration, extractor=extractor)
        for index, shot in enumerate(footage.shots):
            stamps_ns, *vectors = (column[imu.rows_before(index)] for column in imu.samples)
            tracker.add_imu(1e-9 * stamps_ns, *vectors)
            stamp = 1e-9 * imu.frame_stamps_ns[index]
            yield np.count_nonzero(tracker.track(shot.left, shot.right, stamp=stamp).inliers)

    channels = functools.partial(camera_channels, footage)
    nodes = Nodes("odometry", channels, [ODOMETRY], mounts | _keypoints(load), imu=imu)
    return Job(len(footage.shots), "frames", "inliers", python, _replay(load, path, nodes), nodes)


def slam(load: Workload) -> Job:
    """With the odometry. Each interface writes a new map; Python reads the images too."""
    footage, folder = (
        Footage.recorded(path := load.street()),
        Path(tempfile.mkdtemp(dir=load.scratch)),
    )

    def python() -> list[float]:
        return [build_map([path], folder / "python.map").photo_count / len(footage.shots)]

    channels, outputs = functools.partial(camera_channels, footage), [map_topics.MAP_ODOMETRY]
    nodes = Nodes(
        "odometry,mapping", channels, outputs, {"map": f"{folder}/live.map"}, last="mapper"
    )
    replayed = dataclasses.replace(nodes, parameters={"map": f"{folder}/replayed.map"})
    return Job(
        len(footage.shots), "frames", "keyframes", python, _replay(load, path, replayed), nodes
    )


def two_photos(load: Workload) -> Job:
    paths = image_files(load.flight() / "image_0")[:11:10]
    photos, features = list(map(read_image, paths)), load.keypoints * MatchSettings.max_features

    def python() -> list[int]:
        relation = relate_photos(*photos, settings=MatchSettings(max_features=features))
        return [relation.fit.inliers.sum()]

    return Job(2, "photos", "inliers", python, ["match", *paths, "--features", features])


def image_motion(load: Workload) -> Job:
    footage = Footage.recorded(path := load.flight())
    parameters = {"max_features": load.keypoints * ImageMotionSettings.max_features}

    def python() -> list[int]:
        estimator = ImageMotionEstimator(ImageMotionSettings(**parameters))
        relations = [estimator.follow(shot.left) for shot in footage.shots]
        return [relation.fit.inliers.sum() for relation in relations[1:]]

    nodes = Nodes("image_motion", lambda: camera_channels(footage, "mono"), [MOTION], parameters)
    return Job(len(footage.shots), "frames", "inliers", python, _replay(load, path, nodes), nodes)


def vehicles_in_stills(load: Workload) -> Job:
    folder, detector = load.street() / "image_0", VehicleDetector()
    photos = list(map(read_image, image_files(folder)))

    def python() -> Iterator[int]:
        return (np.sum(detector.detect(photo).scores >= 0.5) for photo in photos)

    command = ["detect", folder, "--out", load.scratch / "out", "--no-annotated"]
    return Job(len(photos), "photos", "vehicles", python, command)


def vehicles_followed(load: Workload) -> Job:
    footage = Footage.recorded(path := load.street())
    parameters = {"camera_height": CAMERA_HEIGHT_M}
    nodes = Nodes("vehicles", lambda: camera_channels(footage, "mono"), [OBJECTS], parameters)

    def python() -> Iterator[int]:
        return map(len, _vehicles(footage))

    return Job(len(footage.shots), "frames", "vehicles", python, _replay(load, path, nodes), nodes)


def training(load: Workload) -> Job:
    """The time of a real training is that of its rounds, whatever the number of frames."""
    from feature_matching_ros.vehicles.training import holding_back, labels, trainer  # PyTorch

    images, table, drive = load.street() / "image_0", load.scratch / "labels.csv", load.drive()
    sides, observer = ["left", "top", "right", "bottom"], Observer(drive, range_m=30, miss_rate=0)
    boxes = [(f.index, row) for f in drive for row in observer.see(f.stamp)[0][sides].tolist()]
    rows = [[at, "Car", *box] for at, box in boxes if min(np.subtract(box[2:], box[:2])) > 8]
    write_table(table, ["image", "label", *sides], rows)

    def python() -> list[int]:
        frames, no_crops = labels.read_frames(images, table), holding_back.split_crops([], 0)[0]
        trainer.train(frames, no_crops, TRAINING_ROUNDS, 0)
        return [len(frame.vehicles) for frame in frames]

    options = "--rounds", TRAINING_ROUNDS, "--hold-back", 0, "--out", load.scratch / "model.npz"
    return Job(
        len(drive), "frames", "labels", python, ["train", "--frames", images, table, *options]
    )


def map_of_a_drive(load: Workload) -> Job:
    return _mapping(load, load.survey(), FRAMES * load.frames, "frames")


def map_of_photos(load: Workload) -> Job:
    folder = load.overhead_photos()
    return _mapping(load, folder, len(image_files(folder)), "photos")


def localisation(load: Workload) -> Job:
    footage, survey = Footage.recorded(path := load.street()), load.survey()
    if not (file := survey.with_suffix(".map")).exists():
        build_map([survey], file, survey / "poses.txt")

    def python() -> Iterator[int]:
        localizer = Localizer(PhotoMap(file))
        fixes = (localizer.locate(shot.left, footage.camera, shot.stamp) for shot in footage.shots)
        return (len(fix.inliers) if fix else 0 for fix in fixes)

    channels = functools.partial(camera_channels, footage, "mono")
    nodes = Nodes("map_localizer", channels, [map_topics.MAP_POSE], {"map": str(file)})
    return Job(len(footage.shots), "frames", "inliers", python, _replay(load, path, nodes), nodes)


def navigation(load: Workload) -> Job:
    """A fix and a reading of the odometry in each frame."""
    drive, covariance = load.drive(), 1e-2 * np.eye(6)
    poses, twist = [frame.world_from_base for frame in drive], np.eye(6)[0] * drive.speed_mps

    def python() -> Iterator[bool]:
        navigator = NavigationFilter()
        for stamp, pose in zip(PERIOD_S * np.arange(len(poses)), poses, strict=True):
            navigator.add_fix(stamp, pose, covariance)
            navigator.add_odometry(OdometryReading(stamp, pose, twist, covariance.diagonal()))
            yield navigator.belief_at(stamp) is not None

    def channels() -> list[Channel]:
        fixes = (UncertainPose(pose, covariance) for pose in poses)
        motions = (
            OdometrySample("base_link", pose, covariance, twist, covariance) for pose in poses
        )
        return [
            Channel.of(map_topics.MAP_POSE, fixes, "map"),
            Channel.of(ODOMETRY, motions, "odom"),
        ]

    nodes = Nodes("navigation_filter", channels, [map_topics.MAP_ODOMETRY])
    return Job(len(poses), "frames", "state", python, nodes=nodes)


def separate_scenes(load: Workload) -> Job:
    scenes = [_scene(load, load.seed + index) for index in range(FRAMES * load.frames)]
    with (path := load.scratch / "scenes.jsonl").open("w") as file:
        for index, views in enumerate(scenes):
            ego, other = (
                [{"position": each, "position_sigma": SIGMA_M} for each in view.positions.tolist()]
                for view in views
            )
            print(json.dumps({"id": index, "ego": ego, "other": other}), file=file)

    def python() -> Iterator[int]:
        return (len(correspond(*views).pairs) for views in scenes)

    command = ["correspond", path, "--out", load.scratch / "answers.jsonl"]
    return Job(len(scenes), "scenes", "pairs", python, command)


def two_vehicles(load: Workload) -> Job:
    """Both stand still, and measure the same objects afresh in each frame."""
    random, count = np.random.default_rng(load.seed), FRAMES * load.frames
    ours, theirs = (
        [_objects(view, random) for _ in range(count)] for view in _scene(load, load.seed, 0.0)
    )

    def python() -> Iterator[int]:
        streams = ObjectStreams()
        for index in range(count):
            streams.hear(Sighting.of(index * PERIOD_S, theirs[index]))
            yield len(streams.see(Sighting.of(index * PERIOD_S, ours[index])).pairs)

    def channels() -> list[Channel]:
        tables = (peer_topics.PEER_OBJECTS, theirs), (OBJECTS, ours)
        return [Channel.of(topic, values, "base_link") for topic, values in tables]

    outputs = peer_topics.CORRESPONDENCES, peer_topics.UNSEEN_OBJECTS, peer_topics.PEER_POSE
    return Job(count, "frames", "pairs", python, nodes=Nodes("collaboration", channels, outputs))


def visualizer(load: Workload) -> Job:
    footage = Footage.recorded(load.street())
    findings = _findings(load, footage)

    def python() -> Iterator[int]:
        for shot, found in zip(footage.shots, findings, strict=True):
            annotate(shot.left, found)
            yield len(found.matches)

    outputs = view_topics.DEBUG_IMAGE, view_topics.MARKERS, view_topics.LANDMARKS, view_topics.PATH
    channels = functools.partial(camera_channels, footage)
    parameters = {"camera_height": CAMERA_HEIGHT_M, **_keypoints(load)}
    nodes = Nodes("odometry,vehicles,view", channels, outputs, parameters, only_last_counts=True)
    return Job(len(findings), "frames", "tracks", python, nodes=nodes)


def video(load: Workload) -> Job:
    """The command runs the odometry and the detector too."""
    footage = Footage.recorded(path := load.street())
    findings = _findings(load, footage)

    def python() -> Iterator[int]:
        with video_file(load.scratch / "video.mp4", 1 / PERIOD_S) as write:
            for shot, found in zip(footage.shots, findings, strict=True):
                write(annotate(shot.left, found))
                yield len(found.matches)

    command = ["replay", path, "--out", load.scratch / "out", "--video"]
    return Job(len(findings), "frames", "tracks", python, command)


def _keypoints(load: Workload) -> dict[str, Any]:
    """The street has so many corners only if fainter ones count."""
    return {
        "max_keypoints": load.keypoints * ExtractorSettings.max_keypoints,
        "min_corner_contrast": ExtractorSettings.min_corner_contrast / load.keypoints**0.5,
    }


def _replay(load: Workload, path: Path, nodes: Nodes) -> list[object]:
    options = [f"--param={name}:={value}" for name, value in nodes.parameters.items()]
    return ["replay", path, "--out", load.scratch / "out", "--nodes", nodes.names, *options]


def _mapping(load: Workload, source: Path, count: int, items: str) -> Job:
    """Both interfaces read the files."""
    file = load.scratch / "built.map"

    def python() -> list[float]:
        return [build_map([source], file).photo_count / count]

    return Job(count, items, "views", python, ["map", source, "--out", file])


def _vehicles(footage: Footage) -> Iterator[np.ndarray]:
    detector, tracker = VehicleDetector(), VehicleTracker()
    ground = Ground(footage.camera, CAMERA_HEIGHT_M)
    for shot in footage.shots:
        yield tracker.follow(shot.left, detector.detect(shot.left), shot.stamp, ground)


def _findings(load: Workload, footage: Footage) -> list[Overlay]:
    stages = VisualOdometry(footage.camera, extractor=ExtractorSettings(**_keypoints(load)))
    findings = []
    for shot, objects in zip(footage.shots, _vehicles(footage), strict=True):
        matches = stages.tracker.follow(stages.extractor.extract(shot.left, shot.right), shot.stamp)
        inliers = stages.estimator.update(matches, shot.stamp).inliers
        findings.append(Overlay(matches, matches["track_id"][inliers], objects, state="tracking"))
    return findings


def _scene(load: Workload, seed: int, sigma_m: float = SIGMA_M) -> tuple[View, View]:
    """Both see two thirds of each one's objects."""
    third = load.objects * OBJECTS_IN_VIEW // 3
    return two_views.scattered(seed, 2 * third, third, sigma_m)[:2]


def _objects(view: View, random: np.random.Generator) -> np.ndarray:
    rows = np.zeros(len(view), OBJECT)
    rows["track_id"], rows["score"] = 1 + np.arange(len(rows)), 1
    rows["x"], rows["y"] = random.normal(view.positions[:, :2], SIGMA_M).T
    rows["covariance_xx"] = rows["covariance_yy"] = SIGMA_M**2
    rows["appearance_sigma"] = 1
    return rows

"""The jobs of detecting and tracking vehicles, and of matching two observers' objects."""

import json
from collections.abc import Iterator

import numpy as np

from benchmarks import two_views
from benchmarks.drives import Footage
from benchmarks.feeding import PERIOD_S, Channel, camera_channels
from benchmarks.jobs.common import CAMERA_HEIGHT_M, Job, Nodes, replay_command
from benchmarks.jobs.workloads import FRAMES, Workload
from feature_matching_ros.correspondence import View, correspond
from feature_matching_ros.correspondence.sightings import Sighting
from feature_matching_ros.correspondence.streams import ObjectStreams
from feature_matching_ros.imaging.images import read_image
from feature_matching_ros.recordings.folders import image_files
from feature_matching_ros.recordings.text_tables import write_table
from feature_matching_ros.ros.messages import peer_topics
from feature_matching_ros.ros.object_topics import OBJECTS
from feature_matching_ros.simulation import Observer
from feature_matching_ros.vehicles import Ground, VehicleDetector, VehicleTracker
from feature_matching_ros.vehicles.objects import OBJECT

OBJECTS_IN_VIEW = 12
SIGMA_M = 0.2
TRAINING_ROUNDS = 1


def vehicles_in_stills(load: Workload) -> Job:
    folder, detector = load.street() / "image_0", VehicleDetector()
    photos = list(map(read_image, image_files(folder)))

    def python() -> Iterator[int]:
        return (np.sum(detector.detect(photo).scores >= 0.5) for photo in photos)

    command = ["detect", folder, "--out", load.scratch / "out", "--no-annotated"]
    return Job(len(photos), "photos", "vehicles", python, command)


def vehicle_tracking(load: Workload) -> Job:
    footage = Footage.recorded(path := load.street())
    parameters = {"camera_height": CAMERA_HEIGHT_M}
    nodes = Nodes("vehicles", lambda: camera_channels(footage, "mono"), [OBJECTS], parameters)

    def python() -> Iterator[int]:
        return map(len, tracked_vehicles(footage))

    return Job(
        len(footage.shots), "frames", "vehicles", python, replay_command(load, path, nodes), nodes
    )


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


def tracked_vehicles(footage: Footage) -> Iterator[np.ndarray]:
    detector, tracker = VehicleDetector(), VehicleTracker()
    ground = Ground(footage.camera, CAMERA_HEIGHT_M)
    for shot in footage.shots:
        yield tracker.follow(shot.left, detector.detect(shot.left), shot.stamp, ground)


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

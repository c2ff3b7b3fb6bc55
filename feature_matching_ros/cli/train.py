"""`feature-matching train`."""

import argparse
import importlib.util
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING

from feature_matching_ros.support.errors import InputError

if TYPE_CHECKING:
    from feature_matching_ros.vehicles.training.examples import Crops, Frame

MAX_ROUNDS = 100_000
LABEL_KINDS = ("car", "truck", "ignore", "background")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--crops", type=Path, help="a folder or zip that holds vehicles/ and non-vehicles/"
    )
    parser.add_argument(
        "--exclude",
        action="append",
        default=[],
        metavar="FOLDER",
        help="a folder of the crops to leave out; may be repeated",
    )
    parser.add_argument(
        "--frames",
        nargs=2,
        action="append",
        default=[],
        type=Path,
        metavar=("IMAGES", "LABELS"),
        help="a folder of frames, and their labels: a CSV file, a COCO .json file, or a folder of "
        "KITTI, YOLO or Pascal VOC files; may be repeated",
    )
    parser.add_argument(
        "--label",
        action="append",
        default=[],
        metavar="NAME=KIND",
        help=f"what a label of your own counts as: {', '.join(LABEL_KINDS)}. "
        "The name * stands for all unknown labels; may be repeated",
    )
    parser.add_argument("--out", type=Path, required=True, help="the model file to write (.npz)")
    parser.add_argument(
        "--rounds",
        type=int,
        default=200,
        help="of 20 training steps, about two seconds each (default: %(default)s)",
    )
    parser.add_argument(
        "--hold-back",
        type=float,
        default=0.2,
        metavar="SHARE",
        help="of the examples, to score the model on; 0 trains on all (default: %(default)s)",
    )
    parser.add_argument("--seed", type=int, default=0, help="(default: %(default)s)")


def run(arguments: argparse.Namespace) -> None:
    own_kinds = dict(map(_name_and_kind, arguments.label))
    _check(arguments)
    from feature_matching_ros.vehicles.model_file import save_model
    from feature_matching_ros.vehicles.training import crops, holding_back, labels

    frames = [
        frame
        for dataset, (images, label_files) in enumerate(arguments.frames)
        for frame in labels.read_frames(images, label_files, own_kinds, dataset)
    ]
    folders = crops.read_crops(arguments.crops, arguments.exclude) if arguments.crops else []
    frames, held_frames = holding_back.split_frames(frames, arguments.hold_back, arguments.seed)
    kept, held_crops = holding_back.split_crops(folders, 0 if frames else arguments.hold_back)
    print(
        f"Training on {len(frames)} frames with {sum(len(frame.vehicles) for frame in frames)} "
        f"vehicles, {len(kept.vehicles)} crops of vehicles and {len(kept.others)} other crops."
    )
    from feature_matching_ros.vehicles.training.trainer import train  # PyTorch loads slowly

    save_model(train(frames, kept, arguments.rounds, arguments.seed), arguments.out)
    print(f"Wrote {arguments.out}.")
    _print_score(arguments.out, held_frames, held_crops)


def _name_and_kind(text: str) -> tuple[str, str]:
    name, _, kind = text.rpartition("=")
    if not name or kind.lower() not in LABEL_KINDS:
        raise InputError(f"--label must be NAME={'|'.join(LABEL_KINDS)}, not {text!r}")
    return name, kind.lower()


def _check(arguments: argparse.Namespace) -> None:
    """Everything that could fail after the training has taken its minutes."""
    if not (arguments.crops or arguments.frames):
        raise InputError("there is nothing to learn from: give --crops, --frames or both")
    if not 1 <= arguments.rounds <= MAX_ROUNDS:
        raise InputError(f"--rounds must be from 1 to {MAX_ROUNDS}, not {arguments.rounds}")
    if not 0 <= arguments.hold_back <= 0.5:
        raise InputError(f"--hold-back must be from 0 to 0.5, not {arguments.hold_back}")
    if not 0 <= arguments.seed < 2**32:
        raise InputError(f"--seed must be from 0 to {2**32 - 1}, not {arguments.seed}")
    if arguments.out.suffix.lower() != ".npz" or arguments.out.is_dir():
        raise InputError(f"--out must name a .npz file, not {arguments.out}")
    if not all(map(importlib.util.find_spec, ("torch", "sklearn"))):
        raise InputError(
            "training needs PyTorch and scikit-learn: install feature_matching_ros[train]"
        )
    arguments.out.parent.mkdir(parents=True, exist_ok=True)
    tempfile.TemporaryFile(dir=arguments.out.parent).close()


def _print_score(model: Path, frames: "list[Frame]", crops: "Crops") -> None:
    import numpy as np

    from feature_matching_ros.vehicles.detector import VehicleDetector
    from feature_matching_ros.vehicles.training.holding_back import average_precision
    from feature_matching_ros.vehicles.training.mosaics import mosaics

    held = f"{len(frames)} held-back frames"
    if crops.vehicles and crops.others:
        frames = mosaics(crops, np.random.default_rng(0))
        held = f"mosaics of {len(crops.vehicles) + len(crops.others)} held-back crops"
    detector = VehicleDetector(model)
    loose, tight = (average_precision(detector, frames, overlap) for overlap in (0.5, 0.7))
    if np.isnan(loose):
        print("No vehicle was held back, so there is no score.")
    else:
        print(f"Average precision on {held}: {loose:.3f} at IoU 0.5, {tight:.3f} at IoU 0.7.")

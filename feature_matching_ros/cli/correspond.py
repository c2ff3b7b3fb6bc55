"""`feature-matching correspond`: pairs two observers' objects in recorded scenes."""

import argparse
import json
from pathlib import Path

from feature_matching_ros.support.errors import InputError
from feature_matching_ros.support.files import check_output, written_whole


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "scenes",
        type=Path,
        metavar="SCENES.jsonl",
        help='one scene a line: {"id", "ego": [object, ...], "other": [object, ...]}, where an '
        'object is {"position": [x, y, z], "position_sigma", "attributes", "attribute_sigma"}',
    )
    parser.add_argument(
        "--out",
        type=Path,
        required=True,
        metavar="ANSWERS.jsonl",
        help='one answer a line: {"id", "pairs": [[ego index, other index], ...]}',
    )


def run(arguments: argparse.Namespace) -> None:
    from tqdm import tqdm

    from feature_matching_ros.correspondence import correspond
    from feature_matching_ros.correspondence.scene_files import read_scenes

    check_output(arguments.out, [arguments.scenes])
    scenes = matched = 0
    with written_whole(arguments.out) as partial, open(partial, "w", encoding="utf-8") as answers:
        for scene in tqdm(read_scenes(arguments.scenes), unit=" scenes", disable=None, leave=False):
            pairs = correspond(scene.ego, scene.other).pairs.tolist()
            print(json.dumps({"id": scene.label, "pairs": pairs}), file=answers)
            scenes, matched = scenes + 1, matched + bool(pairs)
        if not scenes:
            raise InputError(f"{arguments.scenes} holds no scenes")
    print(f"Found pairs in {matched} of {scenes} scenes: {arguments.out}")

"""`match`: the model that maps one photo to another."""

import argparse
import json
from pathlib import Path
from typing import TYPE_CHECKING, Any

from feature_matching_ros.support.errors import InputError
from feature_matching_ros.support.files import check_output

if TYPE_CHECKING:
    from feature_matching_ros.ransac.model import BaseModel

MODELS = ("translation", "similarity", "affine", "homography", "fundamental", "essential")
# The options for the fields of `MatchSettings`, which is too slow to import for the help.
_NAME: dict[str, Any] = {"type": str.lower, "metavar": "NAME"}
_NUMBER: dict[str, Any] = {"type": float, "metavar": "N"}
OPTIONS: dict[str, tuple[str, dict[str, Any], str]] = {
    "feature": ("--feature", _NAME, "blobs (default), corners, orb or sift"),
    "max_features": ("--features", _NUMBER, "about how many features a photo gives"),
    "distance": ("--distance", _NAME, "auto (default), hamming, ssd or sad"),
    "search": ("--search", _NAME, "brute_force (default) or kd_tree"),
    "match_ratio": ("--ratio", _NUMBER, "of the ratio test; 1 turns it off"),
    "max_match_distance": ("--max-distance", _NUMBER, "between a match's descriptors"),
    "mutual_check": ("--mutual", {"action": "store_true"}, "keep mutual matches only"),
    "inlier_threshold_px": ("--threshold", _NUMBER, "of an inlier from the model, in pixels"),
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("source", type=Path, metavar="A", help="the photo that is mapped")
    parser.add_argument("target", type=Path, metavar="B", help="the photo that it is mapped to")
    parser.add_argument(
        "--model",
        type=str.lower,
        choices=MODELS,
        default="homography",
        metavar="NAME",
        help=f"{', '.join(MODELS)} (default: %(default)s)",
    )
    parser.add_argument("--json", action="store_true", help="print the result as JSON")
    parser.add_argument(
        "--picture", type=Path, metavar="FILE", help="draw the inliers and outliers"
    )
    parser.add_argument(
        "--camera",
        type=float,
        nargs=4,
        metavar=("FX", "FY", "CX", "CY"),
        help="in pixels, for the essential matrix",
    )
    for field, (option, kind, summary) in OPTIONS.items():
        parser.add_argument(option, dest=field, default=None, help=summary, **kind)


def run(arguments: argparse.Namespace) -> None:
    from feature_matching_ros.imaging.images import read_image, write_image
    from feature_matching_ros.matching.match_drawing import side_by_side
    from feature_matching_ros.matching.photos import relate_photos
    from feature_matching_ros.matching.relating import MatchSettings

    given = {field: getattr(arguments, field) for field in OPTIONS}
    settings = MatchSettings(
        **{field: value for field, value in given.items() if value is not None}
    )
    model, paths = _model(arguments), (arguments.source, arguments.target)
    source, target = map(read_image, paths)
    if arguments.picture:
        check_output(arguments.picture, paths)
    relation = relate_photos(source, target, model, settings)
    if arguments.picture:
        write_image(arguments.picture, side_by_side(source, target, relation))
    matrix, inliers = relation.fit.parameters, relation.fit.inliers
    if matrix is None:
        raise InputError(
            f"the photos are unrelated, or no {arguments.model} model relates them: "
            f"{relation.fit.failure}"
        )
    counts = {"matches": len(inliers), "inliers": int(inliers.sum())}
    if arguments.json:
        print(json.dumps({"model": arguments.model, "matrix": matrix.tolist(), **counts}))
    else:
        print(f"{arguments.model} from A to B: {inliers.sum()} inliers of {len(inliers)} matches")
        for row in matrix:
            print("".join(f"{value:16.8g}" for value in row))


def _model(arguments: argparse.Namespace) -> "BaseModel":
    from feature_matching_ros import ransac
    from feature_matching_ros.geometry import Camera

    if (arguments.model == "essential") != bool(arguments.camera):
        raise InputError("--model essential and --camera FX FY CX CY go together")
    camera = [Camera(*arguments.camera)] if arguments.camera else []
    model: BaseModel = getattr(ransac, arguments.model.title())(*camera)
    return model

"""`feature-matching detect`."""

import argparse
import collections
from pathlib import Path
from typing import TYPE_CHECKING

from feature_matching_ros.support.errors import InputError

if TYPE_CHECKING:
    import numpy as np

    from feature_matching_ros.vehicles.detector import Detections

COLUMNS = ("image", "left", "top", "right", "bottom", "score", "class_id", "time_to_collision")
IMAGE_FOLDERS = ("annotated", "hog", "heatmap")
MIN_DRAWN_SCORE = 0.5
MAX_NAMED_ERRORS = 5


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "images", nargs="+", type=Path, metavar="IMAGES", help="images, or folders of them"
    )
    parser.add_argument(
        "--out", type=Path, required=True, metavar="DIR", help="for detections.csv and the images"
    )
    parser.add_argument("--model", default="", metavar="FILE", help="one from `train`")
    parser.add_argument(
        "--min-height", type=float, metavar="PX", help="of the smallest vehicle to look for"
    )
    parser.add_argument(
        "--min-score",
        type=float,
        metavar="SCORE",
        help="from 0 to 1, of the boxes to list and draw. Without it, weak boxes are listed but "
        f"those under {MIN_DRAWN_SCORE} are not drawn",
    )
    parser.add_argument("--hog", action="store_true", help="also draw the HOG features")
    parser.add_argument("--heatmap", action="store_true", help="also draw the heatmap")
    parser.add_argument(
        "--no-annotated", dest="annotated", action="store_false", help="do not draw the boxes"
    )


def run(arguments: argparse.Namespace) -> None:
    import cv2
    from tqdm import tqdm

    from feature_matching_ros.imaging.images import read_image
    from feature_matching_ros.recordings.text_tables import write_table
    from feature_matching_ros.vehicles.detector import DetectorSettings, VehicleDetector

    given = {
        "vehicle_model": arguments.model,
        "min_vehicle_height_px": arguments.min_height,
        "min_vehicle_score": arguments.min_score,
    }
    settings = DetectorSettings(**{key: value for key, value in given.items() if value is not None})
    detector, files = VehicleDetector(settings), _files(arguments.images, arguments.out)
    arguments.out.mkdir(parents=True, exist_ok=True)
    table, rows, errors, confident = arguments.out / "detections.csv", [], [], 0
    for file in tqdm(files, unit=" images", disable=None):
        try:
            image = read_image(file, cv2.IMREAD_COLOR)
        except (InputError, OSError) as error:
            errors.append(str(error))
            continue
        found = detector.detect(image)
        for box, score, class_id in zip(
            found.boxes.tolist(), found.scores.tolist(), found.class_ids.tolist(), strict=True
        ):
            sides = (round(side, 2) for side in box)
            rows.append([file.stem, *sides, round(score, 5), class_id, ""])  # stills do not move
        confident += int((found.scores >= MIN_DRAWN_SCORE).sum())
        _draw(image, found, file.stem, arguments)
    if read := len(files) - len(errors):
        write_table(table, COLUMNS, rows)
        print(
            f"{table}: {len(rows)} boxes in {read} images; "
            f"{confident} score {MIN_DRAWN_SCORE} or more."
        )
    if errors:
        named = "; ".join(errors[:MAX_NAMED_ERRORS])
        raise InputError(f"{len(errors)} of {len(files)} images could not be read: {named}")


def _files(inputs: list[Path], out: Path) -> list[Path]:
    from feature_matching_ros.recordings.folders import image_files

    by_stem = collections.defaultdict(list)
    for path in inputs:
        if not path.exists():
            raise InputError(f"{path} does not exist")
        if not (files := image_files(path) if path.is_dir() else [path]):
            raise InputError(f"{path} holds no images")
        if files[0].parent.resolve() in [(out / name).resolve() for name in IMAGE_FOLDERS]:
            raise InputError(
                f"{path} would be overwritten by the drawn images: choose another --out"
            )
        for file in files:
            by_stem[file.stem].append(file)
    for first, *others in by_stem.values():
        if twin := next((other for other in others if not other.samefile(first)), None):
            raise InputError(f"{first} and {twin} would both be {first.stem!r} in detections.csv")
    return [files[0] for files in by_stem.values()]


def _draw(image: "np.ndarray", found: "Detections", stem: str, asked: argparse.Namespace) -> None:
    from feature_matching_ros.drawing.overlay import Overlay, annotate
    from feature_matching_ros.imaging.images import to_grey, write_image
    from feature_matching_ros.vehicles.heat import heatmap
    from feature_matching_ros.vehicles.hog_image import hog_image

    if asked.annotated:
        drawn = found.only(found.scores >= MIN_DRAWN_SCORE) if asked.min_score is None else found
        annotated = annotate(image, Overlay(objects=drawn.as_objects()))
        write_image(asked.out / "annotated" / f"{stem}.jpg", annotated)
    if asked.hog:
        write_image(asked.out / "hog" / f"{stem}.png", hog_image(to_grey(image)))
    if asked.heatmap:
        heat = heatmap(found.windows, found.window_scores, image.shape[1], image.shape[0])
        write_image(asked.out / "heatmap" / f"{stem}.jpg", annotate(image, Overlay(heatmap=heat)))

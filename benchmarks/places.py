"""Place recognition and map fixes on real images that differ from the map's."""

from benchmarks.timing import DATA, larger_set, print_table, run_parts  # isort: skip

import itertools
import tempfile
from pathlib import Path

import numpy as np

from feature_matching_ros.geometry.calibration_files import read_rig
from feature_matching_ros.geometry.camera import Camera
from feature_matching_ros.imaging.images import read_image, to_grey
from feature_matching_ros.localization import Localizer, LocalizerSettings, PhotoMap, build_map
from feature_matching_ros.localization.photos import KEYFRAME, new_landmarks
from feature_matching_ros.mapping import MapperSettings, PosedImages, write_survey
from feature_matching_ros.mapping.map_store import MapStore
from feature_matching_ros.recordings import open_recording, rectified_frames
from feature_matching_ros.recordings.pose_files import read_poses

CHI_SQUARED_95 = 7.815  # with three degrees of freedom
SAME_PLACE_FRAMES = 3


def images_in(folder: Path) -> list[np.ndarray]:
    return [to_grey(read_image(path)) for path in sorted(folder.glob("*.jpg"))]


def gardens() -> None:
    """The walks have no calibration, so the map has descriptors and no geometry."""
    if not (folder := larger_set("gardens")):
        return
    rows, state = [], np.zeros((), KEYFRAME)
    state["pose"] = np.eye(4)
    for mapped, other in itertools.permutations(("day_right", "day_left")):
        with tempfile.TemporaryDirectory() as scratch:
            store = MapStore(Path(scratch, "map"), "none")
            for image in images_in(folder / mapped):
                features = store.describer.describe(image, MapperSettings.keyframe_features)
                store.add_keyframe(new_landmarks(features, np.zeros(3), np.zeros(3), 1.0))
            store.commit(dict.fromkeys(range(store.keyframe_count), state))
            store.close()
            photo_map = PhotoMap(store.path)
            for walk in (other, "night_right"):
                running, firsts = Localizer(photo_map), []
                for image in images_in(folder / walk):
                    features = photo_map.describer.describe(image, LocalizerSettings.map_features)
                    firsts.append(
                        [each.candidates(features)[0] for each in (Localizer(photo_map), running)]
                    )
                is_right = abs(np.transpose(firsts) - np.arange(len(firsts))) <= SAME_PLACE_FRAMES
                rows.append((mapped, walk, *(100 * is_right.mean(axis=1))))
    header = "map", "walk", "% right from one image", "with the images before it"
    print_table("Gardens Point: the first candidate", header, rows)


def seneca() -> None:
    folder, errors_m = DATA / "terrain/seneca", []
    camera = Camera.from_projections(read_rig(folder / "camera.yaml").left.projection)
    gnss = np.loadtxt(folder / "gnss_east_north.txt")
    with tempfile.TemporaryDirectory() as scratch:
        build_map([folder / "tiles"], Path(scratch, "map"))
        photo_map = PhotoMap(Path(scratch, "map"))
        for image, position in zip(images_in(folder / "flight"), gnss, strict=True):
            if fix := Localizer(photo_map).locate(image, camera, 0.0):
                errors_m.append(np.linalg.norm(fix.map_from_camera[:2, 3] - position))
    header = "photos", "fixed", "median from GNSS, m", "worst, m"
    row = len(gnss), len(errors_m), np.median(errors_m), max(errors_m)
    print_table("Seneca: each photo from a cold start", header, [row])


def kitchen() -> None:
    if not (folder := larger_set("kitchen")):
        return
    truth, rows = read_poses(folder.with_suffix(".poses.txt")).poses, []
    frames = rectified_frames(open_recording(folder))
    with tempfile.TemporaryDirectory() as scratch:
        first_half = itertools.islice(frames, len(truth) // 2)
        posed = (PosedImages(each.stamp, truth[each.number], each.images) for each in first_half)
        write_survey(Path(scratch, "map"), posed)
        localizer = Localizer(PhotoMap(Path(scratch, "map")))
        for frame in frames:
            if fix := localizer.locate(frame.images.image, frame.images.camera, frame.stamp):
                error = (fix.map_from_camera - truth[frame.number])[:3, 3]
                rows.append(
                    (np.linalg.norm(error), error @ np.linalg.solve(fix.covariance[:3, :3], error))
                )
    errors_m, chi_squared = np.transpose(rows)
    header = (
        "fixes",
        "median error, m",
        "worst, m",
        "% inside their 95 % ellipsoid",
        "worst, sigmas",
    )
    inside = 100 * np.mean(chi_squared < CHI_SQUARED_95)
    row = len(rows), np.median(errors_m), errors_m.max(), inside, np.sqrt(chi_squared.max())
    print_table("Kitchen: its second half, in a map of the first with true poses", header, [row])


def main() -> None:
    run_parts(__doc__, gardens, seneca, kitchen)


if __name__ == "__main__":
    main()

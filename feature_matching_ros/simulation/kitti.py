"""A drive as a recording."""

from pathlib import Path

import numpy as np

from feature_matching_ros.imaging.images import write_image
from feature_matching_ros.recordings import pose_files
from feature_matching_ros.simulation.drive import Drive
from feature_matching_ros.support.files import written_whole


def write_kitti(drive: Drive, folder: str | Path, suffix: str = ".png") -> Path:
    """Writes KITTI's odometry layout, with the truth in `poses.txt`, and returns the folder."""
    folder = Path(folder)
    for frame in drive:
        write_image(folder / "image_0" / f"{frame.index:06d}{suffix}", frame.left)
        write_image(folder / "image_1" / f"{frame.index:06d}{suffix}", frame.right)
    with written_whole(folder / "times.txt") as path:
        np.savetxt(path, [frame.stamp for frame in drive], "%.9f")
    pose_files.write_kitti(folder / "poses.txt", drive.poses)
    with written_whole(folder / "calib.txt") as path, path.open("w") as file:
        for side, projection in enumerate(drive.camera.projections()):
            print(f"P{side}:", *projection.ravel().tolist(), file=file)
    return folder

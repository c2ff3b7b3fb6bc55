"""After `compile`, nothing that the demo and the nodes do by default is left to compile."""

import subprocess
import sys

# In a process of its own, where no other test has loaded a kernel.
SCRIPT = """
import gc
from numba.core.registry import CPUDispatcher

from feature_matching_ros.localization.building import build_map
from feature_matching_ros.localization.localizer import Localizer
from feature_matching_ros.localization.map_file import PhotoMap
from feature_matching_ros.matching.photos import relate_photos
from feature_matching_ros.nodes.warm_ups import WARM_UPS
from feature_matching_ros.odometry import EstimatorSettings, VisualOdometry
from feature_matching_ros.simulation import Drive, Traffic, write_kitti
from feature_matching_ros.simulation.sensors import SimulatedImu
from feature_matching_ros.vehicles import VehicleDetector

def loaded():
    kernels = [each for each in gc.get_objects() if issubclass(type(each), CPUDispatcher)]
    return {(kernel.py_func, signature) for kernel in kernels for signature in kernel.signatures}

for warm_up in WARM_UPS:
    warm_up()
before = loaded()

drive = Drive(8, size=(960, 360), colour=True, traffic=(Traffic(),))
write_kitti(drive, "drive")
build_map(["drive"], "street.map", poses="drive/poses.txt")
localizer, detector = Localizer(PhotoMap("street.map")), VehicleDetector()
stereo, rgbd = VisualOdometry(drive.camera), VisualOdometry(drive.camera)
mono = VisualOdometry(drive.camera, estimator=EstimatorSettings(camera_height=1.65))
imu = SimulatedImu()
inertial = VisualOdometry(drive.camera, imu=imu.calibration(drive.base_from_camera))
inertial.estimator.base_from_camera = drive.base_from_camera
inertial.add_imu(*imu.samples(drive.world_from_base, 0.0, 1.0))
for frame in drive:
    inertial.add_wheels(frame.stamp, (frame.speed_mps, 0.0))
    inertial.track(frame.left, frame.right, stamp=frame.stamp)
    stereo.track(frame.left, frame.right, stamp=frame.stamp)
    rgbd.track(frame.left, depth_m=frame.depth_m, stamp=frame.stamp)
    mono.track(frame.left, stamp=frame.stamp)
    assert localizer.locate(frame.left, drive.camera, frame.stamp)
    detector.detect(frame.left)
relate_photos(drive[0].left, drive[1].left)
assert len(before) > 50 and loaded() == before, loaded() - before
"""


def test_the_warm_ups_reach_every_kernel(tmp_path):
    ran = subprocess.run([sys.executable, "-c", SCRIPT], cwd=tmp_path, capture_output=True)
    assert ran.returncode == 0, ran.stderr.decode()


def test_the_command_names_the_cache_that_it_filled(capfd):
    subprocess.run([sys.executable, "-m", "feature_matching_ros", "compile"], check=True)
    said = capfd.readouterr()
    assert said.out.startswith("The kernels are compiled, in /") and not said.err

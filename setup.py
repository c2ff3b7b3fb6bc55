from glob import glob

from setuptools import find_packages, setup

PACKAGE = "feature_matching_ros"
NODES = (
    "feature_extractor",
    "feature_matcher",
    "pose_estimator",
    "vehicle_detector",
    "map_localizer",
    "mapper",
    "navigation_filter",
    "object_matcher",
    "visualizer",
    "image_motion",
)
MESSAGES = ("diagnostic", "geometry", "nav", "sensor", "visualization")

setup(
    name=PACKAGE,
    description="Real-time camera perception for ROS 2 vehicles with an ordinary CPU",
    license="Apache-2.0",
    python_requires=">=3.10",
    packages=find_packages(include=[f"{PACKAGE}*"]),
    package_data={"": ["py.typed", "*.npz", "*.html", "*.xml"]},
    data_files=[
        ("share/ament_index/resource_index/packages", [f"resource/{PACKAGE}"]),
        (f"share/{PACKAGE}", ["package.xml"]),
        (f"share/{PACKAGE}/launch", glob("launch/*.py")),
        (f"share/{PACKAGE}/config", glob("config/*.*")),
        (f"share/{PACKAGE}/config/presets", glob("config/presets/*.yaml")),
    ],
    zip_safe=False,
    # OpenCV is in extras only: pip must not put a second one over the one that cv_bridge uses.
    install_requires=[
        "av>=8.1",
        "jinja2>=3.0",
        "lz4>=3",
        "matplotlib>=3.5",
        "mcap>=1.1",
        "natsort>=8",
        "numba>=0.55",
        "numpy>=1.21",
        "pillow>=9",
        "pyyaml>=5.4",
        "rosbags>=0.11",
        "scipy>=1.8",
        "tqdm>=4.57",
        "zstandard>=0.17",
    ],
    extras_require={
        "opencv": ["opencv-python-headless>=4.5.4"],
        # Third-party builds of ROS 2 Jazzy. They re-execute Python: never add them to a real ROS.
        "standalone": [
            "opencv-python-headless>=4.5.4",
            "ros-rclpy[fastrtps]==7.1.6",
            "ros-std-srvs==5.3.6",
            *(f"ros-{name}-msgs==5.3.6" for name in MESSAGES),
        ],
        "train": ["scikit-learn>=0.23", "torch>=2.4"],
        "maps": ["rasterio>=1.2"],
        "test": ["evo", "pytest", "pytest-timeout", "pytest-xdist", "scikit-learn"],
        "bench": ["faiss-cpu", "igraph", "poselib", "pygmtools", "scikit-image"],
        "lint": ["import-linter", "mypy", "ruff", "types-PyYAML", "types-tqdm"],
    },
    entry_points={
        "console_scripts": [
            f"feature-matching = {PACKAGE}.cli.main:main",
            f"composed_nodes = {PACKAGE}.nodes.main:composed",
            *(f"{node} = {PACKAGE}.nodes.main:main" for node in NODES),
        ]
    },
)

from setuptools import find_packages, setup

PACKAGE = "feature_matching_ros"

setup(
    name=PACKAGE,
    version="0.1.0",
    license="Apache-2.0",
    python_requires=">=3.10",
    packages=find_packages(include=[f"{PACKAGE}*"]),
    entry_points={"console_scripts": [f"feature-matching = {PACKAGE}.cli.main:main"]},
)

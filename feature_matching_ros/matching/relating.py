"""The settings of two-view matching, its result, and one-to-one matches between features."""

import dataclasses

import numpy as np

from feature_matching_ros.features.kinds import KINDS, MIN_FEATURES, Features, find_features
from feature_matching_ros.matching.distances import DISTANCES
from feature_matching_ros.matching.matcher import SEARCHES, Pairs, match
from feature_matching_ros.ransac import Affine, Fit, Homography, Similarity, Translation
from feature_matching_ros.support.errors import InputError
from feature_matching_ros.support.settings import Settings, setting
from feature_matching_ros.tracking.keypoints import MAX_KEYPOINTS

PLANAR_MODELS = {
    "translation": Translation,
    "similarity": Similarity,
    "affine": Affine,
    "homography": Homography,
}


@dataclasses.dataclass(frozen=True)
class MatchSettings(Settings):
    feature: str = setting(
        "blobs",
        "`blobs`, `orb` and `sift` are invariant to rotation and scale; `corners` are fastest.",
        choices=tuple(KINDS),
        live=False,
    )
    max_features: int = setting(
        2000, "About how many features an image gives.", limits=(MIN_FEATURES, MAX_KEYPOINTS)
    )
    distance: str = setting(
        "auto",
        "`auto` is `hamming` for corners and ORB, and `ssd` for blobs and SIFT.",
        choices=("auto", *DISTANCES),
        live=False,
    )
    search: str = setting(
        "brute_force", "`kd_tree` is approximate, for large sets.", choices=SEARCHES, live=False
    )
    match_ratio: float = setting(
        0.85,
        "Lowe's ratio test: the best distance over the second best (squared for `ssd`).",
        limits=(0.1, 1.0),
    )
    max_match_distance: float = setting(
        0.0, "The greatest distance of a match, or 0 for no limit.", limits=(0.0, 1e12)
    )
    mutual_check: bool = setting(False, "Cross-check: keep only mutual nearest neighbours.")
    inlier_threshold_px: float = setting(
        3.0, "How far an inlier may be from the model.", limits=(0.1, 100.0)
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.distance == "hamming" and KINDS[self.feature][2] != np.uint8:
            raise InputError(f"the distance hamming is for corners and orb, not {self.feature}")

    def features_of(self, image: np.ndarray, mask: np.ndarray | None = None) -> Features:
        return find_features(image, self.feature, self.max_features, mask)


@dataclasses.dataclass(frozen=True, eq=False)
class Relation:
    """The matched pixels of two images, and the model that was fitted to them."""

    source: np.ndarray  # (n, 2) pixels (u, v), inliers and outliers
    target: np.ndarray
    fit: Fit


def matched_pixels(
    source: Features, target: Features, settings: MatchSettings
) -> tuple[np.ndarray, np.ndarray]:
    """(n, 2) pixels in each image, one-to-one: many matches to one point would fit any model."""
    pairs = _pairs(source, target, settings)
    nearest_first = np.argsort(pairs.distance, kind="stable")
    kept = nearest_first[np.unique(pairs.train[nearest_first], return_index=True)[1]]
    return source.pixels[pairs.query[kept]], target.pixels[pairs.train[kept]]


def _pairs(source: Features, target: Features, settings: MatchSettings) -> Pairs:
    distance, ratio = settings.distance, settings.match_ratio
    if source.are_binary:
        # On bits, all three distances are the same number.
        distance = "hamming"
    elif distance != "sad":
        distance, ratio = "ssd", ratio**2
    return match(
        source.descriptors,
        target.descriptors,
        distance,
        ratio,
        max_distance=settings.max_match_distance or None,
        mutual=settings.mutual_check,
        search=settings.search,
    )

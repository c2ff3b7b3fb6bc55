"""An inverted index: for each visual word, the landmarks that have it."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Protocol

import numpy as np

from feature_matching_ros.localization.describer import BITS
from feature_matching_ros.localization.recognition.vocabulary import (
    Vocabulary,
    cluster,
    nearest_centres,
    packed,
)

POSTING = np.dtype([("descriptor", "<u8", BITS // 64), ("photo", "<u4"), ("angle", "<f4")])
_WORD_SIZE = 64  # landmarks, on average
_MAX_WORD_SIZE = 1024
_MAX_BRANCHES = 1024
_MAX_COPIES = 4  # of one descriptor: enough to show that a place repeats
_POSTING_BUDGET = 500_000  # 20 MB: a larger map indexes fewer landmarks of each photo, ...
_LEAST_PER_PHOTO = 100  # ... down to this many


class Index(Protocol):
    """On disk or in memory."""

    photo_count: int
    vocabulary: Vocabulary

    def postings(self, words: Sequence[int]) -> Sequence[bytes | bytearray]:
        """The POSTING rows of each word. The word -1 has none."""


class GrowingIndex:
    """In memory. The vocabulary is trained again whenever the number of photos has doubled, so a
    word stays short, and both a search and an added photo take constant time on average."""

    def __init__(
        self, landmarks_of: Callable[[int], np.ndarray], photo_count: int, per_photo: int = 2000
    ) -> None:
        """`landmarks_of` reads a photo's LANDMARK rows. At most `per_photo` of them are indexed."""
        self._landmarks_of, self.photo_count, self._most = landmarks_of, photo_count, per_photo
        self._train()

    def add_next_photo(self) -> None:
        self.photo_count += 1
        if self.photo_count >= 2 * self._trained_count:
            self._train()
            return
        postings = self._postings_of(self.photo_count - 1)
        words = self.vocabulary.words_near(packed(postings["descriptor"]))[:, 0]
        rows = postings.view(f"V{POSTING.itemsize}").tolist()
        for word, posting in zip(words.tolist(), rows, strict=True):
            if word >= 0 and len(self._words[word]) < _MAX_WORD_SIZE * POSTING.itemsize:
                self._words[word] += posting

    def postings(self, words: Sequence[int]) -> Sequence[bytes | bytearray]:
        return [self._words[word] if word >= 0 else b"" for word in words]

    def _train(self) -> None:
        self._trained_count, self._words = self.photo_count, list[bytearray]()
        share = _POSTING_BUDGET // max(self.photo_count, 1)
        self._quota = min(max(share, _LEAST_PER_PHOTO), self._most)
        rows = bytearray()
        for photo in range(self.photo_count):
            rows += self._postings_of(photo).tobytes()
        postings = np.frombuffer(rows, POSTING)
        branches, centres, ends = packed(b""), list[bytes](), list[int]()
        if len(postings):
            branches = train_branches(postings, len(postings))
            members = dict(grouped(postings, branches))
            for branch in range(len(branches)):
                for centre, group in train_words(members.pop(branch, postings[:0])):
                    centres.append(centre.tobytes())
                    self._words.append(bytearray(group.tobytes()))
                ends.append(len(centres))
        self.vocabulary = Vocabulary(branches, packed(b"".join(centres)), np.array(ends, np.int64))

    def _postings_of(self, photo: int) -> np.ndarray:
        """Landmarks are stored from fine to coarse, and coarse ones are found again most often."""
        return postings_of(self._landmarks_of(photo)[-self._quota :], photo)


def postings_of(landmarks: np.ndarray, photos: np.ndarray | int) -> np.ndarray:
    postings = np.empty(len(landmarks), POSTING)
    postings["descriptor"], postings["angle"] = packed(landmarks["descriptor"]), landmarks["angle"]
    postings["photo"] = photos
    return postings


def train_branches(sample: np.ndarray, landmark_count: int) -> np.ndarray:
    """The vocabulary tree's first level, from some of a map's postings."""
    count = min(math.ceil(math.sqrt(landmark_count / _WORD_SIZE)), _MAX_BRANCHES)
    return cluster(packed(sample["descriptor"]), count)


def train_words(postings: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """One branch's words, each with its postings."""
    if len(postings):
        postings = postings[np.argsort(postings["descriptor"][:, 0], kind="stable")]
        descriptors = postings["descriptor"]
        is_copy = (descriptors[_MAX_COPIES:] == descriptors[:-_MAX_COPIES]).all(axis=1)
        postings = np.delete(postings, np.flatnonzero(is_copy) + _MAX_COPIES)
        centres = cluster(packed(postings["descriptor"]), math.ceil(len(postings) / _WORD_SIZE))
        for word, group in grouped(postings, centres):
            yield centres[word], group[:: math.ceil(len(group) / _MAX_WORD_SIZE)]


def grouped(postings: np.ndarray, centres: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    """Each centre that is nearest to any of the postings, with those postings."""
    labels = nearest_centres(packed(postings["descriptor"]), centres)
    order = np.argsort(labels, kind="stable")
    used, starts = np.unique(labels[order], return_index=True)
    return zip(used.tolist(), np.split(postings[order], starts[1:]), strict=True)

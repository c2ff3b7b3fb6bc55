"""Two vehicles on the simulated street, and how their answers compare with its truth."""

import dataclasses
import math

import numpy as np

from feature_matching_ros.geometry.poses import inverse
from feature_matching_ros.simulation import Drive, Observer, Street


def observers(seed=0):
    """The second follows the first, 12 m behind and in the other lane."""
    drive = Drive(street=Street(seed=seed), start_m=20)
    following = dataclasses.replace(drive, start_m=8, lane_offset_m=1.6)
    return Observer(drive), Observer(following, seed=1)


class Tally:
    def __init__(self, ours, theirs):
        self._observers = ours, theirs
        self._cars = [self._cars_by_track(observer) for observer in self._observers]
        self.right = self.answered = self.shared = 0
        self.pose_errors_m, self.pose_squares, self.unseen_squares = [], [], []

    @property
    def precision(self):
        return self.right / self.answered

    @property
    def recall(self):
        return self.right / self.shared

    def add_pairs(self, seconds, pairs):
        ours, theirs = self._cars
        self.right += sum(ours[p["track_id"]] == theirs[p["peer_track_id"]] for p in pairs)
        self.answered += len(pairs)
        self.shared += len(np.intersect1d(*(each.see(seconds)[1] for each in self._observers)))

    def add_pose(self, seconds, base_from_peer, covariance):
        ours, theirs = (each.drive.world_from_base(seconds) for each in self._observers)
        truth = inverse(ours) @ theirs
        turn = base_from_peer @ inverse(truth)
        error = np.append((base_from_peer - truth)[:2, 3], math.atan2(turn[1, 0], turn[0, 0]))
        self.pose_errors_m.append(math.hypot(*error[:2]))
        planar = covariance[np.ix_((0, 1, 5), (0, 1, 5))]
        self.pose_squares.append(error @ np.linalg.solve(planar, error))

    def add_unseen(self, seconds, rows):
        places = self._observers[0].base_from_cars(seconds)[:, :2, 3]
        for row in rows:
            error = places[self._cars[1][row["track_id"]]] - (row["x"], row["y"])
            xx, xy, yy = row[["covariance_xx", "covariance_xy", "covariance_yy"]].tolist()
            self.unseen_squares.append(error @ np.linalg.solve([[xx, xy], [xy, yy]], error))

    @staticmethod
    def _cars_by_track(observer):
        all_seeing = dataclasses.replace(observer, range_m=1e3, field_of_view_rad=7, miss_rate=0)
        rows, cars = all_seeing.see(0)
        return dict(zip(rows["track_id"].tolist(), cars.tolist(), strict=True))

"""Correspondence identification: accuracy, what each term is worth, and speed against peers."""

import dataclasses
import json
import math
import time
from collections.abc import Callable, Sequence

from benchmarks.timing import DATA, cpu_ms, print_table

# isort: split
import igraph
import numpy as np
import pygmtools

from benchmarks import two_views
from benchmarks.two_views import TwoViews
from feature_matching_ros.correspondence import MatcherSettings, View, correspond
from feature_matching_ros.correspondence.graph import graphs_of
from feature_matching_ros.correspondence.scene_files import read_scenes
from feature_matching_ros.correspondence.search import best_fans
from feature_matching_ros.correspondence.sightings import Sighting
from feature_matching_ros.correspondence.terms import ALL_TERMS, Terms
from feature_matching_ros.simulation import Drive, Observer, Street

Method = Callable[[View, View], np.ndarray]
LEFT_OUT = {
    "nothing": {},
    "A, attributes": {"attributes": False},
    "D, distances": {"distances": False},
    "T, signed angles": {"angles": False},
    "V, attribute sigmas": {"attribute_sigmas": False},
    "U, position sigmas": {"position_sigmas": False},
    "U and V": {"position_sigmas": False, "attribute_sigmas": False},
    "the cost of a pair": {"pair_cost": False},
    "the observers' nodes": {"observers": False},
}


def recorded(name: str) -> list[TwoViews]:
    path = DATA / "collaboration" / f"{name}.jsonl"
    truths = [json.loads(line)["truth"] for line in path.read_text().splitlines()]
    return [
        TwoViews(scene.ego, scene.other, set(map(tuple, truth)), np.full(3, np.nan))
        for scene, truth in zip(read_scenes(path), truths, strict=True)
    ]


def held_out(scenes: list[TwoViews], sources: int = 1) -> list[TwoViews]:
    """The second half of each source's scenes. The defaults were chosen on the first."""
    size = len(scenes) // sources
    return [scene for index, scene in enumerate(scenes) if index % size >= size // 2]


def kerbs(is_same_street: bool, has_attributes: bool) -> list[TwoViews]:
    """Rows of parked cars along both sides, seen from 12 m apart."""
    scenes = []
    for seed in range(100, 108):
        first = Drive(street=Street(seed=seed))
        street = first.street if is_same_street else Street(seed=seed + 100)
        observers = Observer(first), Observer(Drive(street=street, start_m=-12), seed=1)
        for seconds in range(26):
            tables, ids = zip(*(observer.see(seconds) for observer in observers), strict=True)
            views = [Sighting.of(0, table).view for table in tables]
            views = [
                dataclasses.replace(v, attributes=v.attributes * has_attributes) for v in views
            ]
            truth = two_views.same_ids(ids) if is_same_street else set()
            scenes.append(TwoViews(*views, truth, np.full(3, np.nan)))
    return scenes


def ours(terms: Terms = ALL_TERMS, **settings: float) -> Method:
    chosen = MatcherSettings(**settings)
    return lambda ego, other: correspond(ego, other, chosen, terms).pairs


def objective_alone(terms: Terms) -> Method:
    def best(ego: View, other: View) -> np.ndarray:
        fan = best_fans(graphs_of(ego, other, terms), terms)[:1].reshape(-1, 2)
        return fan[((fan >= 0) & (fan < (len(ego), len(other)))).all(axis=1)]

    return best


def _misfits(ego: View, other: View) -> np.ndarray:
    """For every two candidate pairs, how far their distances differ, in sigmas."""
    a, b = (
        np.linalg.norm(v.positions[:, None, :2] - v.positions[:, :2], axis=2) for v in (ego, other)
    )
    sigma = math.sqrt(2 * (ego.covariances[:, 0, 0].mean() + other.covariances[:, 0, 0].mean()))
    np.fill_diagonal(a, np.inf)
    np.fill_diagonal(b, -np.inf)
    return np.abs(a[:, None, :, None] - b[:, None]).reshape(len(a) * len(b), -1) / sigma


def max_clique(ego: View, other: View) -> np.ndarray:
    """igraph's largest cliques of consistent pairs; the first that fits a rigid motion."""
    edges = np.argwhere(np.triu(_misfits(ego, other) < 1.5))
    for clique in igraph.Graph(len(ego) * len(other), edges.tolist()).largest_cliques():
        if len(clique) < 3:
            break
        pairs = np.column_stack(np.divmod(clique, len(other)))
        a, b = ego.positions[pairs[:, 0]] @ (1, 1j, 0), other.positions[pairs[:, 1]] @ (1, 1j, 0)
        a, b = a - a.mean(), b - b.mean()
        if np.abs(a - b * np.exp(1j * np.angle(a @ b.conj()))).mean() < 1.2:
            return pairs
    return np.zeros((0, 2), int)


def rrwm(ego: View, other: View) -> np.ndarray:
    affinity = np.exp(-(_misfits(other, ego) ** 2) / 2) + 1e-9 * np.eye(len(ego) * len(other))
    soft = pygmtools.rrwm(affinity, len(ego), len(other))
    return np.argwhere(pygmtools.hungarian(soft) * soft > 0.5 * soft.max())


def score(method: Method, scenes: Sequence[TwoViews]) -> tuple[float, float, float]:
    """F1, precision, and the share of scenes with a false pair."""
    answers = [(set(map(tuple, method(s.ego, s.other).tolist())), s.truth) for s in scenes]
    right = sum(len(found & truth) for found, truth in answers)
    answered, true = (sum(len(answer[side]) for answer in answers) for side in (0, 1))
    false_share = sum(bool(found - truth) for found, truth in answers) / len(scenes)
    return 2 * right / max(answered + true, 1), right / max(answered, 1), false_share


def times_ms(method: Method, scenes: Sequence[TwoViews]) -> np.ndarray:
    times = []
    for scene in scenes:
        start = time.process_time()
        method(scene.ego, scene.other)
        times.append(time.process_time() - start)
    return 1000 * np.array(times)


def print_accuracy(sets: dict[str, list[TwoViews]]) -> None:
    rows = []
    for name, scenes in sets.items():
        f1, precision, false_share = score(ours(), scenes)
        scores = [f1, precision] if any(scene.truth for scene in scenes) else ["", ""]
        rows.append([name, len(scenes), *scores, f"{false_share:.1%}"])
    print_table("Accuracy", ["set", "scenes", "F1", "precision", "scenes with a false pair"], rows)


def print_calibration(scenes: list[TwoViews]) -> None:
    stated, is_right = [], []
    for scene in scenes:
        match = correspond(scene.ego, scene.other)
        stated += match.probabilities.tolist()
        is_right += [tuple(pair) in scene.truth for pair in match.pairs.tolist()]
    bins, rows = np.digitize(stated, (0.8, 0.95, 0.99)), []
    for index, name in enumerate(("under 0.8", "0.8 to 0.95", "0.95 to 0.99", "over 0.99")):
        means = (f"{np.mean(each, where=bins == index):.3f}" for each in (stated, is_right))
        rows.append([name, np.count_nonzero(bins == index), *means])
    print_table("Calibration, held out", ["probability", "pairs", "mean", "share right"], rows)


def print_terms(sets: dict[str, list[TwoViews]]) -> None:
    rows = []
    for name, changes in LEFT_OUT.items():
        methods = objective_alone(Terms(**changes)), ours(Terms(**changes))
        cells = [[f"{score(m, scenes)[0]:.2f}" for m in methods] for scenes in sets.values()]
        rows.append([name, *map(" / ".join, cells)])
    scores = [score(ours(aligned_share=0), scenes)[0] for scenes in sets.values()]
    rows.append(["`aligned_share`", *(f"{f1:.2f}" for f1 in scores)])
    print_table("F1 of the objective alone / after verification", ["left out", *sets], rows)


def print_speed(sets: dict[str, list[TwoViews]]) -> None:
    rows = []
    for name, scenes in sets.items():
        methods = {"ours": ours(), "max-clique": max_clique, "RRWM": rrwm}
        for label, method in methods.items():
            some = scenes[::8] if method is rrwm else scenes
            times = times_ms(method, some)
            rows.append(
                [name, label, score(method, some)[0], np.median(times), times.mean(), times.max()]
            )
    print_table(
        "Against peers", ["set", "method", "F1", "median, ms", "mean, ms", "worst, ms"], rows
    )
    rows = []
    for count in (10, 50, 200, 500):
        scene = two_views.scattered(0, shared=count * 3 // 5, own=count * 2 // 5)
        milliseconds = cpu_ms(lambda scene=scene: correspond(scene.ego, scene.other))
        rows.append([count, score(ours(), [scene])[0], milliseconds])
    print_table("Large scenes", ["objects a side", "F1", "ms"], rows)


def main() -> None:
    real = {name: recorded(name) for name in ("v2v4real", "carla")}
    halves = {name: held_out(scenes) for name, scenes in real.items()}
    strangers = recorded("strangers")
    simulated = {
        "cameras": [two_views.by_cameras(seed) for seed in range(400)],
        "robots": [two_views.robots(seed) for seed in range(400)],
    }
    print_accuracy(
        real
        | {"strangers": strangers}
        | {f"{name}, held-out half": scenes for name, scenes in halves.items()}
        | {"strangers, held-out half": held_out(strangers, sources=2)}
        | simulated
        | {"kerbs": kerbs(True, True), "kerbs, all alike": kerbs(True, False)}
        | {"other kerbs": kerbs(False, True), "other kerbs, all alike": kerbs(False, False)}
        | {
            "car parks": [two_views.car_park(seed, attribute_count=4) for seed in range(300)],
            "car parks, all alike": [two_views.car_park(seed) for seed in range(300)],
        }
    )
    print_calibration(halves["v2v4real"] + halves["carla"])
    print_terms(halves | simulated)
    print_speed(real)


if __name__ == "__main__":
    main()

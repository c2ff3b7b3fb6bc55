import numpy as np
import pytest
from scipy.optimize import least_squares

from feature_matching_ros.geometry import poses
from feature_matching_ros.optimization import pose_arrays
from feature_matching_ros.optimization.pose_graph import Edge, EdgeKind, PoseGraph, RelativePose

SIGMAS = np.repeat([0.01, 0.001], 3)
COVARIANCE = np.diag(SIGMAS**2)


def laps(seed, lap=60, count=120, loop_every=5, with_gravity=False, rotation_bias=0.0):
    """The truth, and a graph at the poses of its noisy odometry."""
    random = np.random.default_rng(seed)
    step = poses.exp(np.array([1, 0, 0, 0, 0, 2 * np.pi / lap]))
    truth, graph = [np.eye(4)], PoseGraph()
    up = np.array([0.0, 0, 1]) if with_gravity else None
    graph.add_node(np.eye(4), up=up)

    def measured(pose, bias=0.0):
        noise = random.normal(0, SIGMAS) + np.array([0, 0, 0, 0, bias, 0])
        return RelativePose(pose @ poses.exp(noise), COVARIANCE)

    for node in range(1, count):
        truth.append(truth[-1] @ step)
        odometry = measured(step, rotation_bias)
        graph.add_node(graph.poses[-1] @ odometry.pose, up=up)
        graph.add_edge(Edge(node - 1, node, odometry))
        if node >= lap and node % loop_every == 0:
            graph.add_edge(Edge(node - lap, node, measured(np.eye(4)), EdgeKind.LOOP))
    return np.array(truth), graph


def test_array_functions_agree_with_those_for_one_pose():
    twists = np.random.default_rng(0).normal(size=(50, 6)) * np.logspace(-8, 0, 50)[:, None]
    each = np.array([poses.exp(twist) for twist in twists])
    assert np.allclose(pose_arrays.exp(twists), each, rtol=0, atol=1e-8)
    assert np.allclose(pose_arrays.inverse(each), np.linalg.inv(each))
    assert np.allclose(pose_arrays.adjoint(each), [poses.adjoint(pose) for pose in each])
    assert np.allclose(pose_arrays.error(each)[:, 3:], twists[:, 3:])
    assert pose_arrays.error(np.diag([-1.0, -1, 1, 1])[None])[0, 3] == pytest.approx(np.pi)


def test_the_optimum_is_that_of_scipys_least_squares():
    _, graph = laps(0, lap=8, count=12, loop_every=1)
    start = graph.poses.copy()

    def moved(twists):
        steps = np.vstack([np.zeros(6), twists.reshape(-1, 6)])
        return np.array([pose @ poses.exp(step) for pose, step in zip(start, steps, strict=True)])

    def residuals(twists):
        nodes = moved(twists)
        errors = (
            poses.inverse(nodes[edge.first] @ edge.measurement.pose) @ nodes[edge.second]
            for edge in graph.edges
        )
        return np.concatenate([poses.log(error) / SIGMAS for error in errors])

    expected = moved(least_squares(residuals, np.zeros(66)).x)
    graph.optimize(trusted=graph.edges)
    assert abs(start - expected).max() > 0.01
    assert abs(graph.poses - expected).max() < 1e-3


@pytest.mark.parametrize("seed", range(5))
def test_loops_close_and_a_false_edge_moves_nothing(seed):
    _, graph = laps(seed)
    assert graph.optimize() == []
    assert np.linalg.norm((graph.poses[60::5] - graph.poses[:60:5])[:, :3, 3], axis=1).max() < 0.05
    _, spoiled = laps(seed)
    first, second = np.random.default_rng(seed).integers((0, 30), (20, 50))
    false = Edge(first, second, RelativePose(np.eye(4), COVARIANCE), EdgeKind.LOOP)
    for each in (spoiled, graph):  # before the true loops are closed, and after
        before = graph.poses.copy()
        each.add_edge(false)
        assert each.optimize() == [false]
        assert np.linalg.norm((each.poses - before)[:, :3, 3], axis=1).max() < 0.01


def test_gravity_takes_out_the_drift_in_pitch():
    spreads = []
    for with_gravity in (False, True):
        _, graph = laps(0, lap=1000, count=200, with_gravity=with_gravity, rotation_bias=3e-4)
        graph.optimize()
        spreads.append(graph.poses[:, 2, 0].std())
    assert spreads[1] < spreads[0] / 4


def test_fixed_nodes_and_the_first_of_each_part_stay():
    graph, one_metre = PoseGraph(), poses.pose_from(np.eye(3), (1, 0, 0))
    for x, is_fixed in ((0, False), (5, False), (7, False), (9, True)):
        graph.add_node(poses.pose_from(np.eye(3), (x, 0, 0)), is_fixed)
    for first in (0, 2):
        graph.add_edge(Edge(first, first + 1, RelativePose(one_metre, COVARIANCE)))
    graph.optimize()
    assert graph.poses[:, 0, 3] == pytest.approx([0, 1, 8, 9])


@pytest.mark.parametrize(("first", "last_held"), [(130, 130), (100, 0)])
def test_a_new_loop_moves_only_what_it_can_affect(first, last_held):
    """Each node from 0 to 115 lies on an earlier loop, and those after it lie on a chain."""
    graphs = []
    for since in (0, first):
        truth, graph = laps(0, count=200)
        graph.edges = [edge for edge in graph.edges if edge.second < 120 or not edge.kind]
        graph.optimize()
        before, seen = graph.poses.copy(), poses.inverse(truth[first]) @ truth[199]
        graph.add_edge(loop := Edge(first, 199, RelativePose(seen, COVARIANCE), EdgeKind.LOOP))
        graph.optimize([loop], since)
        graphs.append(graph)
    assert abs(graphs[0].poses - graphs[1].poses).max() < 0.005
    has_moved = (graph.poses != before).any(axis=(1, 2))
    assert has_moved.argmax() == last_held + 1


def test_a_long_chain_with_few_loops_converges():
    _, graph = laps(0, lap=1500, count=4500, loop_every=50)
    assert graph.optimize(trusted=graph.edges) == []
    before = graph.poses.copy()
    assert graph.optimize() == []
    assert abs(graph.poses - before).max() < 0.05

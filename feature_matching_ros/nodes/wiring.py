"""Which nodes there are, how they are joined, and how they are started.

The launch files, `run` and `replay` all build on this. Importing it needs no ROS.
"""

import dataclasses
import difflib
import fnmatch
import importlib
import json
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import yaml

from feature_matching_ros.ros.node.settings import NodeSettings
from feature_matching_ros.support.errors import InputError
from feature_matching_ros.support.settings import Settings, checked

ROS_PARAMETERS = ("use_sim_time", "start_type_description_service")  # every node has these
MAX_DEPTH = 8  # of a parameter file's namespaces


@dataclasses.dataclass(frozen=True)
class NodeSpec:
    name: str  # also its module in this package, its executable, and in CamelCase its class
    groups: tuple[str, ...]
    frames_from: tuple[str, ...]  # each message on these gets a `~/status`
    is_costly: bool = False  # composed with the odometry, such nodes take turns

    @property
    def group(self) -> str:
        """The first of its groups."""
        return self.groups[0]

    @property
    def thread(self) -> str:
        """Composed, the odometry's nodes share a thread, and each other node has its own."""
        return "odometry" if "odometry" in self.groups else self.name

    def node_class(self) -> Any:
        module = importlib.import_module(f"feature_matching_ros.nodes.{self.name}")
        return getattr(module, self.name.title().replace("_", ""))

    def settings(self) -> tuple[type[Settings], ...]:
        return (*self.node_class().SETTINGS, NodeSettings)

    def fields(self) -> "dict[str, dataclasses.Field[Any]]":
        """The node's parameters. This imports the node."""
        return {field.name: field for kind in self.settings() for field in dataclasses.fields(kind)}


NODES = {  # in the order in which data flows
    node.name: node
    for node in (
        NodeSpec("feature_extractor", ("odometry",), ("image",)),
        NodeSpec("feature_matcher", ("odometry",), ("keypoints",)),
        NodeSpec("pose_estimator", ("odometry",), ("matches",)),
        NodeSpec("vehicle_detector", ("vehicles",), ("image",), is_costly=True),
        NodeSpec("map_localizer", ("localization",), ("image",), is_costly=True),
        NodeSpec("mapper", ("mapping",), ("odometry",), is_costly=True),
        NodeSpec("navigation_filter", ("localization", "mapping"), ("odometry", "map_pose")),
        NodeSpec("object_matcher", ("collaboration",), ("objects",)),
        NodeSpec("visualizer", ("view",), ("image",)),
        NodeSpec("image_motion", ("image_motion",), ("image",), is_costly=True),
    )
}
GROUPS = tuple(dict.fromkeys(group for node in NODES.values() for group in node.groups))


def select(names: str | None = None, with_map: bool = False) -> list[NodeSpec]:
    """The nodes of a comma-separated list of groups, or of single nodes."""
    chosen = [name.strip().lower() for name in (names or "").split(",") if name.strip()]
    chosen = chosen or ["odometry", "vehicles", *["localization"] * with_map]
    for name in chosen:
        if name not in GROUPS and name not in NODES:
            raise InputError(f"there are no nodes called {name}: choose from {', '.join(GROUPS)}")
    nodes = [node for node in NODES.values() if {node.name, *node.groups}.intersection(chosen)]
    if {"mapper", "map_localizer"} <= {node.name for node in nodes}:
        raise InputError("choose mapping or localization, not both: the mapper localises too")
    return nodes


def assignments(texts: Iterable[str]) -> dict[str, str]:
    """`NAME:=VALUE` arguments, as given to -p and -r."""
    pairs = {}
    for text in texts:
        name, separator, value = text.partition(":=")
        if not (name and separator):
            raise InputError(f"{text!r} is not of the form NAME:=VALUE")
        pairs[name] = value
    return pairs


def read_parameters(path: str | Path, namespace: str = "") -> dict[str, Any]:
    """A ROS parameter file, in the form that `route_parameters` takes.

    Sections for other nodes, such as a driver, and for other namespaces are left out.
    """
    try:
        sections = list(_sections(yaml.safe_load(Path(path).read_bytes()), ()))
    except yaml.YAMLError as error:
        raise InputError(f"{path} is not YAML: {error}") from error
    if not sections:
        raise InputError(f"{path} has no ros__parameters section")
    ours = [part for part in namespace.split("/") if part]
    shared, own = {}, {}
    for (*folders, node), values in sections:
        if folders and not fnmatch.fnmatchcase("/".join(ours), "/".join(folders)):
            continue
        if node in NODES:
            own.update({f"{node}:{name}": value for name, value in values.items()})
        elif node in ("*", "**"):
            shared.update({str(name): value for name, value in values.items()})
    return shared | own


def _sections(tree: Any, path: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], dict[Any, Any]]]:
    for key, branch in tree.items() if isinstance(tree, dict) and len(path) < MAX_DEPTH else ():
        if key == "ros__parameters" and isinstance(branch, dict) and path:
            yield path, branch
        else:
            yield from _sections(branch, (*path, *str(key).strip("/").split("/")))


def route_parameters(
    nodes: Sequence[NodeSpec], parameters: Mapping[str, Any]
) -> dict[str, dict[str, Any]]:
    """Each node's checked share of the parameters, by its name.

    A value may be typed, or text as on a command line. `NODE:NAME` is for that node only.
    Later entries override earlier ones.
    """
    routed: dict[str, dict[str, Any]] = {node.name: {} for node in nodes}
    for key in parameters:
        only, _, name = key.rpartition(":")
        if only and only not in NODES:
            raise InputError(f"{key} names no node: there are {', '.join(NODES)}")
        candidates = [node for node in nodes if only in ("", node.name)]
        takers = [node for node in candidates if name in ROS_PARAMETERS or name in node.fields()]
        if not takers:
            refuse_unknown([name], [NODES[only]] if only else NODES.values())
        for node in takers:
            routed[node.name][name] = _typed(node, name, parameters[key])
    return routed


def unused_parameters(nodes: Sequence[NodeSpec], parameters: Mapping[str, Any]) -> dict[str, str]:
    """The parameters that none of these nodes has, each with the groups that would use it."""
    unused = {}
    for key, value in parameters.items():
        if not any(route_parameters(nodes, {key: value}).values()):
            only, _, name = key.rpartition(":")
            owners = [n for n in NODES.values() if only in ("", n.name) and name in n.fields()]
            unused[key] = " or ".join(dict.fromkeys(node.group for node in owners))
    return unused


def refuse_unknown(names: Iterable[str], nodes: Iterable[NodeSpec] = NODES.values()) -> None:
    """Raises InputError for a name that is a parameter of none of the nodes."""
    unknown, known = set(names).difference(ROS_PARAMETERS), set(ROS_PARAMETERS)
    for node in nodes:
        if unknown:
            known.update(node.fields())
            unknown -= known
    for name in sorted(unknown):
        hints = [f": did you mean {near}?" for near in difflib.get_close_matches(name, known, 1)]
        raise InputError(f"there is no parameter {name}{''.join(hints)}")


def commands(
    nodes: Sequence[NodeSpec],
    parameters: Mapping[str, Any] | None = None,
    remappings: Mapping[str, str] | None = None,
    composed: bool = False,
) -> dict[str, list[str]]:
    """Each process's command line, by the names of its nodes, joined by commas.

    Remapping `__ns` gives them a namespace.
    """
    routed = route_parameters(nodes, parameters or {})
    rules = [word for pair in (remappings or {}).items() for word in ("-r", ":=".join(pair))]
    program = sys.executable, "-m", "feature_matching_ros.nodes"
    processes = [routed] if composed else [{name: own} for name, own in routed.items()]
    return {
        ",".join(process): [*program, *node_arguments(process), "--ros-args", *rules]
        for process in processes
    }


def node_arguments(routed: Mapping[str, Mapping[str, Any]]) -> list[str]:
    """Each node's name and then its parameters, as `composed_nodes` takes them."""
    words = []
    for name, parameters in routed.items():
        words.append(name)
        for key, value in parameters.items():
            if value != []:  # rcl cannot parse it, and it is every list's default
                words.append(f"{key}:={json.dumps(value, ensure_ascii=False)}")
    return words


def _typed(node: NodeSpec, name: str, value: Any) -> Any:
    field = None if name in ROS_PARAMETERS else node.fields()[name]
    if isinstance(value, str) and not (field and isinstance(field.default, str)):
        value = _parsed(name, value)
    if field is None:
        if not isinstance(value, bool):
            raise InputError(f"{name} must be true or false, not {value!r}")
        return value
    value = checked(field, value)
    return list(value) if isinstance(value, tuple) else value


def _parsed(name: str, text: str) -> Any:
    for parse in (json.loads, yaml.safe_load):  # YAML 1.1 alone would read 1e-3 as text
        try:
            return parse(text)
        except (ValueError, yaml.YAMLError):
            continue
    raise InputError(f"{name} cannot be {text!r}")

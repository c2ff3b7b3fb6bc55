"""Writes the page of parameters: `python -m feature_matching_ros.nodes.reference > FILE`."""

import dataclasses
import json
from typing import Any

from feature_matching_ros.nodes.wiring import NODES
from feature_matching_ros.support.settings import describe

INTRODUCTION = """\
# Parameters

This page is generated: `python -m feature_matching_ros.nodes.reference > docs/parameters.md`.

`-p NAME:=VALUE` sets a parameter in each node that has it, and `-p NODE:NAME:=VALUE` in one. A
name that no node has, or a value out of range, is refused. A whole number serves for a decimal.
Those marked live can be changed while the node runs, with `ros2 param set`.
"""


def parameter_page() -> str:
    fields = {name: node.fields() for name, node in NODES.items()}
    first, *others = fields.values()
    shared = {name: field for name, field in first.items() if all(name in own for own in others)}
    sections = [_section("Every node", shared)] + [
        _section(f"`{node}`", {name: field for name, field in own.items() if name not in shared})
        for node, own in fields.items()
    ]
    return "\n".join([INTRODUCTION, *sections])


def _section(title: str, fields: "dict[str, dataclasses.Field[Any]]") -> str:
    lines = [f"## {title}", "", "| name | default | allowed | live | meaning |", "|---" * 5 + "|"]
    return "\n".join([*lines, *map(_row, fields.values())]) + "\n"


def _row(field: "dataclasses.Field[Any]") -> str:
    description = describe(field)
    allowed = ", ".join(f"`{choice}`" for choice in description.choices or ())
    if description.limits:
        allowed = "{:g} to {:g}".format(*description.limits)
    default, live = f"`{json.dumps(field.default)}`", "yes" if description.live else ""
    return f"| `{field.name}` | {default} | {allowed} | {live} | {description.help} |"


if __name__ == "__main__":
    print(parameter_page(), end="")

"""Recorded scenes, one JSON object a line."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from feature_matching_ros.correspondence.view import View, check_count
from feature_matching_ros.support.errors import InputError

MAX_LINE_CHARACTERS = 64 * 2**20


class Scene(NamedTuple):
    label: Any  # the `id`, as it stands
    ego: View
    other: View


def read_scenes(path: str | Path) -> Iterator[Scene]:
    """Raises InputError, naming the line, at the first scene that cannot be used."""
    with open(path, encoding="utf-8-sig") as file:
        try:
            lines = iter(lambda: file.readline(MAX_LINE_CHARACTERS + 1), "")
            for number, line in enumerate(lines, 1):
                if line.strip():
                    yield _scene(line, f"{path}, line {number}")
        except UnicodeDecodeError:
            raise InputError(f"{path} is not UTF-8 text") from None


def _scene(line: str, place: str) -> Scene:
    if len(line) > MAX_LINE_CHARACTERS:
        raise InputError(f"{place} is longer than the limit of {MAX_LINE_CHARACTERS} characters")
    try:
        record = json.loads(line)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{place} is not one whole scene in JSON: {error}") from None
    if not isinstance(record, dict) or not record.keys() >= {"id", "ego", "other"}:
        raise InputError(f'{place}: a scene is a JSON object with "id", "ego" and "other"')
    views = []
    for side in ("ego", "other"):
        try:
            views.append(_view(record[side]))
        except InputError as error:
            raise InputError(f"{place}, {side}: {error}") from None
    lengths = [view.attributes.shape[1] for view in views if len(view)]
    if len(set(lengths)) > 1:
        raise InputError(f"{place}: ego has {lengths[0]} attributes, and other {lengths[1]}")
    return Scene(record["id"], *views)


def _view(objects: Any) -> View:
    if not isinstance(objects, list) or not all(isinstance(each, dict) for each in objects):
        raise InputError("must be a list of objects")
    check_count(len(objects))
    keys = ["position", "position_sigma"]
    if any(each.get("attributes") not in (None, []) for each in objects):
        keys += ["attributes", "attribute_sigma"]
    try:
        columns = [[each[key] for each in objects] for key in keys]
    except KeyError as error:
        raise InputError(f'an object has no "{error.args[0]}"') from None
    return View.of(*columns)

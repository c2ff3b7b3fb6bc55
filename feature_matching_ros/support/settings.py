"""Settings that are written once, and give ROS parameters, their checks and their reference."""

import dataclasses
import numbers
from typing import Any, TypeVar

from feature_matching_ros.support.errors import InputError

Value = TypeVar("Value")


@dataclasses.dataclass(frozen=True)
class Description:
    """What users are told about one setting."""

    help: str
    limits: tuple[float, float] | None = None
    choices: tuple[str, ...] | None = None
    live: bool = True  # safe to change while running


def setting(
    default: Value,
    help: str,
    *,
    limits: tuple[float, float] | None = None,
    choices: tuple[str, ...] | None = None,
    live: bool = True,
) -> Value:
    """A field of a `Settings` dataclass. Its type is that of its default."""
    description = Description(help, limits, choices, live)
    return dataclasses.field(default=default, metadata={"description": description})


def describe(field: "dataclasses.Field[Any]") -> Description:
    description: Description = field.metadata["description"]
    return description


def checked(field: "dataclasses.Field[Any]", value: Any) -> Any:
    """The value in its setting's own type, so that 1 serves for 1.0."""
    description = describe(field)
    value = _converted(field.name, field.default, value)
    if description.choices and value not in description.choices:
        choices = ", ".join(description.choices)
        raise InputError(f"{field.name} must be one of {choices}, not {value!r}")
    if description.limits and not description.limits[0] <= value <= description.limits[1]:
        low, high = description.limits
        raise InputError(f"{field.name} must be from {low:g} to {high:g}, not {value}")
    return value


def _converted(name: str, default: Any, value: Any) -> Any:
    is_number = isinstance(value, numbers.Real) and not isinstance(value, bool)
    if isinstance(default, tuple):
        if isinstance(value, str) or not hasattr(value, "__iter__"):
            raise InputError(f"{name} must be a list of numbers, not {value!r}")
        return tuple(_converted(name, 0.0, item) for item in value)
    if type(default) is float and is_number:
        return float(value)
    if type(default) is int and is_number and float(value).is_integer():
        return int(value)
    if type(value) is type(default):
        return value
    kinds = {bool: "true or false", int: "a whole number", float: "a number", str: "text"}
    raise InputError(f"{name} must be {kinds[type(default)]}, not {value!r}")


@dataclasses.dataclass(frozen=True)
class Settings:
    """The base of every frozen settings dataclass. Checks each field when one is made."""

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            object.__setattr__(self, field.name, checked(field, getattr(self, field.name)))

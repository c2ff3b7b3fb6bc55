"""ROS parameters, made from settings dataclasses."""

import dataclasses
from collections.abc import Callable
from typing import Any, TypeVar, cast

from rcl_interfaces.msg import (
    FloatingPointRange,
    IntegerRange,
    ParameterDescriptor,
    SetParametersResult,
)
from rclpy.node import Node
from rclpy.parameter import Parameter

from feature_matching_ros.support.errors import InputError
from feature_matching_ros.support.settings import Settings, checked, describe

SomeSettings = TypeVar("SomeSettings", bound=Settings)


class Parameters:
    """A node's settings, kept equal to its parameters. Fields of one name share a parameter."""

    def __init__(self, node: Node, on_change: Callable[[Settings], None]) -> None:
        self._node, self._on_change = node, on_change
        self._current: dict[type[Settings], Settings] = {}
        node.add_on_set_parameters_callback(self._on_set)

    def __getitem__(self, kind: type[SomeSettings]) -> SomeSettings:
        return cast(SomeSettings, self._current[kind])

    def declare(self, kind: type[SomeSettings]) -> SomeSettings:
        if kind not in self._current:
            given = self._given()
            fields = dataclasses.fields(kind)
            settings = kind(**{f.name: given[f.name] for f in fields if f.name in given})
            for field in fields:
                if not self._node.has_parameter(field.name):
                    value = getattr(settings, field.name)
                    value = list(value) if isinstance(value, tuple) else value
                    descriptor = _descriptor(field)
                    self._node.declare_parameter(field.name, value, descriptor, True)
            self._current[kind] = settings
        return self[kind]

    def undeclared(self) -> list[str]:
        """The names that the node was started with and does not have."""
        return [name for name in self._given() if not self._node.has_parameter(name)]

    def _given(self) -> dict[str, Any]:
        # rclpy has no public way to read the overrides without declaring them.
        return {name: given.value for name, given in self._node._parameter_overrides.items()}

    def _on_set(self, parameters: list[Parameter]) -> SetParametersResult:
        values = {parameter.name: parameter.value for parameter in parameters}
        changed = []
        try:
            for settings in self._current.values():
                fields = [field for field in dataclasses.fields(settings) if field.name in values]
                if changes := {field.name: checked(field, values[field.name]) for field in fields}:
                    changed.append(dataclasses.replace(settings, **changes))
        except InputError as error:
            return SetParametersResult(successful=False, reason=str(error))
        for settings in changed:
            self._current[type(settings)] = settings
            self._on_change(settings)
        return SetParametersResult(successful=True)


def _descriptor(field: "dataclasses.Field[Any]") -> ParameterDescriptor:
    description = describe(field)
    # The type is left open so that 1 serves for 1.0; the settings check it.
    descriptor = ParameterDescriptor(
        description=description.help, read_only=not description.live, dynamic_typing=True
    )
    if description.choices:
        descriptor.additional_constraints = "one of " + ", ".join(description.choices)
    if description.limits:
        low, high = description.limits
        if isinstance(field.default, int):
            descriptor.integer_range = [IntegerRange(from_value=int(low), to_value=int(high))]
        else:
            limits = FloatingPointRange(from_value=float(low), to_value=float(high))
            descriptor.floating_point_range = [limits]
    return descriptor

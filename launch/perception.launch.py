"""Starts the perception nodes, and restarts one that dies. `--show-args` lists the arguments."""

import functools
import sys

from ament_index_python.packages import get_package_share_path
from launch import Action, LaunchContext, LaunchDescription
from launch.actions import DeclareLaunchArgument, LogInfo, OpaqueFunction
from launch.events.process import ProcessExited
from launch_ros.actions import Node

from feature_matching_ros.nodes import wiring
from feature_matching_ros.nodes.launch_plan import ARGUMENTS, is_top_level, plan_launch
from feature_matching_ros.ros.supervision.processes import REFUSED, RESTART_EVERY_S
from feature_matching_ros.support.errors import InputError
from feature_matching_ros.support.threads import ONE_THREAD

PACKAGE = "feature_matching_ros"
CONFIG = get_package_share_path(PACKAGE) / "config"
PRESETS = CONFIG / "presets"
IS_TOP_LEVEL = is_top_level(sys.argv, __file__)


def generate_launch_description() -> LaunchDescription:
    declarations = [
        DeclareLaunchArgument(name, default_value="", description=description)
        for name, description in ARGUMENTS.items()
    ]
    return LaunchDescription([*declarations, OpaqueFunction(function=start)])


def start(context: LaunchContext) -> list[Action]:
    arguments = {name: context.launch_configurations[name] for name in ARGUMENTS}
    if IS_TOP_LEVEL:
        arguments |= wiring.assignments(context.argv)
    plan = plan_launch(arguments, PRESETS)
    process = functools.partial(Node, namespace=plan.namespace or None, output="screen")
    actions = [
        LogInfo(msg=f"{name} is not used: add {groups} to nodes:=")
        for name, groups in wiring.unused_parameters(plan.nodes, plan.parameters).items()
    ]
    if plan.rviz:  # first, since launch leaves orphans if a later package turns out to be missing
        view = ["--display-config", str(CONFIG / "perception.rviz")]
        is_simulated = bool(plan.bag) or str(plan.parameters.get("use_sim_time")).lower() == "true"
        clock = {"use_sim_time": is_simulated}
        actions.append(
            process(package="rviz2", executable="rviz2", arguments=view, parameters=[clock])
        )
    if plan.bag:
        from feature_matching_ros.replay import broadcast  # a vehicle needs none of its libraries

        plan = broadcast.fitted_to_bag(plan)
        player = process(
            executable=sys.executable,
            arguments=broadcast.player_arguments(arguments, PRESETS),
            exec_name="bag_player",
            additional_env=ONE_THREAD,
            on_exit=end_if_refused,
        )
        actions.append(player)
    node = functools.partial(
        process,
        package=PACKAGE,
        remappings=list(plan.remappings.items()),
        respawn=True,
        respawn_delay=RESTART_EVERY_S,
        on_exit=end_if_refused,
    )
    routed = wiring.route_parameters(plan.nodes, plan.parameters)
    if plan.composed:
        return [
            *actions,
            node(executable="composed_nodes", arguments=wiring.node_arguments(routed)),
        ]
    for name, parameters in routed.items():
        # rcl cannot parse an empty list, which is every list's default.
        given = {key: value for key, value in parameters.items() if value != []}
        actions.append(node(executable=name, parameters=[given]))
    return actions


def end_if_refused(exited: ProcessExited, _: LaunchContext) -> None:
    """Raising ends the launch, which the other nodes of an including file must be spared."""
    if exited.returncode == REFUSED and IS_TOP_LEVEL:
        raise InputError(f"{exited.process_name} cannot go on: see its message above")

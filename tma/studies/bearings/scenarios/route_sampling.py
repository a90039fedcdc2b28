"""Sampling of a route from a list of legs, for ownship, a target or a sensor platform."""

from typing import NamedTuple

import numpy as np

from tma.arrays import Floats
from tma.jit.decorator import kernel
from tma.simulation.streams import Stream, draw_sign, draw_uniform
from tma.studies.bearings.scenarios.route_settings import RouteSettings
from tma.studies.bearings.scenarios.routes import Manoeuvre, Pose, make_manoeuvre_list
from tma.units import DEGREE, KNOT, Span, to_span


class RouteLimits(NamedTuple):
    """Limits of the initial course and speed, and of each leg's values as [legs, 2]. A rate of 0 is instantaneous."""

    course_rad: Span
    speed_mps: Span
    duration_s: Floats
    turn_rad: Floats
    either_side: Floats
    turn_rate_rad_s: Floats
    speed_change_mps: Floats
    acceleration_mps2: Floats


def build_route_limits(settings: RouteSettings) -> RouteLimits:
    columns = (
        [leg.duration_s for leg in settings.legs],
        [to_span(leg.turn_deg, DEGREE) for leg in settings.legs],
        [to_span(leg.either_side) for leg in settings.legs],
        [to_span(leg.turn_rate_deg_s, DEGREE) for leg in settings.legs],
        [to_span(leg.speed_change_kt, KNOT) for leg in settings.legs],
        [to_span(leg.acceleration_kt_s, KNOT) for leg in settings.legs],
    )
    start = to_span(settings.course_deg, DEGREE), to_span(settings.speed_kt, KNOT)
    return RouteLimits(*start, *(np.array(column, float).reshape(-1, 2) for column in columns))


@kernel
def draw_route(stream: Stream, route: RouteLimits, x_m: float, y_m: float) -> tuple[Pose, list[Manoeuvre]]:
    start = Pose(x_m, y_m, draw_uniform(stream, route.course_rad), draw_uniform(stream, route.speed_mps))
    manoeuvres, time_s = make_manoeuvre_list(), 0.0
    for leg in range(len(route.duration_s)):
        time_s += _draw_uniform(stream, route.duration_s[leg])
        side, turn_rad = draw_sign(stream), _draw_uniform(stream, route.turn_rad[leg])
        rate_rad_s = _draw_uniform(stream, route.turn_rate_rad_s[leg])
        turn_duration_s = abs(turn_rad) / rate_rad_s if rate_rad_s else 0.0
        manoeuvres.append(
            Manoeuvre(time_s, turn_duration_s, side * turn_rad if route.either_side[leg, 0] else turn_rad, 0.0)
        )
        time_s += turn_duration_s
        change_mps = _draw_uniform(stream, route.speed_change_mps[leg])
        rate_mps2 = _draw_uniform(stream, route.acceleration_mps2[leg])
        manoeuvres.append(Manoeuvre(time_s, abs(change_mps) / rate_mps2 if rate_mps2 else 0.0, 0.0, change_mps))
        time_s += manoeuvres[-1].duration_s
    return start, manoeuvres


@kernel
def _draw_uniform(stream: Stream, limits: Floats) -> float:
    return draw_uniform(stream, (limits[0], limits[1]))

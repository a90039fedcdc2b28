"""Exact tracks: straight legs joined by circular arcs and constant accelerations."""

from typing import NamedTuple

from tma.arrays import Floats
from tma.jit.decorator import kernel
from tma.simulation.portable import sin_cos


class Pose(NamedTuple):
    x_m: float
    y_m: float
    course_rad: float
    speed_mps: float


class Manoeuvre(NamedTuple):
    """A turn at constant speed, or a speed change on a constant course. It is instantaneous if `duration_s` is 0."""

    start_s: float
    duration_s: float
    turn_rad: float
    speed_change_mps: float


class TrackStates(NamedTuple):
    """Position and velocity at each sample time."""

    x_m: Floats
    y_m: Floats
    vx_mps: Floats
    vy_mps: Floats


TrackColumns = tuple[Floats, ...]  # The columns of `TrackStates`, followed in three dimensions by z_m and vz_mps.


@kernel
def make_manoeuvre_list() -> list[Manoeuvre]:
    return [Manoeuvre(0.0, 0.0, 0.0, 0.0) for _ in range(0)]  # Lets Numba infer the element type.


@kernel
def advance_pose(pose: Pose, duration_s: float, turn_rad: float, speed_change_mps: float) -> Pose:
    """Return the pose after `duration_s`. It moves along the arc's chord, whose direction is the mid-turn course."""
    chord_m = (pose.speed_mps + speed_change_mps / 2) * duration_s
    if turn_rad != 0:
        chord_m *= sin_cos(turn_rad / 2)[0] / (turn_rad / 2)
    east, north = sin_cos(pose.course_rad + turn_rad / 2)
    x_m, y_m = pose.x_m + chord_m * east, pose.y_m + chord_m * north
    return Pose(x_m, y_m, pose.course_rad + turn_rad, pose.speed_mps + speed_change_mps)


@kernel
def propagate_route(pose: Pose, manoeuvres: list[Manoeuvre], time_s: Floats, track: TrackStates) -> None:
    """Fill `track` at each of `time_s`, from the initial `pose` and `manoeuvres` in time order."""
    row_count, row, leg_start_s = len(track.x_m), 0, 0.0
    for leg in range(len(manoeuvres) + 1):
        manoeuvre = manoeuvres[leg] if leg < len(manoeuvres) else Manoeuvre(time_s[-1] + 1, 0.0, 0.0, 0.0)
        east, north = sin_cos(pose.course_rad)
        vx_mps, vy_mps = pose.speed_mps * east, pose.speed_mps * north
        while row < row_count and time_s[row] < manoeuvre.start_s:
            elapsed_s = time_s[row] - leg_start_s
            track.x_m[row], track.y_m[row] = pose.x_m + vx_mps * elapsed_s, pose.y_m + vy_mps * elapsed_s
            track.vx_mps[row], track.vy_mps[row] = vx_mps, vy_mps
            row += 1
        pose = advance_pose(pose, manoeuvre.start_s - leg_start_s, 0.0, 0.0)
        leg_start_s = manoeuvre.start_s + manoeuvre.duration_s
        while row < row_count and time_s[row] < leg_start_s:
            elapsed_s = time_s[row] - manoeuvre.start_s
            fraction = elapsed_s / manoeuvre.duration_s
            current = advance_pose(
                pose, elapsed_s, fraction * manoeuvre.turn_rad, fraction * manoeuvre.speed_change_mps
            )
            east, north = sin_cos(current.course_rad)
            track.x_m[row], track.y_m[row] = current.x_m, current.y_m
            track.vx_mps[row], track.vy_mps[row] = current.speed_mps * east, current.speed_mps * north
            row += 1
        pose = advance_pose(pose, manoeuvre.duration_s, manoeuvre.turn_rad, manoeuvre.speed_change_mps)

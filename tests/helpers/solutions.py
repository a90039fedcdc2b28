"""Solutions that are built from known tracks, so that their presentation is tested without the solver."""

from dataclasses import replace

import numpy as np

from tma.recordings.measurements import tabulate_measurements
from tma.recordings.position import build_position
from tma.recordings.projection import MapProjection
from tma.recordings.recording import Recording, RecordingMetadata
from tma.recordings.solution import SensorFit, Solution, SolutionTrack
from tma.recordings.timestamps import format_time

NOON_S = 1_710_936_000  # 2024-03-20T12:00:00Z
PLANE = MapProjection(-20.0, 50.0)
TIME_S = np.arange(0.0, 1201, 20)
DRAW_OFFSETS_M = 50 * np.random.default_rng(1).normal(size=(128, 2)) @ [1, 1j]


def make_solution(time_s, own_m, target_m, *, plane=PLANE, dated=True, ignored=(), **overrides):
    """Return a solution whose draws are `target_m` plus DRAW_OFFSETS_M. A scalar `target_m` is a stationary source."""
    is_stationary, rows = np.isscalar(target_m), slice(-1 if np.isscalar(target_m) else None, None)
    recording = Recording(
        *(None if time_s is None else time_s + NOON_S * dated, own_m.imag, own_m.real),
        np.angle(target_m - own_m, deg=True),
        dated=dated,
        plane=plane,
        metadata=RecordingMetadata(ignored=ignored),
    )
    measurements, target_m = tabulate_measurements(recording), np.broadcast_to(target_m, own_m.shape)[rows]
    offset_m, draws_m = target_m - own_m[rows], target_m[:, None] + DRAW_OFFSETS_M
    motion = np.full((2, len(offset_m)), np.nan if is_stationary else [[270.0], [9.7]])
    values = np.array([np.abs(offset_m), np.angle(offset_m, deg=True) % 360, *motion])
    intervals = values[:, :, None] + np.array([82, 1, 2, 0.5])[:, None, None] * [-1, 1]
    names = [("range", "m"), ("bearing", "deg"), ("course", "deg"), ("speed", "kt")]
    state = {}
    for (name, unit), value, interval in zip(names, values[:, -1].tolist(), intervals[:, -1].tolist(), strict=True):
        state[f"{name}_{unit}"] = None if np.isnan(value) else value
        state[f"{name}_interval_{unit}"] = None if np.isnan(value) else tuple(interval)
    solution = Solution(
        estimator="known",
        observable=True,
        fits=True,
        time="" if time_s is None else format_time(measurements.time_s[-1], dated),
        motion=None if is_stationary else "continuous",
        cuts_used=len(own_m),
        cuts_left_out={},
        sigma_deg=0.5,
        wander_deg=0.0,
        sensors=[SensorFit("", len(own_m), 0, 0.5, 0.0, 0.0, False)],
        track=SolutionTrack(measurements.time_s[rows], target_m.imag, target_m.real, *values, *intervals),
        is_smoothed=True,
        measurements=measurements,
        residuals_deg=np.zeros(len(own_m)),
        is_outlier=np.zeros(len(own_m), bool),
        recording=recording,
        position=build_position(target_m[-1], draws_m[-1], plane),
        position_draws_m=draws_m,
        **state,
        **{name: [] for name in ("legs", "outliers", "notes")},
        **dict.fromkeys(("residual_deg", "log_evidence", "steady_fit", "truth", "errors")),
    )
    return replace(solution, **overrides)


def make_passing_ship(time_s=TIME_S, **options):
    """Ownship sails east and the target west, each at 5 m/s. The target passes 3,000 m to the north at 610 s."""
    return make_solution(time_s, 5j * time_s, 3000 + 6100j - 5j * time_s, **options)


def make_two_sided_source(**options):
    """Ownship sails east, past a source that is 2,000 m to the north or to the south."""
    first, mirror = (make_solution(TIME_S, 5j * TIME_S, north_m + 2500j, **options) for north_m in (2000, -2000))
    return replace(first, mirror=mirror)


def make_fix(**options):
    """Three stations without times observe a source at (1,000, 1,000) m."""
    return make_solution(None, np.array([0, 2000j, 2500 + 900j]), 1000 + 1000j, dated=False, **options)

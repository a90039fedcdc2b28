"""Shared by the scenario generators: buffer allocation, track writing, and the limit on rejection sampling."""

import math
from typing import NamedTuple

import numpy as np

from tma.arrays import Floats, Ints
from tma.errors import build_refusal
from tma.jit.decorator import kernel
from tma.studies.bearings.scenarios.routes import Manoeuvre, Pose, TrackStates, propagate_route
from tma.tracking.observations import Observations
from tma.tracking.truth import Scenarios, Truth

MAX_ATTEMPTS = 1000
ACCEPTED, OWNSHIP_OVERRUN, TARGET_OVERRUN, BELOW_MIN_RANGE = range(4)
_REJECTION_CAUSES = {
    OWNSHIP_OVERRUN: ("ownship's turns did not fit before the last sample", "Add samples, or turn sooner."),
    TARGET_OVERRUN: ("the target's manoeuvres did not fit", "Add samples, or allow fewer manoeuvres."),
    BELOW_MIN_RANGE: (
        "the target came closer than min_range_km",
        "Increase the initial range, or lower min_range_km.",
    ),
}


class ScenarioBuffer(NamedTuple):
    """Scenarios without bearings. `rejection_counts` counts rejected draws by cause: [scenarios, causes]."""

    scenarios: Scenarios
    rejection_counts: Ints


def allocate_buffer(scenario_count: int, max_samples: int) -> ScenarioBuffer:
    columns = np.empty((10, scenario_count * max_samples))
    observations = Observations(
        np.zeros(scenario_count + 1, np.int64),
        np.zeros(scenario_count, np.int64),
        np.zeros(scenario_count),
        *columns[:6],
    )
    return ScenarioBuffer(
        Scenarios(observations, Truth(*columns[6:])), np.zeros((scenario_count, 1 + len(_REJECTION_CAUSES)), np.int64)
    )


def compute_zig_index(score_from_s: float, interval_s: float) -> int:
    """Return the `zig_index` that starts scoring at `score_from_s`. For time 0 it is −1, which scores every row."""
    return max(math.ceil(score_from_s / interval_s - 1e-9), score_from_s > 0) - 1


def finalise_buffer(buffer: ScenarioBuffer) -> ScenarioBuffer:
    """Drop the unused rows. Raise a `Refusal` if a scenario was rejected `MAX_ATTEMPTS` times."""
    if len(exhausted := buffer.rejection_counts[buffer.rejection_counts.sum(axis=1) >= MAX_ATTEMPTS]):
        cause, fix = _REJECTION_CAUSES[int(exhausted[0].argmax())]
        raise build_refusal("ranges-impossible", f"no valid scenario in {MAX_ATTEMPTS:,} attempts: {cause}", fix)
    observations, truth = buffer.scenarios
    used_rows = slice(observations.starts[-1])
    return ScenarioBuffer(
        Scenarios(observations.select_rows(used_rows), Truth(*(column[used_rows] for column in truth))),
        buffer.rejection_counts,
    )


@kernel
def write_tracks(
    scenarios: Scenarios,
    i: int,
    sample_count: int,
    interval_s: float,
    ownship: tuple[Pose, list[Manoeuvre]],
    target: tuple[Pose, list[Manoeuvre]],
    min_range_m: float,
) -> int:
    """Write scenario i's times and tracks. Return `BELOW_MIN_RANGE` if they violate `min_range_m`, else `ACCEPTED`."""
    time_s, own_states, target_states = allocate_rows(scenarios, i, sample_count, interval_s)
    propagate_route(ownship[0], ownship[1], time_s, own_states)
    propagate_route(target[0], target[1], time_s, target_states)
    return ACCEPTED if has_min_separation(own_states, target_states, min_range_m) else BELOW_MIN_RANGE


@kernel
def allocate_rows(
    scenarios: Scenarios, i: int, sample_count: int, interval_s: float
) -> tuple[Floats, TrackStates, TrackStates]:
    """Assign rows to scenario i. Return their times, and uninitialised views for ownship's and the target's states."""
    observations, truth = scenarios
    observations.starts[i + 1] = observations.starts[i] + sample_count
    rows = slice(observations.starts[i], observations.starts[i + 1])
    time_s = observations.time_s[rows]
    for row in range(sample_count):
        time_s[row] = row * interval_s
    ownship = TrackStates(
        observations.own_x_m[rows],
        observations.own_y_m[rows],
        observations.own_vx_mps[rows],
        observations.own_vy_mps[rows],
    )
    return time_s, ownship, TrackStates(truth.x_m[rows], truth.y_m[rows], truth.vx_mps[rows], truth.vy_mps[rows])


@kernel
def has_min_separation(ownship: TrackStates, target: TrackStates, min_range_m: float) -> bool:
    for row in range(len(ownship.x_m)):
        east_m, north_m = target.x_m[row] - ownship.x_m[row], target.y_m[row] - ownship.y_m[row]
        if east_m * east_m + north_m * north_m < min_range_m * min_range_m:
            return False
    return True

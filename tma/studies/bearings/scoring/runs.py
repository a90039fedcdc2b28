"""Metrics over an entire run: the RMS position error, and whether the track was lost."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from tma.arrays import Flags, Floats, Ints
from tma.studies.bearings.scoring.errors import EstimateErrors
from tma.studies.bearings.scoring.selection import TIME_TOLERANCE_S, Selection, Selector
from tma.studies.bearings.storage import iter_chunks
from tma.tracking.estimates import Estimates


class RunMetrics(NamedTuple):
    """One value per scenario. `rms_position_m` is NaN for a scenario with no row in the scored period."""

    rms_position_m: Floats
    is_lost: Flags


def select_run_rows(selector: Selector, scenarios: Ints) -> Selection:
    """Select the last row at each time within `run_s` or, if that is unset, from the problem's scoring start."""
    time_s, period_s = selector.observations.time_s, selector.scoring.run_s
    starts = (selector.first_scored_rows if period_s else selector.run_starts)[scenarios]
    selection = selector.select_between(scenarios, starts, selector.ends[scenarios])
    if not period_s:
        return selection
    elapsed_s = time_s[selection.rows] - time_s[selector.starts[selection.scenarios]]
    return selection.select_items(
        (period_s[0] - TIME_TOLERANCE_S <= elapsed_s) & (elapsed_s <= period_s[1] + TIME_TOLERANCE_S)
    )


def compute_run_metrics(selector: Selector, read_estimates: Callable[[Ints], Estimates]) -> RunMetrics:
    metrics = RunMetrics(np.empty(selector.observations.scenarios), np.empty(selector.observations.scenarios, bool))
    for _, indices in iter_chunks(selector.observations):
        selection = select_run_rows(selector, indices)
        errors = EstimateErrors(
            selector.scenarios, selection.rows, read_estimates(selector.get_estimate_rows(selection)), selector.scoring
        )
        with np.errstate(all="ignore"):
            limit_m, scenario_indices = selector.scoring.lost_above_m, selection.scenarios - indices[0]
            exceeds_limit = errors.position_m > limit_m if limit_m else errors.diverged
            metrics.rms_position_m[indices] = compute_rms_by_run(errors.position_m, scenario_indices, len(indices))
        if selector.scoring.lost_at == "end":
            exceeds_limit = exceeds_limit & (np.diff(scenario_indices, append=len(indices)) > 0)
        metrics.is_lost[indices] = np.bincount(scenario_indices[exceeds_limit], minlength=len(indices)) > 0
    return metrics


def compute_rms_by_run(values: Floats, scenario_indices: Ints, scenario_count: int) -> Floats:
    with np.errstate(invalid="ignore", over="ignore"):
        return np.sqrt(
            np.bincount(scenario_indices, values**2, scenario_count)
            / np.bincount(scenario_indices, minlength=scenario_count)
        )

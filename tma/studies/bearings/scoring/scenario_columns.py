"""One estimator's estimates, the truth and the errors at a scoring point, as columns with one value per scenario."""

from typing import Any

import numpy as np

from tma.errors import build_refusal
from tma.studies.bearings.scoring.errors import EstimateErrors
from tma.studies.bearings.scoring.names import is_point
from tma.studies.bearings.scoring.scorer import Scorer
from tma.studies.bearings.scoring.selection import Selection
from tma.tracking.estimates import Estimates3D
from tma.units import KNOT

ERROR_COLUMNS = {
    "range_error_pct": "range_pct",
    "course_error_deg": "course_deg",
    "speed_error_kt": "speed_kt",
    "position_error_m": "position_m",
}


def build_scenario_columns(scorer: Scorer, estimator: str, point: str) -> dict[str, Any]:
    """Return the columns by name, with one for each user measure that `scorer` has loaded.

    A failed estimate has infinite errors, as in the record's medians.
    """
    selector, observations = scorer.selector, scorer.selector.observations
    if point == "all":
        selection = Selection(
            np.repeat(np.arange(observations.scenarios), np.diff(observations.scored_starts)), observations.scored_rows
        )
    elif is_point(point):
        selection = selector.select_point(point)
    else:
        raise build_refusal(
            "unknown-reference", f"expected a scoring point, found '{point}'", "Try final, zig+300 or all."
        )
    estimates = scorer.readers[estimator](selector.get_estimate_rows(selection))
    errors = EstimateErrors(selector.scenarios, selection.rows, estimates, selector.scoring)
    columns = {"point": point, "scenario": selection.scenarios, "time_s": observations.time_s[selection.rows]}
    vectors_by_prefix = {
        "": (errors.range_m, errors.offset, errors.velocity),
        "true_": (errors.true_range_m, errors.true_offset, errors.true_velocity),
    }
    with np.errstate(all="ignore"):
        for prefix, (range_m, offset, velocity) in vectors_by_prefix.items():
            columns |= {f"{prefix}range_m": range_m, f"{prefix}bearing_deg": np.angle(offset, deg=True) % 360}
            columns |= {
                f"{prefix}course_deg": np.angle(velocity, deg=True) % 360,
                f"{prefix}speed_kt": abs(velocity) / KNOT,
            }
        if isinstance(estimates, Estimates3D):
            columns |= {"up_m": estimates.up_m, "true_up_m": errors.true_up_m}
        columns |= {"converged": estimates.converged, "range_sd_m": estimates.range_sd_m}
    columns |= {name: errors.get_values(metric) for name, metric in ERROR_COLUMNS.items()}
    user_columns = scorer.compute_values(estimator, selection, scorer.functions)
    return columns | {f"measure_{name}" if name in columns else name: values for name, values in user_columns.items()}

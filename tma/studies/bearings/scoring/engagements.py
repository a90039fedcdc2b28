"""An estimator's median and worst engagements, downsampled for storage in a record."""

import numpy as np

from tma.arrays import Floats
from tma.engine.canonical import Json
from tma.studies.bearings.scoring.scorer import Scorer
from tma.studies.bearings.scoring.selection import Selection

MAX_TRACK_ROWS = 40


def select_engagements(scorer: Scorer, estimator: str) -> list[Json]:
    """Return the engagements with the median and the largest final range error."""
    selector = scorer.selector
    observations, truth = selector.scenarios
    errors = scorer.get_sample(estimator, "range_pct", "final", "all").values
    order = np.argsort(errors, kind="stable")
    order = order[: max(1, np.isfinite(errors).sum())]  # A failed estimate has no track to plot.
    engagements = []
    for kind, scenario in (("typical", order[len(order) // 2]), ("worst", order[-1])):
        start_rows = (selector.starts[scenario], selector.first_scored_rows[scenario])
        last_row = selector.ends[scenario] - 1
        rows, scored_rows = (
            np.unique(np.linspace(start, last_row, MAX_TRACK_ROWS).astype(np.int64)) for start in start_rows
        )
        estimates = scorer.readers[estimator](
            selector.get_estimate_rows(Selection(np.full_like(scored_rows, scenario), scored_rows))
        )
        nan_if_failed = np.where(estimates.converged, 1, np.nan)
        tracks = {
            "ownship": _round_track(observations.own_x_m[rows], observations.own_y_m[rows]),
            "target": _round_track(truth.x_m[rows], truth.y_m[rows]),
            "estimate": _round_track(
                observations.own_x_m[scored_rows] + nan_if_failed * estimates.east_m,
                observations.own_y_m[scored_rows] + estimates.north_m,
            ),
        }
        engagements.append(
            {"kind": kind, "scenario": int(scenario), "range_pct": round(float(errors[scenario]), 2), **tracks}
        )
    return engagements


def _round_track(x_m: Floats, y_m: Floats) -> list[list[float]]:
    return [[float(f"{value:.5g}") for value in axis] for axis in (x_m, y_m)]

"""User estimators for tests. Each puts the target on the latest bearing, at the range that `body` returns."""

import textwrap

import tma

TEMPLATE = """\
import numpy as np
import tma
{top}

def range_m(observations, **settings):
{body}

def estimate(observations, *, rng, **settings):
    bearing, distance_m = np.nan_to_num(observations.last_bearing_rad()), range_m(observations, **settings)
    x_m, y_m = observations.own_x_m + distance_m * np.sin(bearing), observations.own_y_m + distance_m * np.cos(bearing)
    return tma.Estimates.from_states(observations, np.stack([x_m, y_m, 0 * x_m + 1, 0 * x_m], axis=1))
"""


def write_estimator(workspace, file, body, preamble=""):
    return workspace.write(file, TEMPLATE.format(top=textwrap.dedent(preamble), body=textwrap.indent(body, "    ")))


def write_user_plan(workspace, function="mine.py:estimate", id_="mine", **settings):
    estimators = {"classical": None, "mine": {"kind": "python", "function": function, "settings": settings}}
    return workspace.write_variant("small", id_, estimators=estimators)


def apply_plan(path, **options):
    return tma.apply(path, page=False, **{"jobs": 1} | options)


def get_range_error_pct(result, estimator="mine"):
    """Return the median range error of `estimator` at the final point."""
    row_key = (estimator, "all", "final", "range_pct", "median")
    columns = ("estimator", "slice", "point", "metric", "statistic")
    return next(row["value"] for row in result.metrics if tuple(map(row.get, columns)) == row_key)

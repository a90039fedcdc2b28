"""Precompile the kernels that nearly every plan needs, on dummy data, while a first run compiles the simulator."""

import math

import numpy as np

from tma.engine.canonical import Json
from tma.stats.bootstrap import bootstrap_statistics
from tma.stats.samples import Sample
from tma.studies.bearings.estimator_factory import build_estimator
from tma.tracking.batch.least_squares import LeastSquares
from tma.tracking.bounds import compute_cramer_rao_bounds
from tma.tracking.observations import Observations
from tma.tracking.truth import Scenarios, Truth


def precompile_kernels(self_test_settings: Json) -> None:
    """Call each kernel once. Least squares and the bound are last, because the main process compiles them first."""
    rows = np.arange(8.0)
    observations = Observations(np.array([0, len(rows)]), np.array([3]), np.ones(1), rows, rows, rows, rows, rows, rows)
    for kind, settings in self_test_settings["filters"].items():
        build_estimator(kind, settings).estimate(observations)
    bootstrap_statistics([Sample(rows, np.arange(len(rows)), statistic) for statistic in ("median", "mean")], 1)
    compute_cramer_rao_bounds(Scenarios(observations, Truth(*[rows] * 4)))
    LeastSquares(max_range_km=math.inf, max_speed_kt=math.inf).estimate(observations)

"""Precompilation of the solver's Markov chains and of the kernels that check a solution, on dummy data.

The first `tma solve` on a machine runs this in a second process, while it compiles the reader and the fit.
"""

import math

import numpy as np

from tma.recordings.diagnostics.coarse_fit import CoarseFitData, fit_track
from tma.tracking import Reconstruction
from tma.tracking.batch.least_squares import LeastSquares
from tma.tracking.observations import Observations


def precompile_kernels() -> None:
    Reconstruction.precompile_chains()
    rows = np.arange(8.0)
    observations = Observations(np.array([0, len(rows)]), np.array([3]), np.ones(1), rows, rows, rows, rows, rows, rows)
    LeastSquares(max_range_km=math.inf, max_speed_kt=math.inf).estimate(observations.with_sensors())
    fit_track(CoarseFitData(rows, 1j * rows, rows, 1 + rows, np.zeros((len(rows), 0)), 1.0), max_turns=0)

"""Hybrids that choose, row by row, between a classical estimator and a network."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from tma.arrays import wrap_angle
from tma.tracking.contents import ALL_CONTENTS
from tma.tracking.estimates import Estimates
from tma.tracking.estimator import Estimator
from tma.tracking.observations import Observations
from tma.tracking.settings import declare_setting
from tma.units import DEGREE


@dataclass(frozen=True, kw_only=True)
class SwitchHybrid(Estimator):
    """A hybrid: the classical row, unless it failed or is far from the network's.

    The difference is relative to the network's range, which stays bounded when least squares diverges.
    """

    reads = ALL_CONTENTS
    cost_us = 20
    inputs: ClassVar = {"classical": "The estimator to keep.", "network": "The one to fall back on."}

    max_range_gap: float = declare_setting(
        0.5, "The largest gap kept, as a share of the network's range.", exclusive_minimum=0
    )

    def compute_estimates(self, observations: Observations, *, classical: Estimates, network: Estimates) -> Estimates:
        exceeds_gap = np.abs(classical.range_m - network.range_m) > self.max_range_gap * network.range_m
        return classical.replace_rows(~classical.converged | (exceeds_gap & network.converged), network)


@dataclass(frozen=True, kw_only=True)
class TrackerHybrid(Estimator):
    """A hybrid: the network's range, and the tracker's velocity unless their courses disagree.

    A tracker lags a manoeuvre, so a course difference above `max_course_gap_deg` indicates a current or recent one. The
    result combines two states, so it has no covariance, and has a `velocity_sd_mps` only with the network's velocity.
    """

    reads = ALL_CONTENTS
    cost_us = 20
    inputs: ClassVar = {"tracker": "The tracker.", "network": "The network."}

    max_course_gap_deg: float = declare_setting(
        45, "Beyond this the network's velocity is used.", minimum=0, maximum=180
    )

    def compute_estimates(self, observations: Observations, *, tracker: Estimates, network: Estimates) -> Estimates:
        gap_rad = np.abs(wrap_angle(tracker.course_rad - network.course_rad))
        use_tracker = tracker.converged & (gap_rad <= self.max_course_gap_deg * DEGREE)
        columns = network._asdict()
        for name in columns.keys() & {"vx_mps", "vy_mps", "vz_mps"}:
            columns[name] = np.where(use_tracker, getattr(tracker, name), columns[name])
        for name in columns.keys() & {"covariance", "vertical_covariance"}:
            columns[name] = np.full_like(columns[name], np.nan)
        columns["velocity_sd_mps"] = np.where(use_tracker, np.nan, network.velocity_sd_mps)
        return type(network)(**columns)

"""The base class of the filters whose belief is a weighted mixture: the bank and the particle filter."""

import math
from dataclasses import dataclass

from tma.tracking.estimates import Estimates
from tma.tracking.filters.base import Filter, FilterState
from tma.tracking.filters.scans import Scan
from tma.tracking.filters.settings import NoiseSettings
from tma.tracking.observations import Observations


@dataclass(frozen=True, kw_only=True)
class MixtureFilter(NoiseSettings, Filter):
    """Its kernels read each measurement's sigma in several places, so `noise_inflation` is applied to their input."""

    def compute_estimates(self, observations: Observations) -> Estimates:
        # With sensor columns, one compiled kernel serves any sensors.
        sensors, factor = observations.sensor_columns, math.sqrt(self.noise_inflation)
        inflated = observations._replace(
            sensors=sensors._replace(
                sigma_rad=factor * sensors.sigma_rad, frequency_sigma_hz=factor * sensors.frequency_sigma_hz
            ),
            measurements=tuple(series._replace(sigma=factor * series.sigma) for series in observations.measurements),
        )
        return super().compute_estimates(inflated)

    def update_state(self, state: FilterState, scan: Scan) -> FilterState:
        if self.noise_inflation != 1:
            factor = math.sqrt(self.noise_inflation)
            scan = Scan(scan.time_s, [entry._replace(sigma=factor * entry.sigma) for entry in scan.measurements])
        return super().update_state(state, scan)

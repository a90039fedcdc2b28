"""The smoother `reconstruction`, which fits all rows, and the filter `adaptive`, which fits the rows so far."""

from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from tma.errors import build_refusal
from tma.tracking.adaptive.assumptions import Assumptions
from tma.tracking.adaptive.draws import DrawBlock, iter_filtered_draws, iter_smoothed_draws
from tma.tracking.adaptive.model_selection import fit_best_model
from tma.tracking.adaptive.sampler import precompile_chains
from tma.tracking.adaptive.sensor_model import SensorModel
from tma.tracking.adaptive.summary import (
    FILTERED_INTERVAL_INFLATION,
    INTERVAL_INFLATION,
    compute_state_quantiles,
    summarise_draws,
)
from tma.tracking.adaptive.track_fit import TrackFit
from tma.tracking.contents import ALL_CONTENTS
from tma.tracking.estimates import Estimates
from tma.tracking.estimator import Estimator
from tma.tracking.observations import Observations
from tma.tracking.quantiles import Quantiles
from tma.tracking.settings import Settings, declare_setting
from tma.units import DEGREE, KM, KNOT, Span, to_span


@dataclass(frozen=True)
class ManoeuvreRate(Settings):
    """The prior on how often the target manoeuvres."""

    per_hour: float | None = declare_setting(
        None, "How often it manoeuvres. With 0 it never does. If absent, that is learned.", minimum=0, maximum=3600
    )


def _declare_effort(default: float) -> Any:
    description = "How long each fit searches. Time grows in proportion, and the answer depends less on the seed."
    return declare_setting(default, description, minimum=0.1, maximum=1000)


@dataclass(frozen=True, kw_only=True)
class AdaptiveModel(Estimator):
    """The settings of the Bayesian model that `Adaptive` and `Reconstruction` share."""

    reads = ALL_CONTENTS
    revision = 3
    interval_inflation: ClassVar[float]

    initial_range_km: Span | None = declare_setting(
        None,
        "Declares that the range at the first bearing is log-uniform between these.",
        minimum=0.000001,
        maximum=100000,
    )
    target_speed_kt: Span | None = declare_setting(
        None,
        "Declares that the target's usual speed lies between these. `[0, 0]` is a still target.",
        minimum=0,
        maximum=10000,
    )
    manoeuvres: ManoeuvreRate = declare_setting(ManoeuvreRate(), "What is declared of the target's manoeuvres.")
    target_height_m: float | None = declare_setting(
        None, "Declares the target's height, in three dimensions. A depth is negative.", minimum=-20000, maximum=1000000
    )
    sensors: tuple[SensorModel, ...] = declare_setting(
        (), "What is declared of each sensor's errors, in order. A single entry applies to all.", max_items=200
    )
    line_array: bool | None = declare_setting(
        None,
        "Whether bearings are conical angles about the sensor's velocity. If absent, any elevations decide that.",
    )
    tone_drift_pct: float | None = declare_setting(
        None, "The deviation of the emitted frequency's drift. If absent, it is learned.", minimum=0, maximum=10
    )
    alignment_sd_deg: float = declare_setting(
        0,
        "For a single sensor, the deviation of a rotation of the whole solution about ownship.",
        minimum=0,
        maximum=45,
    )
    bias_sd_deg: float = declare_setting(
        0,
        "The deviation of an unknown bias in each sensor's bearings, beyond any that other sensors reveal.",
        minimum=0,
        maximum=45,
    )
    min_wander_deg: float = declare_setting(
        0, "The least deviation of each sensor's correlated bearing error.", minimum=0, maximum=45
    )
    ignore_sigma: bool = declare_setting(False, "Estimate each sensor's white noise, whatever σ the problem states.")
    refit_outliers: bool = declare_setting(
        False, "Fit again without the bearings whose residuals are over 10° and over nine times the median."
    )
    seed: int = declare_setting(0, "Seeds the search.", minimum=0, maximum=4294967295)
    effort: float = _declare_effort(1)

    def fit_track(self, observations: Observations) -> TrackFit:
        """Fit the model to every row of `observations`, which are one scenario. A `sigma_rad` of NaN is estimated.

        Raises:
            ValueError: If a column is malformed, or unless there is exactly one scenario, with at least one bearing.
            tma.Refusal: If the observations contain something that this estimator does not read.
        """
        observations = self._prepare_scenario(observations)
        if not np.isfinite(observations.bearing_rad).any():
            raise ValueError("expected at least one finite bearing_rad, found none")
        return fit_best_model(observations, self._assumptions).fit

    def compute_quantiles(self, observations: Observations) -> Quantiles:
        """Return the median and the possibly skewed 90% interval at every row of `observations`, of one scenario."""
        table = np.full((len(Quantiles._fields), len(observations.time_s), 3), np.nan)
        for rows, draws in self._iter_draws(self._prepare_scenario(observations), 0):
            table[:, rows] = compute_state_quantiles(draws, self.interval_inflation)
        return Quantiles(*table)

    def compute_estimates(self, observations: Observations) -> Estimates:
        unknown_states = np.full((len(observations.time_s), 2 * observations.dimensions), np.nan)
        estimates, declared = (
            Estimates.from_states(observations, unknown_states),
            self._apply_declarations(observations),
        )
        for scenario, first_output_row in enumerate(observations.scored_starts[:-1]):
            selected = declared.select_rows(slice(*observations.starts[scenario : scenario + 2]))
            first_row = observations.zig_index[scenario] + 1
            shift = first_output_row - first_row
            for rows, draws in self._iter_draws(selected, first_row):
                own_z_m = selected.heights.own_z_m[rows] if selected.heights else None
                for column, values in zip(
                    estimates, summarise_draws(draws, own_z_m, self.interval_inflation), strict=True
                ):
                    column[shift + rows.start : shift + rows.stop] = values
        return estimates

    @staticmethod
    def precompile_chains() -> None:
        precompile_chains()

    @abstractmethod
    def _iter_draws(self, observations: Observations, first_row: int) -> Iterator[DrawBlock]:
        """Yield the posterior draws at each row of one scenario from `first_row` on."""

    def _prepare_scenario(self, observations: Observations) -> Observations:
        observations = self.validate_observations(observations)
        if observations.scenarios != 1:
            raise ValueError(f"expected observations of one scenario, found {observations.scenarios}. Use `take`")
        return self._apply_declarations(observations)

    def _apply_declarations(self, observations: Observations) -> Observations:
        """Return `observations` with `sensors`, without their declared biases, and with their declared noise as σ."""
        if observations.sensors is None and len(self.sensors) > 1:
            message = f"expected one entry in `sensors`, since these observations have one, found {len(self.sensors)}"
            raise build_refusal("unknown-sensor", message)
        sensors, bearing_rad = observations.sensor_columns, observations.bearing_rad
        sigma_rad = np.full(len(bearing_rad), np.nan) if self.ignore_sigma else sensors.sigma_rad
        if self.sensors:
            declared = list(map(self._assumptions.get_sensor, range(sensors.number.max() + 1)))
            bias_rad, declared_rad = (
                DEGREE * np.array([(s.bias_deg, s.sigma_deg) for s in declared], float)[sensors.number].T
            )
            bearing_rad, sigma_rad = bearing_rad - bias_rad, np.where(np.isnan(declared_rad), sigma_rad, declared_rad)
        return observations._replace(bearing_rad=bearing_rad, sensors=sensors._replace(sigma_rad=sigma_rad))

    @property
    def _assumptions(self) -> Assumptions:
        return Assumptions(
            initial_range_m=to_span(sorted(self.initial_range_km), KM) if self.initial_range_km else None,
            speed_mps=to_span(sorted(self.target_speed_kt), KNOT) if self.target_speed_kt else None,
            manoeuvres_per_hour=self.manoeuvres.per_hour,
            height_m=self.target_height_m,
            sensors=self.sensors,
            is_line_array=self.line_array,
            tone_drift_fraction=None if self.tone_drift_pct is None else self.tone_drift_pct / 100,
            alignment_sd_rad=self.alignment_sd_deg * DEGREE,
            bias_sd_rad=self.bias_sd_deg * DEGREE,
            min_correlated_error_rad=self.min_wander_deg * DEGREE,
            refit_outliers=self.refit_outliers,
            effort=self.effort,
            seed=self.seed,
        )


@dataclass(frozen=True, kw_only=True)
class Adaptive(AdaptiveModel):
    """The causal counterpart of `reconstruction`: each row's estimate uses only the rows so far."""

    cost_us = 200_000
    interval_inflation = FILTERED_INTERVAL_INFLATION

    refits_per_doubling: int = declare_setting(
        4,
        "How often, at least, the whole past is refitted while the number of rows doubles. A filter runs in between.",
        minimum=1,
        maximum=1024,
    )

    def _iter_draws(self, observations: Observations, first_row: int) -> Iterator[DrawBlock]:
        return iter_filtered_draws(observations, self._assumptions, first_row, self.refits_per_doubling)


@dataclass(frozen=True, kw_only=True)
class Reconstruction(AdaptiveModel):
    """The default solver: it fits whole tracks to all the rows, and learns the sensors' errors and the motion.

    Example:
        >>> fit = tracking.Reconstruction().fit_track(observations.take(0))
        >>> low_m, _, high_m = fit.compute_quantiles().range_m[-1]
        >>> bool(low_m < scenarios.take(0).range_m[-1] < high_m)
        True
    """

    causal = False
    cost_us = 120_000
    interval_inflation = INTERVAL_INFLATION

    effort: float = _declare_effort(3)

    def _iter_draws(self, observations: Observations, first_row: int) -> Iterator[DrawBlock]:
        return iter_smoothed_draws(observations, self._assumptions, first_row)

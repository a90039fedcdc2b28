"""The base class of the recursive filters."""

import math
import threading
from abc import abstractmethod
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, ClassVar, NamedTuple

import numpy as np

from tma.arrays import Floats
from tma.errors import build_refusal
from tma.tracking.contents import HEIGHT, MAX_TONES
from tma.tracking.estimates import Estimates
from tma.tracking.estimator import Estimator
from tma.tracking.filters.driver import FilterKernels, FilterTrace, InitSchedule
from tma.tracking.filters.prediction import is_inlined
from tma.tracking.filters.scans import NO_ENTRIES, NO_REPORT, Scan, pack_reports
from tma.tracking.filters.settings import MotionSetting, PriorSetting
from tma.tracking.observations import Observations, Prior, reshape_prior
from tma.tracking.reports import NO_TONE, TONE, build_kernel_input, count_tones, needs_table
from tma.tracking.rows import Limits, StateHistory

# These limits are so wide that a diverging filter is not restarted, and its errors count in its score.
LOOSE_LIMITS = Limits(2e7, 1e6)
NO_PRIOR = Prior(np.empty((0, 4)), np.empty((0, 4, 4)), np.empty(0, np.int64))


class ProblemShape(NamedTuple):
    """What the sizes and the types of a filter's arrays depend on, and the problem's declared process noise."""

    dimensions: int
    tone_count: int
    has_prior: bool
    has_table: bool
    process_noise_m2_s3: float = 0.0


class FilterState(NamedTuple):
    """A filter's belief at one time. No method changes it, so it can be kept, pickled and resumed.

    Attributes:
        time_s: NaN before the first scan.
        log_likelihood: That of the latest scan, given the earlier ones. It is 0 after a prediction.
        belief: The filter's own arrays. Read them through `mean` and `covariance`.
        shape: The problem's dimensions and number of tones.
        pending_prior: The prior, until the first measurement arrives.
    """

    time_s: float
    log_likelihood: float
    belief: Any
    shape: ProblemShape
    pending_prior: Prior | None

    @property
    def mean(self) -> Floats:
        """(x, y, vx, vy), then (z, vz) in three dimensions, then any further entries of the filter."""
        return self.belief.mean

    @property
    def covariance(self) -> Floats:
        """The covariance of `mean`."""
        return self.belief.covariance


@dataclass(frozen=True, kw_only=True)
class Filter(PriorSetting, Estimator):
    """An estimator that can also be stepped, one `Scan` at a time, with the same results as `estimate`.

    Scans declare no process noise, so set `process_noise_m2_s3` to that of the problem, if it has one. Stepping needs
    a prior, and never restarts the filter, whereas `estimate` restarts it after an implausible state.

    A subclass provides its `kernels`, whose contract is in `driver.py`, and builds their arguments.

    Example:
        >>> tracker, scenario = tracking.ExtendedKalmanFilter(), scenarios.take(0)
        >>> prior = tma.Prior(np.array(scenario.truth)[:, 0], np.diag([500, 500, 2, 2]) ** 2, includes_bearing=0)
        >>> state = tracker.initialise_state(prior)
        >>> for scan in tracking.iter_scans(scenario.observations):
        ...     state = tracker.update_state(tracker.predict_state(state, scan.time_s), scan)
        >>> batch = tracker.estimate(scenario.observations._replace(prior=prior))
        >>> np.allclose(state.mean[2:], [batch.vx_mps[-1], batch.vy_mps[-1]])
        True
    """

    takes_prior = True
    kernels: ClassVar[FilterKernels]
    starts_from_batch_fit: ClassVar[bool] = False

    @abstractmethod
    def allocate_belief(self, shape: ProblemShape) -> Any:
        """Return a named tuple of zeroed arrays for `shape`, which begins with `mean` and `covariance`."""

    @abstractmethod
    def build_config(self, shape: ProblemShape) -> Any:
        """Return the named tuple of constants and scratch arrays that the kernels take for `shape`."""

    @property
    def limits(self) -> Limits:
        return LOOSE_LIMITS

    def compute_estimates(self, observations: Observations) -> Estimates:
        shape = self.find_shape(observations)
        return self.run_scenarios(observations, shape, self.build_config(shape))[0]

    def find_shape(self, observations: Observations) -> ProblemShape:
        motion = self.motion if isinstance(self, MotionSetting) else None
        has_table = needs_table(observations) or not (motion is None or is_inlined(motion))
        has_prior = observations.prior is not None and not self.ignore_prior
        return ProblemShape(
            observations.dimensions, count_tones(observations), has_prior, has_table, observations.process_noise_m2_s3
        )

    def run_scenarios(
        self, observations: Observations, shape: ProblemShape, config: Any, needs_trace: bool = False
    ) -> tuple[Estimates, FilterTrace]:
        belief = self.allocate_belief(shape)
        if not shape.has_prior:
            observations = observations._replace(prior=None)
        if self.starts_from_batch_fit and not shape.has_prior:
            # The later the fit, the better it is, so the filter starts on the row before the first scored one.
            rows = observations.starts[:-1] + np.maximum(observations.zig_index, 0)
        else:
            rows = observations.find_initial_rows()
        row_count = len(observations.time_s) if needs_trace or shape.dimensions == 3 else 0
        trace = FilterTrace(StateHistory.allocate_rows(row_count, len(belief.mean)), np.zeros(row_count, bool))
        out = Estimates.allocate_rows(observations.scored_starts[-1])
        schedule = InitSchedule(rows, observations.prior or NO_PRIOR)
        kernel_input, table = build_kernel_input(observations, shape.has_table)
        self.kernels.run_scenarios(kernel_input, table, belief, config, schedule, self.limits, trace, out)
        return (trace.history.to_estimates(observations) if shape.dimensions == 3 else out), trace

    def initialise_state(self, prior: Prior, time_s: float | None = None, tone_count: int = 0) -> FilterState:
        """Return the state from which stepping starts.

        Args:
            prior: Of one scenario. It has 4 entries in a plane and 6 in three dimensions.
            time_s: The time at which the prior holds. By default, that of the first measurement.
            tone_count: How many emitted frequencies the scans' `Doppler` measurements come from.
        """
        size = 6 if np.size(prior.mean) == 6 else 4
        prior = reshape_prior(prior, size)
        if len(prior.mean) != 1 or len(prior.covariance) != 1 or not np.isfinite(prior.mean + prior.covariance).all():
            raise ValueError(f"expected one finite prior, found mean={prior.mean} and covariance={prior.covariance}")
        if not 0 <= tone_count <= MAX_TONES:
            raise ValueError(f"expected 0 <= tone_count <= {MAX_TONES}, found {tone_count}")
        if size == 6 and HEIGHT not in self.reads:
            raise build_refusal("unread-measurements", f"{type(self).__name__} cannot use a prior in three dimensions")
        shape = ProblemShape(size // 2, tone_count, True, True)
        belief = self.allocate_belief(shape)
        belief.mean[:size], belief.covariance[:size, :size] = prior.mean[0], prior.covariance[0]
        state = FilterState(math.nan, 0.0, belief, shape, prior)
        config, belief = self._prepare_step(state)
        if time_s is None:
            return state
        self.kernels.run_step(belief, config, True, False, 0.0, NO_REPORT, NO_ENTRIES)
        return FilterState(float(time_s), 0.0, belief, shape, None)

    def predict_state(self, state: FilterState, time_s: float) -> FilterState:
        """Return `state` predicted to `time_s`, which must not be earlier than its own."""
        if time_s < state.time_s or not math.isfinite(time_s):
            raise ValueError(f"expected a finite time_s of at least the state's {state.time_s}, found {time_s}")
        config, belief = self._prepare_step(state)
        if state.pending_prior is None:
            self.kernels.run_step(belief, config, False, False, float(time_s - state.time_s), NO_REPORT, NO_ENTRIES)
        return FilterState(float(time_s), 0.0, belief, state.shape, state.pending_prior)

    def update_state(self, state: FilterState, scan: Scan) -> FilterState:
        """Return `state` updated with `scan`, to whose time it must have been predicted."""
        if scan.time_s != state.time_s and not math.isnan(state.time_s):
            raise ValueError(
                f"the scan has time_s={scan.time_s} and the state {state.time_s}; call predict_state first"
            )
        (config, belief), prior, log_likelihood = self._prepare_step(state), state.pending_prior, 0.0
        for report, entries in pack_reports(scan, state.shape.dimensions, state.shape.tone_count):
            includes_bearing = prior is not None and bool(prior.includes_bearing[0])
            if prior and math.isnan(report.bearing_rad) and (includes_bearing or NO_TONE not in entries[:, TONE]):
                continue  # As in `Observations.find_initial_rows`.
            log_likelihood += self.kernels.run_step(
                belief, config, prior is not None, includes_bearing, 0.0, report, entries
            )
            prior = None
        return FilterState(float(scan.time_s), log_likelihood, belief, state.shape, prior)

    def compute_log_likelihood(self, state: FilterState, scan: Scan) -> float:
        """Return the log density of `scan` given `state`, which is predicted to the scan's time first."""
        return self.update_state(self.predict_state(state, scan.time_s), scan).log_likelihood

    def _prepare_step(self, state: FilterState) -> tuple[Any, Any]:
        """Return the kernels' config, and a copy of the belief. Kernels check no bounds, so its shapes are checked."""
        config, belief_type, array_shapes = _get_step_context(self, state.shape, threading.get_ident())
        if type(state.belief) is not belief_type or [array.shape for array in state.belief] != array_shapes:
            raise ValueError(
                f"expected a state from this {type(self).__name__}, found one from a filter of another size"
            )
        return config, belief_type._make([array.copy() for array in state.belief])


@lru_cache(64)
def _get_step_context(tracker: Filter, shape: ProblemShape, thread_id: int) -> tuple[Any, Any, list[tuple[int, ...]]]:
    """Each thread gets its own config, because that holds scratch arrays."""
    belief = tracker.allocate_belief(shape)
    return tracker.build_config(shape), type(belief), [array.shape for array in belief]

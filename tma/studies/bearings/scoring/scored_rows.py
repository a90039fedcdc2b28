"""The argument of a user-defined measure."""

from functools import cached_property

import numpy as np

from tma.arrays import Floats, Ints
from tma.errors import suggest_choice
from tma.studies.bearings.scoring.errors import EstimateErrors
from tma.studies.bearings.scoring.names import AXIS_METRICS, STANDARD_METRICS
from tma.studies.bearings.scoring.selection import Selection, Selector
from tma.tracking.estimates import Estimates
from tma.tracking.observations import Observations, Prior
from tma.tracking.truth import Truth


class ScoredRows:
    """Rows of several scenarios, with one estimator's estimates and the truth. Each array has one item per row.

    Attributes:
        scenario: The index of each row's scenario in its split.

    Example:
        >>> def compute_east_error_m(rows):
        ...     return abs(rows.error[:, 0])
        >>> estimates, measures = tma.estimate(observations, "ekf"), {"east_m": compute_east_error_m}
        >>> tma.score(scenarios, estimates, measures=measures, headline={"east_m.median": "final"}).metric[0]
        'east_m'
    """

    def __init__(self, selector: Selector, selection: Selection, errors: EstimateErrors, items: Ints) -> None:
        """Expose copies of `items` of `selection`. Its `errors` are shared with the built-in measures."""
        self._selector, self._errors, self._items = selector, errors, items
        self.scenario, self._rows = selection.scenarios[items], selection.rows[items]

    def __len__(self) -> int:
        return len(self._rows)

    @cached_property
    def starts(self) -> Ints:
        """The first of each scenario's consecutive rows, as `np.add.reduceat` takes them."""
        return np.flatnonzero(np.diff(self.scenario, prepend=-1))

    @cached_property
    def estimates(self) -> Estimates:
        """The estimates, whose positions are relative to ownship."""
        return self._errors.estimates.select_rows(self._items)

    @cached_property
    def time_s(self) -> Floats:
        """The time of each row."""
        return self._selector.observations.time_s[self._rows]

    @cached_property
    def observations(self) -> Observations:
        """These rows of the observations, in which each of `starts` begins a scenario."""
        source, scenarios = self._selector.observations, self.scenario[self.starts]
        return source.select_rows(self._rows)._replace(
            starts=np.append(self.starts, len(self)),
            zig_index=np.full(len(scenarios), -1),
            sigma_rad=source.sigma_rad[scenarios],
            prior=source.prior and Prior._make(column[scenarios] for column in source.prior),
        )

    @cached_property
    def truth(self) -> Truth:
        """The target's true state at each row."""
        truth = self._selector.scenarios.truth
        return type(truth)._make(column[self._rows] for column in truth)

    @cached_property
    def error(self) -> Floats:
        """The estimated minus the true (x, y, vx, vy), then (z, vz) in three dimensions. It is NaN after a failure."""
        with np.errstate(invalid="ignore"):
            error = self._errors.state_errors.take(self._items, axis=0)
        error[~self._errors.estimates.converged[self._items]] = np.nan
        return error

    @cached_property
    def covariance(self) -> Floats:
        """[rows, 4, 4] or [rows, 6, 6], which is NaN if the estimator reports none."""
        return self.estimates.covariance_matrices

    def get_values(self, metric: str) -> Floats:
        """Return the value at each row of the built-in `metric`, such as "position_m" or "nees"."""
        metrics = (*STANDARD_METRICS, *AXIS_METRICS[: 2 * self._selector.observations.dimensions])
        if metric not in metrics:
            raise ValueError(f"expected a built-in metric, found '{metric}'. {suggest_choice(metric, metrics)}")
        return self._errors.get_values(metric)[self._items]

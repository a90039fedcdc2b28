"""The driver's schedule of initialisations, seen by running it in Python on a filter that counts its calls."""

import numpy as np
import pytest

import tma
from tma.tracking.estimates import Estimates
from tma.tracking.filters import driver
from tma.tracking.filters.base import NO_PRIOR
from tma.tracking.filters.kalman import Gaussian
from tma.tracking.rows import Limits, StateHistory


def list_initialised_rows(monkeypatch, row_count, initial_speed_mps):
    """Run a filter that diverges at every update, and starts at this speed. The limit is 10 m/s."""
    rows, zeros = [], np.zeros(row_count)
    observations = tma.Observations([0, row_count], [-1], [0.01], np.arange(row_count), *[zeros] * 5).validate_columns()

    def initialise(belief, config, observations, table, scenario, row):
        rows.append(row)
        belief.mean[:] = 1, 1, initial_speed_mps, 0
        return True

    monkeypatch.setattr(driver, "borrow_views", lambda values: values)
    monkeypatch.setattr(driver, "get_report", lambda *_: None)
    monkeypatch.setattr(driver, "get_relative_state", lambda mean, *_: mean)
    monkeypatch.setattr(driver, "is_plausible", lambda mean, limits: mean[2] < limits.speed_mps)
    monkeypatch.setattr(driver, "get_first_scored_row", lambda *_: row_count)
    monkeypatch.setattr(driver, "get_entries", lambda *_: None)
    run = driver._build_driver(None, initialise, lambda *_: None, lambda belief, *_: belief.mean.fill(np.inf))
    trace = driver.FilterTrace(StateHistory.allocate_rows(0, 4), zeros[:0])
    schedule = driver.InitSchedule(np.zeros(1, int), NO_PRIOR)
    run(observations, None, Gaussian.from_size(4), None, schedule, Limits(1e3, 10), trace, Estimates.allocate_rows(0))
    return rows


@pytest.mark.parametrize(("initial_speed_mps", "interval"), [(1, 1), (99, driver.RETRY_ROWS)])
def test_a_filter_that_keeps_failing_takes_linear_time(monkeypatch, initial_speed_mps, interval):
    rows = np.array(list_initialised_rows(monkeypatch, 100_000, initial_speed_mps))
    assert rows[rows < 500].tolist() == list(range(0, 500, interval))
    assert rows[-1] > 75_000
    assert rows.sum() < 12 * 100_000  # A batch fit reads all the rows so far, so this is the total work.

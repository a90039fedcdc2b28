"""Stepping a filter one scan at a time."""

import pickle

import numpy as np
import pytest
from scipy.stats import multivariate_normal

import tma
from tests.helpers.scenes import select_sigmas, simulate_scene, to_states
from tests.helpers.sensor_problems import MIXED
from tma import tracking
from tma.tracking import Bearing, Doppler, Elevation, Kinematics, Measurement, Range, Scan, iter_scans

GAUSSIAN_FILTERS = [
    tracking.ExtendedKalmanFilter(),
    tracking.UnscentedKalmanFilter(),
    tracking.CubatureKalmanFilter(),
    tracking.LogPolarKalmanFilter(),
    tracking.ModifiedPolarKalmanFilter(),
    tracking.ShiftedRayleighFilter(),
]
FILTERS = [
    *GAUSSIAN_FILTERS,
    tracking.ParticleFilter(particles=200, noise_inflation=2),
    tracking.ImmFilter(),
    pytest.param(tracking.RangeParameterisedFilter(), marks=pytest.mark.slow),
]
PRIOR = {"kind": "about_truth", "range_sd_km": 1, "speed_sd_kt": 2, "course_sd_deg": 30}


def get_name(tracker):
    return type(tracker).__name__


def step_filter(tracker, observations, tone_count=0):
    states = [tracker.initialise_state(observations.prior, tone_count=tone_count)]
    for scan in iter_scans(observations):
        states.append(tracker.update_state(tracker.predict_state(states[-1], scan.time_s), scan))
    return states[1:]


def assert_stepping_equals_batch(tracker, observations, tone_count=0):
    batch, size = tracker.estimate(observations), 2 * observations.dimensions
    last_rows = np.flatnonzero(np.diff(observations.time_s, append=np.inf))
    is_valid, states = batch.converged[last_rows], step_filter(tracker, observations, tone_count)
    assert is_valid[1:].all()
    means, covariances = (
        np.array([s.mean[:size] for s in states]),
        np.array([s.covariance[:size, :size] for s in states]),
    )
    np.testing.assert_allclose(means[is_valid], to_states(batch, observations)[last_rows][is_valid], 1e-9, 1e-7)
    np.testing.assert_allclose(covariances[is_valid], batch.covariance_matrices[last_rows][is_valid], 1e-7, 1e-7)


@pytest.mark.parametrize("tracker", FILTERS, ids=get_name)
def test_stepping_gives_the_batch_run_with_several_sensors_tones_and_dropouts(tracker):
    observations = tma.simulate(MIXED | {"prior": PRIOR}, 1, seed=3).observations.whole_track()
    assert_stepping_equals_batch(tracker, observations, tone_count=2)


@pytest.mark.parametrize("tracker", FILTERS[:-2], ids=get_name)
def test_stepping_gives_the_batch_run_in_three_dimensions(tracker):
    observations = simulate_scene(select_sigmas(Bearing(), Elevation(), Range(), Doppler()), 3).observations
    assert_stepping_equals_batch(tracker, observations, tone_count=1)


@pytest.mark.parametrize("tracker", FILTERS, ids=get_name)
def test_a_state_is_a_value_that_can_be_stored_and_resumed(tracker):
    observations = simulate_scene(select_sigmas(Bearing(), Range()), row_count=8).observations
    states = step_filter(tracker, observations)
    resumed = pickle.loads(pickle.dumps(states[3]))
    for scan in list(iter_scans(observations))[4:]:
        resumed = tracker.update_state(tracker.predict_state(resumed, scan.time_s), scan)
    np.testing.assert_array_equal(resumed.mean, states[-1].mean)
    assert not np.array_equal(states[3].mean, states[-1].mean)


@pytest.mark.parametrize(
    "tracker",
    [
        *GAUSSIAN_FILTERS[1:],
        tracking.ExtendedKalmanFilter(noise_inflation=1),
        tracking.ImmFilter(noise_inflation=1),
        tracking.ParticleFilter(particles=100_000),
        pytest.param(tracking.RangeParameterisedFilter(starting_ranges=16), marks=pytest.mark.slow),
    ],
    ids=get_name,
)
def test_the_log_likelihood_is_that_of_the_innovation_when_the_problem_is_nearly_linear(tracker):
    """The target is due north at 10 km, so a bearing measures x / 10 km, and a range measures y."""
    prior = tma.Prior([0, 10_000, 0, 0], np.diag([100.0, 50, 1, 1]) ** 2, 0)
    scan = Scan(0.0, [Measurement(Bearing(), 0.012, 0.01), Measurement(Range(), 10_040, 30)])
    expected = multivariate_normal([0, 0], np.diag([2 * 0.01**2, 50**2 + 30**2])).logpdf([0.012, 40])
    assert tracker.compute_log_likelihood(tracker.initialise_state(prior), scan) == pytest.approx(expected, abs=0.03)


def test_a_prior_with_a_time_is_predicted_to_the_first_scan():
    tracker = tracking.CubatureKalmanFilter(motion=tracking.ConstantVelocity(process_noise_m2_s3=3))
    state = tracker.predict_state(tracker.initialise_state(tma.Prior([100, 0, 2, 0], np.eye(4), 0), time_s=5), 15)
    assert (state.mean.tolist(), state.covariance[0, 0]) == ([120, 0, 2, 0], pytest.approx(1 + 100 + 1000))


@pytest.mark.parametrize(
    ("scan", "error", "message"),
    [
        (Scan(9.0, []), ValueError, "time_s=9.0 and the state 0.0; call predict_state"),
        (Scan(0.0, [Measurement(Range(), 5, -1)]), ValueError, "Range at time_s=0.0 has value=5, sigma=-1"),
        (Scan(0.0, [Measurement(Range(), 5, 1, Kinematics(np.nan))]), ValueError, r"sensor=Kinematics\(x_m=nan"),
        (Scan(0.0, [Measurement(Doppler(), 400, 1)]), ValueError, "tone=0 .* tone_count=0"),
        (Scan(0.0, [Measurement(Elevation(), 0.1, 1)]), tma.Refusal, "Elevation needs three dimensions"),
        (Scan(0.0, [Measurement(Range, 5, 1)]), tma.Refusal, "expected an instance of a MeasurementModel.*Range"),
    ],
)
def test_a_bad_scan_gets_an_error_that_names_it(scan, error, message):
    tracker = tracking.CubatureKalmanFilter()
    with pytest.raises(error, match=message):
        tracker.update_state(tracker.initialise_state(tma.Prior([1, 2, 3, 4], np.eye(4), 0), time_s=0), scan)


def test_a_state_from_another_filter_or_a_later_time_is_rejected():
    tracker = tracking.ParticleFilter(particles=100)
    state = tracker.initialise_state(tma.Prior([1, 2, 3, 4], np.eye(4), 0), time_s=10)
    with pytest.raises(ValueError, match="expected a state from this ParticleFilter"):
        tracking.ParticleFilter(particles=200, noise_inflation=2).predict_state(state, 20)
    with pytest.raises(ValueError, match=r"at least the state's 10\.0, found 5"):
        tracker.predict_state(state, 5)

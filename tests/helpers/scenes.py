"""Small problems with any measurement models, generated in NumPy without the simulator."""

import numpy as np

import tma
from tma.tracking import Bearing, Doppler, Elevation, Kinematics, Range, Scenarios, Truth, Truth3D

INITIAL_STATE = np.array([3000.0, 4000.0, -6.0, 2.0, 900.0, -1.5])
PRIOR_SDS = np.array([300.0, 300.0, 2.0, 2.0, 100.0, 1.0])
SIGMAS = {Bearing(): 0.01, Range(): 40.0, Elevation(): 0.005, Doppler(): 0.05}
EMITTED_HZ = 400.0


def simulate_scene(sigmas, dimensions=2, count=1, row_count=40, seed=0, has_prior=True):
    """Return `count` runs of one steady target, seen every 5 s from a sensor that circles and climbs."""
    rng, size, time_s = np.random.default_rng(seed), 2 * dimensions, 5.0 * np.arange(row_count)
    sin, cos, climb_mps = np.sin(time_s / 50), np.cos(time_s / 50), 2.0 * (dimensions == 3)
    sensors = np.stack([800 * sin, 800 * cos, 16 * cos, -16 * sin, climb_mps * time_s, climb_mps + 0 * time_s], 1)
    initial = INITIAL_STATE * (np.arange(6) < size)
    targets = initial + time_s[:, None] * initial[[2, 3, 0, 0, 5, 0]] * [1, 1, 0, 0, 1, 0]

    def measure(model):
        exact = [
            model.predict_measurement(Kinematics(*a), Kinematics(*b)) for a, b in zip(targets, sensors, strict=True)
        ]
        scale = EMITTED_HZ if model == Doppler() else 1
        return np.tile(scale * np.array(exact), count) + rng.normal(0, sigmas[model], count * row_count)

    values, own = {model: measure(model) for model in sigmas}, np.tile(sensors.T, count)
    bearing_rad = values.pop(Bearing(), np.full(count * row_count, np.nan))
    by_scenario = np.arange(count + 1) * row_count, np.full(count, -1), np.full(count, sigmas.get(Bearing(), 1.0))
    observations = tma.Observations(*by_scenario, np.tile(time_s, count), *own[:4], bearing_rad)
    if dimensions == 3:
        observations = observations.with_heights(own_z_m=own[4], own_vz_mps=own[5])
    if Doppler() in values:
        observations = observations.with_sensors(
            frequency_hz=values.pop(Doppler()), frequency_sigma_hz=sigmas[Doppler()]
        )
    for model, value in values.items():
        observations = observations.with_measurements(model, value, sigmas[model])
    if has_prior:
        means = initial[:size] + rng.normal(0, PRIOR_SDS[:size], (count, size))
        covariances = np.tile(np.diag(PRIOR_SDS[:size] ** 2), (count, 1, 1))
        observations = observations._replace(prior=tma.Prior(means, covariances, np.zeros(count, int)))
    truth = (Truth3D if dimensions == 3 else Truth)._make(np.tile(targets.T[:size], count))
    return Scenarios(observations.validate_columns(), truth)


def select_sigmas(*models):
    return {model: SIGMAS[model] for model in models}


def to_states(estimates, observations):
    """Return the estimates as absolute states, [rows, 4 or 6]."""
    rows = observations.scored_rows
    columns = [estimates.east_m + observations.own_x_m[rows], estimates.north_m + observations.own_y_m[rows]]
    columns += [estimates.vx_mps, estimates.vy_mps]
    if observations.heights:
        columns += [estimates.up_m + observations.heights.own_z_m[rows], estimates.vz_mps]
    return np.stack(columns, axis=1)


def compute_final_nees(estimates, scenarios):
    """Return each run's normalised estimation error squared at its last row, divided by the size of the state."""
    observations, truth = scenarios
    last_rows = observations.scored_starts[1:] - 1
    errors = (to_states(estimates, observations) - np.stack(truth, axis=1)[observations.scored_rows])[last_rows]
    whitened = np.linalg.solve(estimates.covariance_matrices[last_rows], errors[..., None])[..., 0]
    return (errors * whitened).mean(axis=1)

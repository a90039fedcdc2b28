"""Construction of the prior that a problem supplies to every filter."""

import math

import numpy as np

from tma.arrays import Floats, Ints
from tma.errors import build_refusal
from tma.jit.decorator import kernel
from tma.simulation import portable
from tma.simulation.streams import Stream, draw_normals, open_stream
from tma.studies.bearings.scenarios import stream_ids
from tma.studies.bearings.scenarios.prior_settings import (
    AboutTruthPrior,
    BuiltInPrior,
    CartesianAboutTruthPrior,
    CartesianPrior,
    OnBearingPrior,
    PolarPrior,
    PriorSettings,
)
from tma.tracking.models.motion import VX, X, Z
from tma.tracking.observations import Observations, Prior
from tma.tracking.polar import compute_normal_moments, write_cartesian_moments, write_rotated_moments
from tma.tracking.truth import Scenarios
from tma.units import DEGREE, KM, KNOT

MIN_BEARING_SD_RAD = 1e-4
MAX_DRAWS = 10_000


def attach_prior(scenarios: Scenarios, settings: BuiltInPrior, key: np.uint64, indices: Ints) -> Scenarios:
    observations, truth = scenarios
    if isinstance(settings, CartesianPrior):
        prior = _build_cartesian_prior(observations, settings)
    elif isinstance(settings, CartesianAboutTruthPrior):
        prior = _draw_cartesian_prior(scenarios, settings, key, indices)
    else:
        prior = _build_polar_prior(scenarios, settings, key, indices)
    if observations.heights:
        prior = _extend_to_height(prior, scenarios, settings, key, indices)
    return Scenarios(observations._replace(prior=prior), truth)


def _build_polar_prior(
    scenarios: Scenarios, settings: AboutTruthPrior | OnBearingPrior, key: np.uint64, indices: Ints
) -> Prior:
    observations = scenarios.observations
    rows, sensors = observations.find_first_bearing_rows(), observations.sensor_columns
    bearing_rad, polar_means = observations.bearing_rad[rows], np.empty((observations.scenarios, 3))
    if isinstance(settings, AboutTruthPrior):
        polar_means = _draw_about_truth(get_true_states(scenarios), settings, key, indices)
        if settings.course == "towards_sensor":
            polar_means[:, 2] = bearing_rad + np.pi
    else:
        polar_means[:, :2] = settings.range_km * KM, settings.speed_kt * KNOT
        polar_means[:, 2] = bearing_rad + np.pi if settings.course_deg is None else settings.course_deg * DEGREE
    prior = Prior(np.zeros((len(rows), 4)), np.zeros((len(rows), 4, 4)), np.ones(len(rows), np.int64))
    sigma_rad = np.maximum(sensors.sigma_rad[rows], MIN_BEARING_SD_RAD)
    range_m, speed_mps, course_rad = np.nan_to_num(polar_means).T.copy()
    (range_sd_m, speed_sd_mps, course_sd_rad), is_exact = settings.polar_sds, settings.moments == "exact"
    _write_polar_moments(prior, X, range_m, range_sd_m, np.nan_to_num(bearing_rad), sigma_rad, is_exact)
    _write_polar_moments(prior, VX, speed_mps, speed_sd_mps, course_rad, np.full(len(rows), course_sd_rad), is_exact)
    prior.mean[:, :2] += np.stack([sensors.x_m[rows], sensors.y_m[rows]], axis=1)
    return prior


def _extend_to_height(
    prior: Prior, scenarios: Scenarios, settings: BuiltInPrior, key: np.uint64, indices: Ints
) -> Prior:
    """Return `prior` with (z, vz) appended. They are independent of each other and of the horizontal state."""
    sds = np.array([settings.height_sd_m, settings.vertical_speed_sd_mps])
    if isinstance(settings, AboutTruthPrior | CartesianAboutTruthPrior):
        true_states = np.stack(scenarios.truth[Z:], axis=1)[
            scenarios.observations._replace(prior=prior).find_initial_rows()
        ]
        draws = [draw_normals(open_stream(key, index, stream_ids.VERTICAL_PRIOR), 2) for index in indices.tolist()]
        mean = true_states + sds * np.array(draws)
    else:
        mean = np.tile([settings.height_m, settings.vertical_speed_mps], (len(indices), 1))
    covariance = np.zeros((len(indices), 6, 6))
    covariance[:, :Z, :Z], covariance[:, Z:, Z:] = prior.covariance, np.diag(sds * sds)
    return prior._replace(mean=np.hstack([prior.mean, mean]), covariance=covariance)


def linearise_prior_at_truth(scenarios: Scenarios, settings: PriorSettings) -> Scenarios:
    """Return `scenarios` with the prior covariance for the Cramér-Rao bound.

    A prior in range, bearing, speed and course is converted to Cartesian coordinates by its Jacobian at the true state.
    """
    observations, truth = scenarios
    if not observations.prior or not isinstance(settings, PolarPrior):
        return scenarios
    states, (range_sd_m, speed_sd_mps, course_sd_rad) = get_true_states(scenarios), settings.polar_sds
    sigma_rad = observations.sensor_columns.sigma_rad[observations.find_first_bearing_rows()]
    covariance = observations.prior.covariance.copy()
    for offset, along_sd, angle_sd_rad in ((X, range_sd_m, sigma_rad), (VX, speed_sd_mps, course_sd_rad)):
        east, north = states[:, offset], states[:, offset + 1]
        angle_rad = np.arctan2(east, north)
        factor = np.array(
            [[along_sd * np.sin(angle_rad), angle_sd_rad * north], [along_sd * np.cos(angle_rad), -angle_sd_rad * east]]
        )
        covariance[:, offset : offset + 2, offset : offset + 2] = np.einsum("iks,jks->sij", factor, factor)
    return Scenarios(observations._replace(prior=observations.prior._replace(covariance=covariance)), truth)


def get_true_states(scenarios: Scenarios) -> Floats:
    """Return the target's position relative to the sensor, and its velocity, at the first bearing: [scenarios, 4]."""
    observations, truth = scenarios
    rows, sensors = observations.find_first_bearing_rows(), observations.sensor_columns
    position = truth.x_m[rows] - sensors.x_m[rows], truth.y_m[rows] - sensors.y_m[rows]
    return np.stack([*position, truth.vx_mps[rows], truth.vy_mps[rows]], axis=1)


def _build_cartesian_prior(observations: Observations, settings: CartesianPrior) -> Prior:
    first_rows, scenario_count = observations.starts[:-1], observations.scenarios
    mean = np.tile(
        [settings.east_km * KM, settings.north_km * KM, settings.east_kt * KNOT, settings.north_kt * KNOT],
        (scenario_count, 1),
    )
    mean[:, :2] += np.stack([observations.own_x_m[first_rows], observations.own_y_m[first_rows]], axis=1)
    sds = np.repeat([settings.position_sd_km * KM, settings.velocity_sd_kt * KNOT], 2)
    return Prior(mean, np.tile(np.diag(sds * sds), (scenario_count, 1, 1)), np.zeros(scenario_count, np.int64))


def _draw_cartesian_prior(
    scenarios: Scenarios, settings: CartesianAboutTruthPrior, key: np.uint64, indices: Ints
) -> Prior:
    rows, sds = (
        scenarios.observations.find_initial_rows(),
        np.repeat([settings.position_sd_m, settings.velocity_sd_mps], 2),
    )
    true_states = np.stack([column[rows] for column in scenarios.truth[:Z]], axis=1)
    draws = np.array([draw_normals(open_stream(key, index, stream_ids.PRIOR), Z) for index in indices.tolist()])
    return Prior(true_states + sds * draws, np.tile(np.diag(sds * sds), (len(rows), 1, 1)), np.zeros_like(rows))


def _draw_about_truth(states: Floats, settings: AboutTruthPrior, key: np.uint64, indices: Ints) -> Floats:
    """Return the range, speed and course that are drawn about the true `states`: [scenarios, 3]."""
    min_range_km, min_speed_kt = np.array([settings.min_range_km, settings.min_speed_kt], float)
    polar_means = np.empty((len(indices), 3))
    _draw_polar_means(states, settings.polar_sds, (min_range_km * KM, min_speed_kt * KNOT), key, indices, polar_means)
    for column, name in enumerate(("min_range_km", "min_speed_kt")):
        if (polar_means[:, column] < 0).any():
            message = f"no value in {MAX_DRAWS} draws about the truth exceeded prior.{name}={getattr(settings, name)}"
            raise build_refusal("ranges-impossible", message, f"Reduce {name}.")
    return polar_means


@kernel
def _draw_polar_means(
    states: Floats,
    sds: tuple[float, float, float],
    minimums: tuple[float, float],
    key: np.uint64,
    indices: Ints,
    out: Floats,
) -> None:
    for i in range(len(indices)):
        stream = open_stream(key, indices[i], stream_ids.PRIOR)
        draws = draw_normals(stream, 3)
        east_m, north_m, vx_mps, vy_mps = states[i]
        range_m, speed_mps = (
            math.sqrt(east_m * east_m + north_m * north_m),
            math.sqrt(vx_mps * vx_mps + vy_mps * vy_mps),
        )
        out[i, 0] = _draw_magnitude(stream, range_m, sds[0], draws[0], minimums[0])
        out[i, 1] = _draw_magnitude(stream, speed_mps, sds[1], draws[1], minimums[1])
        out[i, 2] = (portable.compute_bearing(vx_mps, vy_mps) if vx_mps or vy_mps else 0.0) + sds[2] * draws[2]


@kernel
def _draw_magnitude(stream: Stream, mean: float, sd: float, draw: float, minimum: float) -> float:
    """Return the first value above `minimum`, or −1 after `MAX_DRAWS`. If `minimum` is NaN, return |first value|."""
    for _ in range(MAX_DRAWS):
        value = mean + sd * draw
        if math.isnan(minimum) or value > minimum:
            return abs(value)
        draw = draw_normals(stream, 1)[0]
    return -1.0


@kernel
def _write_polar_moments(
    prior: Prior, index: int, lengths: Floats, sd: float, angles_rad: Floats, angle_sds_rad: Floats, is_exact: bool
) -> None:
    """Write the moments of each scenario's position or velocity, whose components are at `index` and `index` + 1."""
    for i in range(len(lengths)):
        mean, covariance, across_sd = prior.mean[i], prior.covariance[i], lengths[i] * angle_sds_rad[i]
        if is_exact:
            direction = compute_normal_moments(angles_rad[i], angle_sds_rad[i])
            write_cartesian_moments(mean, covariance, index, lengths[i], sd, direction)
        else:
            write_rotated_moments(mean, covariance, index, angles_rad[i], lengths[i], sd * sd, across_sd * across_sd)

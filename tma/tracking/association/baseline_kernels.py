"""The steps of the baseline trackers that run one of the library's Gaussian filters on every track."""

import math
from typing import NamedTuple

import numpy as np

from tma.arrays import Floats
from tma.jit.decorator import kernel
from tma.tracking.filters.kalman import Gaussian, predict_constant_velocity
from tma.tracking.filters.linearisation import Linearisation
from tma.tracking.filters.updates import update_gaussian
from tma.tracking.models.measurement import compute_bearing_jacobian, compute_bearing_residual
from tma.tracking.reports import Report


class ScanGeometry(NamedTuple):
    x_m: float
    y_m: float
    vx_mps: float
    vy_mps: float
    sigma_rad: float


@kernel
def predict_densities(
    means: Floats,
    covariances: Floats,
    step_s: float,
    process_noise_m2_s3: float,
    scan: ScanGeometry,
    bearing_rad: Floats,
    gate_sigmas: float,
) -> Floats:
    """Predict the tracks in place, and return each bearing's density under each, or 0 outside its gate."""
    densities = np.zeros((len(means), len(bearing_rad)))
    for track in range(len(means)):
        mean, covariance = means[track], covariances[track]
        predict_constant_velocity(Gaussian(mean, covariance), 4, 2, step_s, process_noise_m2_s3, False)
        east_m, north_m = mean[0] - scan.x_m, mean[1] - scan.y_m
        a, b = compute_bearing_jacobian(east_m, north_m)
        variance = a * a * covariance[0, 0] + 2 * a * b * covariance[0, 1] + b * b * covariance[1, 1]
        variance += scan.sigma_rad * scan.sigma_rad
        for j in range(len(bearing_rad)):
            sigmas = compute_bearing_residual(bearing_rad[j], east_m, north_m) / math.sqrt(variance)
            if abs(sigmas) <= gate_sigmas:
                densities[track, j] = math.exp(-sigmas * sigmas / 2) / math.sqrt(math.tau * variance)
    return densities


@kernel
def update_tracks(
    means: Floats,
    covariances: Floats,
    linearisation: Linearisation | None,
    scan: ScanGeometry,
    bearing_rad: Floats,
    probabilities: Floats,
) -> None:
    """Replace each track by the moments of the mixture of its updates, and of its prediction for a miss."""
    updated, mixture = Gaussian(np.empty(4), np.empty((4, 4))), Gaussian(np.empty(4), np.empty((4, 4)))
    for track in range(len(means)):
        prior, total = Gaussian(means[track], covariances[track]), 1.0
        for j in range(len(bearing_rad)):
            total -= probabilities[track, j]
        total = max(total, 0.0)
        _copy_gaussian(prior, mixture)
        for j in range(len(bearing_rad)):
            if probabilities[track, j] > 0:
                _copy_gaussian(prior, updated)
                report = Report(
                    scan.x_m, scan.y_m, scan.vx_mps, scan.vy_mps, 0.0, 0.0, bearing_rad[j], scan.sigma_rad, 0
                )
                update_gaussian(updated, 4, linearisation, report, None, 1.0)
                total += probabilities[track, j]
                _merge_gaussian(mixture, updated, probabilities[track, j] / total)
        _copy_gaussian(mixture, prior)


@kernel(allocates=False)
def _copy_gaussian(source: Gaussian, destination: Gaussian) -> None:
    for j in range(4):
        destination.mean[j] = source.mean[j]
        for k in range(4):
            destination.covariance[j, k] = source.covariance[j, k]


@kernel(allocates=False)
def _merge_gaussian(mixture: Gaussian, component: Gaussian, fraction: float) -> None:
    for j in range(4):
        for k in range(4):
            between = (1 - fraction) * (component.mean[j] - mixture.mean[j]) * (component.mean[k] - mixture.mean[k])
            mixture.covariance[j, k] += fraction * (component.covariance[j, k] + between - mixture.covariance[j, k])
    for j in range(4):
        mixture.mean[j] += fraction * (component.mean[j] - mixture.mean[j])

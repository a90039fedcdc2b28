"""The model of `posterior`: a prior over steady tracks, and the likelihood of their residuals.

Tracks have the parameters of `batch_fit`. Densities are per unit of (β, w across, w along, ln q), up to a constant.

With r the initial range, v the velocity, ε the `prior_doubt` and a uniform first bearing:

    p(ln r) = (1 − ε) Uniform(ln r; band) + ε Uniform(ln r; band widened by `doubt_range_factor`)
    p(v)    = (1 − ε) Uniform(|v|; band) / (2π |v|) + ε Normal(v; 0, high² I)

So r never leaves the widened band, and with ε = 0 the rows whose bearings contradict the bands fail.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

from tma.errors import build_refusal
from tma.jit.decorator import kernel
from tma.tracking.batch.symmetric import Vector
from tma.units import KM, KNOT

MIN_RELATIVE_HALF_WIDTH = 0.05  # A zero-width band would contain no sample.
MIN_SIGMA_RAD = 1e-5  # Squared residuals have rounding errors of about 1e-16.


class Band(NamedTuple):
    low: float
    high: float


class SteadyTrackPrior(NamedTuple):
    """Range and speed each lie in their band, or with probability `broad_weight` follow a broad distribution."""

    range_m: Band
    broad_range_m: Band
    speed_mps: Band
    broad_weight: float


class NoisePrior(NamedTuple):
    """The stated standard deviation of a bearing, which counts as `weight` pseudo-residuals of that size."""

    sigma_rad: float
    weight: float


def build_prior(
    range_km: Sequence[float], speed_kt: Sequence[float], broad_weight: float, broad_range_factor: float
) -> SteadyTrackPrior:
    range_m, factor = _build_band("initial_range_km", range_km, KM), broad_range_factor if broad_weight > 0 else 1
    broad_range_m = Band(range_m.low / factor, range_m.high * factor)
    return SteadyTrackPrior(range_m, broad_range_m, _build_band("target_speed_kt", speed_kt, KNOT), float(broad_weight))


def _build_band(name: str, limits: Sequence[float], unit: float) -> Band:
    low, high = limits
    if low > high:
        raise build_refusal(
            "range-reversed", f"expected {name} as [low, high], but found [{low:g}, {high:g}]", "Swap the two."
        )
    if high <= 0:
        raise build_refusal("out-of-range", f"expected {name} with high > 0, but found [{low}, {high}]")
    return expand_band(Band(unit * low, unit * high), MIN_RELATIVE_HALF_WIDTH)


@kernel
def expand_band(band: Band, relative_half_width: float) -> Band:
    """Return `band`, expanded if necessary to a half-width of `relative_half_width` times its midpoint."""
    midpoint = (band.low + band.high) / 2
    return Band(
        min(band.low, midpoint * (1 - relative_half_width)), max(band.high, midpoint * (1 + relative_half_width))
    )


@kernel
def compute_range_density(prior: SteadyTrackPrior, range_m: float) -> float:
    """Return the prior density of ln range, for a range within the broad band. It is a mixture of two uniforms."""
    band, broad = prior.range_m, prior.broad_range_m
    band_density = (
        (1 - prior.broad_weight) / math.log(band.high / band.low) if band.low <= range_m <= band.high else 0.0
    )
    return band_density + prior.broad_weight / math.log(broad.high / broad.low)


@kernel
def compute_broad_velocity_density(prior: SteadyTrackPrior, speed_mps: float) -> float:
    """Return the density of a zero-mean Gaussian whose standard deviation on each axis is `prior.speed_mps.high`."""
    return math.exp(-0.5 * (speed_mps / prior.speed_mps.high) ** 2) / prior.speed_mps.high**2


@kernel
def compute_velocity_density(prior: SteadyTrackPrior, speed_mps: float) -> float:
    """Return the velocity's prior density: uniform course and uniform speed, mixed with the broad Gaussian."""
    low, high = prior.speed_mps
    band_density = (1 - prior.broad_weight) / ((high - low) * speed_mps) if low < speed_mps <= high else 0.0
    return band_density + prior.broad_weight * compute_broad_velocity_density(prior, speed_mps)


@kernel
def compute_speed(track: Vector) -> float:
    return math.sqrt(track[1] ** 2 + track[2] ** 2) / track[3]


@kernel
def compute_track_density(prior: SteadyTrackPrior, track: Vector) -> float:
    """Return the prior density of a track, with a uniform first bearing.

    The divisor is the Jacobian of the change from (bearing, velocity) to (β, w).
    """
    beta, _, _, q = track
    secant_squared = 1 + beta * beta
    return (
        compute_range_density(prior, math.sqrt(secant_squared) / q)
        * compute_velocity_density(prior, compute_speed(track))
        / (secant_squared * q * q)
    )


@kernel
def compute_pooled_variance(noise: NoisePrior, cost: float, residual_count: int) -> float:
    """Return the stated variance in rad², pooled with `residual_count` residuals whose squares sum to `cost`."""
    return (noise.weight * noise.sigma_rad**2 + cost) / (noise.weight + residual_count)


@kernel
def compute_log_likelihood(noise: NoisePrior, cost: float, residual_count: int) -> float:
    """Return the log likelihood of Gaussian residuals, with the variance marginalised under a scaled inverse χ²."""
    return -0.5 * (noise.weight + residual_count) * math.log(compute_pooled_variance(noise, cost, residual_count))

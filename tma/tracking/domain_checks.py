"""Checks that observations, and the target estimated from them, are inside a model's training domain."""

from collections.abc import Iterable, Iterator

import numpy as np

from tma.arrays import Flags, Floats
from tma.errors import Diagnostic, Refusal
from tma.tracking.domain import OUT_OF_DOMAIN_FIX, TrainingDomain
from tma.tracking.observations import Observations
from tma.tracking.preprocessing.outlier_gating import gate_bearings
from tma.tracking.quantiles import Quantiles
from tma.units import DEGREE, KM, KNOT, Span

TOLERANCE_FACTOR = 1.3  # The quantities that are compared with the domain are estimates.
# With sparse bearings of a close target, the curvature of the bearing history inflates the gate's noise estimate.
GATED_NOISE_TOLERANCE_FACTOR = 2.0
RANGE_TOLERANCE_FACTOR = 2.0
MAX_JITTER_FRACTION = 0.05  # Regular rows may deviate from their nominal times by this fraction of the interval.


def find_observation_violations(observations: Observations, scenario: int, domain: TrainingDomain) -> Iterator[str]:
    """Yield a message for each limit of `domain` that a scenario violates, other than those on the target."""
    rows = slice(*observations.starts[scenario : scenario + 2])
    time_s, bearing_rad, east_m, north_m = (
        column[rows]
        for column in (observations.time_s, observations.bearing_rad, observations.own_x_m, observations.own_y_m)
    )
    bearing_times_s, duration_s = time_s[np.isfinite(bearing_rad)], time_s[-1] - time_s[0]
    if len(bearing_times_s) < 3 or duration_s < domain.min_elapsed_s:
        yield (
            f"the network needs {domain.min_elapsed_s:g} s of data and 3 bearings, "
            f"found {duration_s:g} s and {len(bearing_times_s)}"
        )
        return
    if domain.needs_regular_rows:
        yield from _find_grid_violations(time_s, domain.interval_s[0])
        max_duration_s = domain.max_duration_s + MAX_JITTER_FRACTION * domain.interval_s[0]
        noise_rad, noise_tolerance = observations.sigma_rad[scenario], TOLERANCE_FACTOR
    else:
        yield from _compare_with_span("median interval", np.median(np.diff(bearing_times_s)), domain.interval_s, "s")
        max_duration_s = domain.max_duration_s
        # A model that takes irregular rows is given no σ, and sees the gate's estimate instead.
        noise_rad = gate_bearings(time_s, bearing_rad, east_m, north_m).noise_rad[-1]
        noise_tolerance = GATED_NOISE_TOLERANCE_FACTOR
    if duration_s > max_duration_s:
        yield f"the network was trained on at most {domain.max_duration_s:g} s of bearings, found {duration_s:g} s"
    if (noise_deg := noise_rad / DEGREE) > domain.max_noise_deg * noise_tolerance:
        yield f"the network was trained on noise of up to {domain.max_noise_deg:.2g}°, found {noise_deg:.2g}°"
    speed_kt = np.hypot(np.diff(east_m), np.diff(north_m)).sum() / (duration_s or np.inf) / KNOT
    yield from _compare_with_span("ownship speed", speed_kt, domain.ownship_speed_kt, "kt")


def find_target_violations(target: Quantiles, domain: TrainingDomain) -> Iterator[str]:
    """Yield a message if the range at the first row of `target`, or the speed at the last, is outside `domain`.

    The model would still output a state within its training distribution, with an overconfident interval.
    """
    (min_range_km, range_km, max_range_km), (low_km, high_km) = target.range_m[0] / KM, domain.initial_range_km
    is_near = low_km / RANGE_TOLERANCE_FACTOR < range_km < high_km * RANGE_TOLERANCE_FACTOR
    if max_range_km < low_km or min_range_km > high_km or not is_near:
        yield (
            f"expected an initial range of {low_km:g} to {high_km:g} km, as in training, found about {range_km:.2g} km"
        )
    if domain.target_speed_kt:
        yield from _compare_with_span("target speed", target.speed_mps[-1, 1] / KNOT, domain.target_speed_kt, "kt")


def compute_in_domain_mask(observations: Observations, domain: TrainingDomain) -> Flags:
    """Return a mask of the scored rows that are in an in-domain scenario, at or after `domain.min_elapsed_s`."""
    is_in_domain = np.repeat(list(_iter_in_domain_flags(observations, domain)), observations.lengths)
    elapsed_s = observations.time_s - np.repeat(observations.time_s[observations.starts[:-1]], observations.lengths)
    return (is_in_domain & (elapsed_s >= domain.min_elapsed_s))[observations.scored_rows]


def require_in_domain(observations: Observations, domain: TrainingDomain) -> None:
    """Raise a `Refusal` if every scenario is outside `domain`."""
    if not any(_iter_in_domain_flags(observations, domain)):
        refuse_violations(find_observation_violations(observations, 0, domain))


def refuse_violations(messages: Iterable[str]) -> None:
    """Raise a `Refusal` that lists `messages`, unless there are none."""
    if diagnostics := [Diagnostic("outside-training", message, OUT_OF_DOMAIN_FIX) for message in messages]:
        raise Refusal(*diagnostics)


def _iter_in_domain_flags(observations: Observations, domain: TrainingDomain) -> Iterator[bool]:
    for scenario in range(observations.scenarios):
        yield not any(find_observation_violations(observations, scenario, domain))


def _find_grid_violations(time_s: Floats, interval_s: float) -> Iterator[str]:
    samples = (time_s - time_s[0]) / interval_s
    if np.abs(samples - samples.round()).max() > MAX_JITTER_FRACTION or np.median(np.diff(samples.round())) != 1:
        yield f"the network needs a bearing every {interval_s:g} s"


def _compare_with_span(name: str, value: float, span: Span, unit: str) -> Iterator[str]:
    low, high = span
    if not low / TOLERANCE_FACTOR <= value <= high * TOLERANCE_FACTOR:
        yield f"expected the {name} to be {low:g} to {high:g} {unit}, as in training, found about {value:.3g} {unit}"

"""Measure the coverage of the 90% intervals of `tma solve`, on simulated recordings with a wide range of geometries."""

import numpy as np
from scipy.signal import lfilter

from benchmarks.solver import COVERAGE_HEADER, compute_interval_score
from benchmarks.timing import print_table
from tma import Recording, Truth, solve
from tma.units import DEGREE, KM, KNOT

RECORDINGS, SEED = 200, 60_602
CORRELATED = ((1.0, 30.0), (0.5, 1200.0))


def draw_log_uniform(rng, low, high):
    return low * (high / low) ** rng.random()


def simulate_track(rng, seconds, speed_kt, starts_s, speed_change_probability):
    """Return position and velocity at each second, as north + i east, with a turn of 20-150° at each of `starts_s`."""
    clock_s = np.arange(seconds + 2.0)
    course, speed = np.full(len(clock_s), rng.uniform(0, 360)), np.full(len(clock_s), speed_kt)
    for start_s in np.sort(starts_s):
        turn_deg = rng.choice([-1, 1]) * rng.uniform(20, 150)
        progress = np.clip((clock_s - start_s) * rng.uniform(0.3, 3) / abs(turn_deg), 0, 1)
        course += turn_deg * progress
        if rng.random() < speed_change_probability:
            speed += (np.clip(speed[-1] + rng.uniform(-8, 8), 2, 40) - speed[-1]) * progress
    velocity = speed * KNOT * np.exp(1j * course * DEGREE)
    return np.cumsum(velocity) - (velocity + velocity[0]) / 2, velocity


def draw_recording(seed, index, correlated):
    """Draw a recording. The target has constant velocity for an even `index`, and turns 1-4 times for an odd one."""
    rng = np.random.default_rng([seed, index])
    while True:
        seconds, legs = int(draw_log_uniform(rng, 1200, 6 * 3600)), rng.integers(2, 9)
        own_turns_s = (np.arange(1, legs) + rng.uniform(-0.3, 0.3, legs - 1)) * seconds / legs
        own, _ = simulate_track(rng, seconds, rng.uniform(4, 40), own_turns_s, 0.2)
        turns_s = rng.uniform(0, seconds, index % 2 * rng.integers(1, 5))
        target, velocity = simulate_track(rng, seconds, rng.uniform(2, 40), turns_s, 0.3)
        target += draw_log_uniform(rng, 0.5, 100) * KM * np.exp(2j * np.pi * rng.random())
        if np.abs(target - own).min() > 200:
            break
    time_s = np.cumsum(np.clip(draw_log_uniform(rng, 1, 120) * rng.uniform(0.3, 1.7, seconds), 1, 120))
    time_s = time_s[time_s < seconds]
    own, target, velocity = (np.interp(time_s, np.arange(seconds + 2), track) for track in (own, target, velocity))
    bearing_deg = np.angle(target - own, deg=True) + rng.normal(0, draw_log_uniform(rng, 0.1, 2), len(time_s))
    for sigma_deg, time_constant_s in CORRELATED if correlated else ():
        decay = np.exp(-1 / time_constant_s)
        innovations = sigma_deg * rng.normal(size=seconds + 1)
        correlated_error_deg, _ = lfilter(
            [np.sqrt(1 - decay**2)], [1, -decay], innovations[1:], zi=decay * innovations[:1]
        )
        bearing_deg += correlated_error_deg[time_s.astype(int)]
    truth = Truth(target.imag, target.real, velocity.imag, velocity.real)
    return Recording(time_s, own.imag, own.real, bearing_deg, truth=truth)


def score_solution(solution):
    """Return whether range is observable, whether each interval covers, and the range's width, error and score in %."""
    if not solution.observable:
        return [0] + [np.nan] * 6
    truth = solution.truth
    low_m, high_m = solution.range_interval_m
    low_deg, high_deg = solution.course_interval_deg
    return [
        1,
        low_m <= truth.range_m <= high_m,
        high_deg == 360 or (truth.course_deg - low_deg) % 360 <= (high_deg - low_deg) % 360,
        solution.speed_interval_kt[0] <= truth.speed_kt <= solution.speed_interval_kt[1],
        100 * (high_m - low_m) / solution.range_m,
        abs(solution.errors.range_pct),
        compute_interval_score(*100 * np.log(np.divide(solution.range_interval_m, truth.range_m))),
    ]


def iter_rows(error: str):
    results = np.array(
        [score_solution(solve(draw_recording(SEED, i, error == "Correlated"))) for i in range(RECORDINGS)]
    )
    for targets, subset in {"all": results, "steady": results[::2], "turning": results[1::2]}.items():
        observable = subset[subset[:, 0] == 1]
        widths = *np.quantile(observable[:, 4], [0.5, 0.9]), np.median(observable[:, 5]), observable[:, 6].mean()
        yield error, targets, 100 - 100 * subset[:, 0].mean(), *100 * observable[:, 1:4].mean(axis=0), *widths


if __name__ == "__main__":
    header = ["Error", "Targets", "No range %", *COVERAGE_HEADER, "Median width %", "P90 width %"]
    print_table([*header, "Median range error %", "Interval score"], [*iter_rows("White"), *iter_rows("Correlated")])

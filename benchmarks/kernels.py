"""Time the simulators, classical estimators and bootstrap on one core, against SciPy, FilterPy and Stone Soup."""

from collections.abc import Callable, Iterator

import numpy as np
from scipy.stats import bootstrap

import tma
from benchmarks.timing import measure_median_seconds, print_table
from tests.helpers import reference_estimators
from tests.helpers.sensor_problems import WITH_BUOY, WITH_FREQUENCY
from tma.stats.bootstrap import RESAMPLE_COUNT, bootstrap_statistics, compute_percentile_interval
from tma.stats.samples import Sample
from tma.studies.bearings.storage import iter_chunks
from tma.studies.gravity.policies import generate_episodes
from tma.studies.gravity.rendering import render_frames

SIZES = (20, 4000)  # Scenario counts. The peers loop over scenarios, so they run only the smaller count.
Row = list[object]


def make_comparison_row(label: str, tma_time: float, peer: str, peer_time: float) -> Row:
    return [label, tma_time, peer, peer_time, peer_time / tma_time]


def measure_without_peer(label: str, function: Callable[[], object], count: int) -> Row:
    return [label, 1e6 * measure_median_seconds(function, rounds=3)[0] / count, "", "", ""]


def make_estimator_runner(observations: tma.Observations, kind: str) -> Callable[[], object]:
    """Return a function that runs the estimator `kind` in chunks, as a plan does."""
    chunks = [observations.take(indices) for _, indices in iter_chunks(observations)]
    return lambda: [len(tma.estimate(chunk, kind).converged) for chunk in chunks]


def compare_with_peer(
    kind: str, observations: tma.Observations, peer: str, run_peer: Callable[[], object], peer_row_count: int
):
    *tma_time, peer_time = measure_median_seconds(
        *(make_estimator_runner(observations.take(np.arange(size)), kind) for size in SIZES), run_peer, rounds=3
    )
    for size, seconds in zip(SIZES, tma_time, strict=True):
        label = f"`{kind}`, a row of {size:,} scenarios"
        yield make_comparison_row(
            label, 1e6 * seconds / observations.scored_starts[size], peer, 1e6 * peer_time / peer_row_count
        )


def benchmark_least_squares() -> Iterator[Row]:
    scenarios = tma.simulate("iter3", SIZES[-1], seed=9)

    def run_scipy_loop() -> None:
        """Fit with SciPy, which has the advantage of starting from the truth and never restarting."""
        for scenario, (x, y, vx, vy) in (scenarios.take(np.array([i])) for i in range(SIZES[0])):
            state = np.array([x[0], y[0], vx[0], vy[0]])
            for row in scenario.scored_rows:
                state = reference_estimators.fit_with_scipy(scenario, row, state).x

    observations = scenarios.observations
    return compare_with_peer(
        "least_squares", observations, "SciPy", run_scipy_loop, observations.scored_starts[SIZES[0]]
    )


def benchmark_filter(kind: str, name: str, peer: Callable[..., object], states: int) -> Iterator[Row]:
    """Time a filter. tma's time includes the batch fits that initialise it; the peer's excludes initialisation."""
    observations = tma.simulate({"extends": "phase4", "dropout_share": 0}, SIZES[-1], seed=9).observations
    peer_inputs = [observations.take(np.array([i])) for i in range(SIZES[0])]
    initialised = [
        (scenario, start)
        for scenario in peer_inputs
        if (start := reference_estimators.compute_initial_belief(scenario, states))
    ]
    steps = sum(len(scenario.scored_rows) for scenario, _ in initialised)
    return compare_with_peer(kind, observations, name, lambda: [peer(*pair) for pair in initialised], steps)


def benchmark_bootstrap(size: int) -> Row:
    values = np.random.default_rng(0).lognormal(size=size)
    tma_time, peer_time = measure_median_seconds(
        lambda: compute_percentile_interval(bootstrap_statistics([Sample(values, np.arange(size), "median")])[0], 0.95),
        lambda: bootstrap([values], np.median, n_resamples=RESAMPLE_COUNT, batch=100, method="percentile"),
        rounds=3,
    )
    label = f"A resample for the median of {size:,} values"
    return make_comparison_row(
        label, 1e6 * tma_time / RESAMPLE_COUNT, "`scipy.stats.bootstrap`", 1e6 * peer_time / RESAMPLE_COUNT
    )


def render_gravity_frames() -> None:
    world, episodes = {"gravity_axis": "y", "first_sign": "random"}, [{"policy": "mix", "count": 300, "steps": 199}]
    for states in np.split(
        generate_episodes({"name": "benchmark", "seed": 1, "world": world, "episodes": episodes}).states, 300
    ):
        render_frames(states, 64)


def iter_rows() -> Iterator[Row]:
    yield from benchmark_least_squares()
    yield from benchmark_filter("ekf", "FilterPy", reference_estimators.run_filterpy_ekf, 4)
    yield from benchmark_filter("ekf", "Stone Soup", reference_estimators.run_stone_soup_ekf, 4)
    yield from benchmark_filter("imm", "FilterPy", reference_estimators.run_filterpy_imm, 5)
    yield from map(benchmark_bootstrap, (500, 100_000))
    for kind, ranges in (("posterior", "iter2"), ("multi_hypothesis", "phase4")):
        yield measure_without_peer(
            f"`{kind}`, a scenario", make_estimator_runner(tma.simulate(ranges, 200, seed=9).observations, kind), 200
        )
    for name, ranges in (("a buoy", WITH_BUOY), ("frequency", WITH_FREQUENCY)):
        observations = tma.simulate(ranges, 1000, seed=9).observations
        for kind in ("least_squares", "ekf", "imm"):
            yield measure_without_peer(
                f"`{kind}` with {name}, a row",
                make_estimator_runner(observations, kind),
                observations.scored_starts[-1],
            )
    yield measure_without_peer("Simulating an `iter3` scenario", lambda: tma.simulate("iter3", 5000, seed=9), 5000)
    yield measure_without_peer("Simulating and drawing a 64 × 64 gravity frame", render_gravity_frames, 300 * 200)


if __name__ == "__main__":
    print_table(["Work", "tma, µs", "Peer", "Peer, µs", "Ratio"], iter_rows())

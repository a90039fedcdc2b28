"""Time the literature's baseline filters on one core, against FilterPy and Stone Soup."""

from collections.abc import Iterator

import numpy as np

import tma
from benchmarks.timing import measure_median_seconds, print_table
from tests.helpers import reference_baselines as peers

RUNS, PEER_RUNS, INTENSITY = 500, 5, 9e-6


def benchmark_filters() -> Iterator[list[object]]:
    """Time each filter on `leong-1`. tma's particle filter gets few enough runs to stay on one core."""
    observations = tma.simulate("leong-1", RUNS, seed=9).observations.whole_track()
    peer_inputs = [observations.take(np.array([i])) for i in range(PEER_RUNS)]
    comparisons = [(kind, {}, RUNS, "FilterPy", peers.run_filterpy_sigma_points, kind) for kind in ("ukf", "ckf")]
    comparisons += [
        ("particle", {"particles": n}, 20, "Stone Soup", peers.run_stone_soup_particles, n) for n in (1000, 10_000)
    ]
    for kind, settings, runs, name, peer, argument in comparisons:
        subset = observations.take(np.arange(runs))
        tma_time, peer_time = measure_median_seconds(
            lambda: tma.estimate(subset, kind, process_noise_m2_s3=INTENSITY, **settings),  # noqa: B023
            lambda: [peer(scenario, argument, INTENSITY) for scenario in peer_inputs],  # noqa: B023
            rounds=3,
        )
        tma_time, peer_time = 1e3 * tma_time / runs, 1e3 * peer_time / PEER_RUNS
        yield [
            f"`{kind}`" + "".join(f", {n:,} particles" for n in settings.values()),
            tma_time,
            name,
            peer_time,
            peer_time / tma_time,
        ]


if __name__ == "__main__":
    print_table(["A run of `leong-1`", "tma, ms", "Peer", "Peer, ms", "Ratio"], benchmark_filters())

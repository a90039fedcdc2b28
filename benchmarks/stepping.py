"""Time a filter that is stepped from Python, one scan at a time, against Stone Soup's."""

from collections.abc import Iterator
from functools import partial

import tma
from benchmarks.timing import measure_median_seconds, print_table
from tests.helpers.reference_filters import build_stone_soup_filter, step_stone_soup_filter
from tests.helpers.scenes import select_sigmas, simulate_scene
from tma import tracking
from tma.tracking import Bearing, Elevation, Range

SCAN_COUNT = 200
PROBLEMS = {"bearing and range": ((Bearing(), Range()), 2), "bearing and elevation": ((Bearing(), Elevation()), 3)}
FILTERS = {"ekf": tracking.ExtendedKalmanFilter, "ukf": tracking.UnscentedKalmanFilter}


def step_filter(tracker: tracking.Filter, prior: tma.Prior, scans: list[tracking.Scan]) -> None:
    state = tracker.initialise_state(prior)
    for scan in scans:
        state = tracker.update_state(tracker.predict_state(state, scan.time_s), scan)


def iter_rows() -> Iterator[list[object]]:
    """Both get their measurements ready-made. Stone Soup runs its own models, with no wrapper."""
    for name, (models, dimensions) in PROBLEMS.items():
        observations = simulate_scene(select_sigmas(*models), dimensions, row_count=SCAN_COUNT).observations
        motion, scans = tracking.ConstantVelocity(0.01, dimensions), list(tracking.iter_scans(observations))
        for kind, filter_class in FILTERS.items():
            peer = build_stone_soup_filter(observations, kind, motion, is_exact=False)
            tma_s, peer_s = measure_median_seconds(
                partial(step_filter, filter_class(motion=motion), observations.prior, scans),
                lambda peer=peer: list(step_stone_soup_filter(*peer)),
            )
            yield [f"`{kind}`, {name}", 1e6 * tma_s / SCAN_COUNT, 1e6 * peer_s / SCAN_COUNT, peer_s / tma_s]


if __name__ == "__main__":
    print_table(["A prediction and an update", "tma, µs", "Stone Soup, µs", "Ratio"], iter_rows())

"""Measure the interval coverage of `ship_network` at the extremes of its training domain, and on other problems."""

import numpy as np

import tma
from benchmarks.solver import COVERAGE_HEADER
from benchmarks.timing import print_table
from tma.tracking.quantiles import Z_90

RUNS, SEED = 3000, 1923
SHIPS = {"extends": "ship-recordings"}
PROBLEMS = {
    "The whole domain": SHIPS,
    "First range 0.5-1 km": SHIPS | {"initial_range_km": [0.5, 1]},
    "First range 25-50 km": SHIPS | {"initial_range_km": [25, 50]},
    "A cut every 5 s": SHIPS | {"varied_sensor": {"interval_s": 5}},
    "A cut every 120 s": SHIPS | {"varied_sensor": {"interval_s": 120}},
    "σ = 0.2°": SHIPS | {"bearing_sigma_deg": 0.2},
    "σ = 3°": SHIPS | {"bearing_sigma_deg": 3},
    "5% outliers": SHIPS | {"varied_sensor": {"outlier_share": 0.05}},
    "Wander as large as σ": SHIPS | {"varied_sensor": {"wander_factor": 1}},
    "A real ownship": SHIPS | {"ownship": {"real_share": 1}},
    "Ten minutes": SHIPS | {"duration_s": 600, "longest_s": 600},
    "Three hours": SHIPS | {"duration_s": 10800},
    "`ships`": {"extends": "ships"},
    "`phase4`": {"extends": "phase4", "bearing_sigma_deg": 1},
    "`leong-2`": {"extends": "leong-2"},
    "Outside: first range 70-100 km": SHIPS | {"initial_range_km": [70, 100]},
}


def compute_row(ranges):
    """Score each scenario's last row. A scenario with no estimate has an infinite error, and is not covered."""
    scenarios = tma.simulate(ranges, RUNS, seed=SEED)
    (observations, truth), last = scenarios, scenarios.observations.starts[1:] - 1
    estimates = tma.estimate(observations, "ship_network").select_rows(observations.scored_starts[1:] - 1)
    velocity, true_velocity = estimates.vy_mps + 1j * estimates.vx_mps, (truth.vy_mps + 1j * truth.vx_mps)[last]

    def compute_sigma_mps(direction):
        axis = np.stack([direction.imag, direction.real]) / abs(direction)
        return np.sqrt(np.einsum("ir,rij,jr->r", axis, estimates.covariance_matrices[:, 2:, 2:], axis))

    ratio, half_width = estimates.range_m / scenarios.range_m[last], Z_90 * estimates.range_sd_m / estimates.range_m
    covered = (
        abs(np.log(ratio)) <= half_width,
        abs(np.angle(true_velocity / velocity)) <= Z_90 * compute_sigma_mps(1j * velocity) / abs(velocity),
        abs(abs(true_velocity) - abs(velocity)) <= Z_90 * compute_sigma_mps(velocity),
    )
    error_pct = 100 * np.median(np.where(estimates.converged, abs(ratio - 1), np.inf))
    coverages = (f"{100 * flags.mean():.0f}" for flags in covered)
    return error_pct, *coverages, 200 * np.nanmedian(half_width), f"{100 * np.mean(~estimates.converged):.1f}"


if __name__ == "__main__":
    header = ["Problem", "Range error %", *COVERAGE_HEADER, "Median width %", "Refused %"]
    with np.errstate(invalid="ignore"):
        print_table(header, ([name, *compute_row(ranges)] for name, ranges in PROBLEMS.items()))

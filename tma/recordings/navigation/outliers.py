"""Detecting outlier fixes: those whose removal makes the ship's speed much steadier.

A ship maintains its speed through a real turn, whereas an outlier implies a high speed to it and back. Each velocity
change and each omitted fix is assigned a cost, and the set of omissions with the minimum total cost is selected.
"""

import numpy as np

from tma.arrays import Flags, Floats, Points
from tma.jit.decorator import kernel
from tma.recordings.navigation.fixes import Fixes
from tma.recordings.navigation.segments import TrackSegments, compute_running_median

# A velocity change Δv costs (|change of speed| + TURN_WEIGHT |Δv|) / running median speed.
TURN_WEIGHT = 0.15
# Without this cap, many valid fixes would be dropped to smooth a position reset, which no omission can correct.
MAX_VERTEX_COST = 0.5
# The cost of omitting one fix, and the extra cost of omitting any at either end of the track.
OMISSION_COST, ENDPOINT_COST = 0.1, 0.3
MAX_CONSECUTIVE_OUTLIERS = 10
MAX_ENDPOINT_OUTLIERS = 3
MAX_OUTLIER_FRACTION = 0.3  # Above this fraction, the ship motion model does not apply, and no fix is dropped.


def find_outlier_fixes(fixes: Fixes) -> Flags:
    segments = TrackSegments.from_fixes(fixes)
    speed_mps = np.abs(segments.velocity_mps)
    change_m = np.abs(np.diff(speed_mps)) * np.minimum(segments.duration_s[1:], segments.duration_s[:-1])
    if not (change_m > segments.noise_m)[~(segments.matches_log[1:] & segments.matches_log[:-1])].any():
        return np.zeros(len(fixes.time_s), bool)
    median_mps = np.maximum(compute_running_median(speed_mps, 31), max(0.5 * np.median(speed_mps), 1e-9))
    matches_log = np.append(True, segments.matches_log) & np.append(segments.matches_log, True)
    weight = np.pad(segments.anomaly_weight / median_mps, 1, mode="edge")
    weight = np.minimum(weight[1:], weight[:-1])
    is_outlier = _find_min_cost_omissions(
        fixes.time_s, fixes.position_m, weight, np.where(matches_log, 4, 1) * OMISSION_COST, segments.noise_m
    )
    return (
        is_outlier
        & _confirm_outliers(fixes, segments, is_outlier, median_mps)
        & (is_outlier.mean() <= MAX_OUTLIER_FRACTION)
    )


def _confirm_outliers(fixes: Fixes, segments: TrackSegments, is_outlier: Flags, median_mps: Floats) -> Flags:
    """Confirm the `is_outlier` fixes that deviate from the extrapolations from both sides and imply excess speed.

    This retains tight turns and resets. The speed test is skipped at the ends of the track.
    """
    inliers, rows = fixes.select_rows(~is_outlier), np.flatnonzero(is_outlier)
    inlier_mps, next_inlier = np.diff(inliers.position_m) / np.diff(inliers.time_s), np.cumsum(~is_outlier)[rows]
    residual_m, cruising_mps = np.full(len(rows), np.inf), median_mps.take(rows, mode="clip")
    for anchor, segment in ((next_inlier - 1, next_inlier - 2), (next_inlier, next_inlier)):
        velocity_mps = inlier_mps.take(segment, mode="clip")
        elapsed_s = fixes.time_s[rows] - inliers.time_s.take(anchor, mode="clip")
        expected_m = inliers.position_m.take(anchor, mode="clip") + velocity_mps * elapsed_s
        residual_m = np.minimum(residual_m, np.abs(fixes.position_m[rows] - expected_m))
        cruising_mps = np.maximum(cruising_mps, np.abs(velocity_mps))
    speed_mps, max_speed_mps = np.pad(np.abs(segments.velocity_mps), 1), np.zeros(len(inliers.time_s) + 1)
    np.maximum.at(max_speed_mps, next_inlier, np.maximum(speed_mps[rows], speed_mps[rows + 1]))
    is_endpoint = (next_inlier == 0) | (next_inlier == len(inliers.time_s))
    confirmed = np.zeros(len(is_outlier), bool)
    confirmed[rows] = (residual_m > segments.noise_m) & (
        (max_speed_mps[next_inlier] > 1.1 * cruising_mps) | is_endpoint
    )
    return confirmed


@kernel
def _find_min_cost_omissions(
    time_s: Floats, position_m: Points, weight: Floats, omission_cost: Floats, noise_m: float
) -> Flags:
    """Flag the fixes to omit, by dynamic programming (the Viterbi algorithm).

    `cost[fix, lag]` is the minimum cost of a track that reaches `fix` directly from index `fix - lag`.
    """
    count = len(time_s)
    cost = np.full((count, MAX_CONSECUTIVE_OUTLIERS + 2), np.inf)
    backpointer = np.zeros((count, MAX_CONSECUTIVE_OUTLIERS + 2), np.int8)
    terminal_cost = cost.copy()  # As `cost`, for a track that ends at `fix`.
    for fix in range(1, count):
        skipped_cost = 0.0
        for lag in range(1, min(fix, MAX_CONSECUTIVE_OUTLIERS + 1) + 1):
            vertex = fix - lag
            best = _compute_endpoint_cost(vertex, omission_cost[0])
            for prior_lag in range(1, min(vertex, MAX_CONSECUTIVE_OUTLIERS + 1) + 1):
                if cost[vertex, prior_lag] < best:
                    total = cost[vertex, prior_lag]
                    total += _compute_vertex_cost(
                        time_s, position_m, vertex - prior_lag, vertex, fix, weight[vertex], noise_m
                    )
                    if total < best:
                        best, backpointer[fix, lag] = total, prior_lag
            cost[fix, lag], skipped_cost = best + skipped_cost, skipped_cost + omission_cost[vertex]
            terminal_cost[fix, lag] = cost[fix, lag] + _compute_endpoint_cost(count - 1 - fix, omission_cost[-1])
    last, last_lag = divmod(terminal_cost.argmin(), MAX_CONSECUTIVE_OUTLIERS + 2)
    is_outlier = np.ones(count, np.bool_)
    while last_lag:
        is_outlier[last] = False
        last, last_lag = last - last_lag, np.int64(backpointer[last, last_lag])
    is_outlier[last] = False
    return is_outlier


@kernel(inline=True)
def _compute_endpoint_cost(omitted_count: int, omission_cost: float) -> float:
    return (
        np.inf
        if omitted_count > MAX_ENDPOINT_OUTLIERS
        else ENDPOINT_COST + omitted_count * omission_cost
        if omitted_count
        else 0.0
    )


@kernel(inline=True)
def _compute_vertex_cost(
    time_s: Floats, position_m: Points, before: int, vertex: int, after: int, weight: float, noise_m: float
) -> float:
    in_s, out_s = time_s[vertex] - time_s[before], time_s[after] - time_s[vertex]
    in_mps, out_mps = (position_m[vertex] - position_m[before]) / in_s, (position_m[after] - position_m[vertex]) / out_s
    noise_mps = noise_m / min(in_s, out_s)
    speed_change_mps = max(0.0, abs(abs(out_mps) - abs(in_mps)) - noise_mps)
    return min(MAX_VERTEX_COST, weight * (speed_change_mps + TURN_WEIGHT * max(0.0, abs(out_mps - in_mps) - noise_mps)))

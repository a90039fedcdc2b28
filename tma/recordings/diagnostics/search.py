"""The search for the input hypothesis with the highest likelihood under the coarse fit."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from tma.arrays import wrap_angle
from tma.recordings.diagnostics.coarse_fit import CoarseFit, fit_track, refine_fit
from tma.recordings.diagnostics.hypotheses import (
    InputHypothesis,
    generate_convention_hypotheses,
    make_array_offset_hypothesis,
    make_bias_hypothesis,
    make_clock_offset_hypothesis,
)
from tma.recordings.diagnostics.subsample import MAX_ROWS, Subsample
from tma.recordings.measurements import RecordedMeasurements
from tma.recordings.recording import RecordingMetadata

# The initial candidate clock offsets, as fractions of the recording's duration.
CLOCK_OFFSET_FRACTIONS = np.array([0.015, 0.035, 0.07, 0.14])
# The candidate array offsets, as fractions of the distance that ownship travels.
ARRAY_OFFSET_FRACTIONS = np.geomspace(0.008, 0.25, 30)
MIN_GAIN = 2.0  # A smaller gain in log likelihood is not significant, and is not rescored.
BIASES_DEG = [-90.0, -30.0, -12.0, 12.0, 30.0, 90.0]
# A clock offset and an array offset are both reported if their log likelihoods differ by less than this.
AMBIGUITY_MARGIN = 5.0
BEAM_WIDTH = 4
HOUR_S = 3600.0
MAX_INDIVIDUAL_SENSORS = 3


class ScoredHypothesis(NamedTuple):
    """An input hypothesis, its fit, and its `gain` in log likelihood over the input as read.

    `alternative` is a different hypothesis with a similar likelihood.
    """

    gain: float
    hypothesis: InputHypothesis
    fit: CoarseFit
    alternative: InputHypothesis | None = None


class HypothesisSearch:
    def __init__(self, sample: Subsample) -> None:
        self.sample, self.baseline_fit = sample, fit_track(sample.build_fit_data(sample.measurements))

    def find_best_hypothesis(self, metadata: RecordingMetadata) -> ScoredHypothesis:
        candidates = [
            self._score_hypothesis(hypothesis)
            for hypothesis in generate_convention_hypotheses(metadata, self.sample.mounts)
        ]
        best = max(
            [
                *candidates,
                self._optimise_offset(make_bias_hypothesis, BIASES_DEG)[0],
                *self._generate_offset_candidates(),
            ],
            key=lambda candidate: candidate.gain,
        )
        return self._rescore_with_beam_search(best) if best.gain > MIN_GAIN else best

    def _rescore_with_beam_search(self, candidate: ScoredHypothesis) -> ScoredHypothesis:
        """Recompute the gain of `candidate` after a wider search, in case `baseline_fit` is a poor local optimum."""
        data, transformed_data = map(
            self.sample.build_fit_data,
            (self.sample.measurements, candidate.hypothesis.transform(self.sample.measurements)),
        )
        fits = self.baseline_fit, fit_track(data, beam_width=BEAM_WIDTH), refine_fit(data, candidate.fit.parameters)
        self.baseline_fit = min(fits, key=lambda fit: fit.cost)
        fit = min(
            candidate.fit,
            fit_track(transformed_data, self.baseline_fit.turn_count, BEAM_WIDTH),
            key=lambda fit: fit.cost,
        )
        return candidate._replace(gain=self._compute_gain(candidate.hypothesis, fit), fit=fit)

    def _generate_offset_candidates(self) -> Iterator[ScoredHypothesis]:
        mounts, duration_s = self.sample.mounts, float(np.ptp(self.sample.measurements.time_s))
        has_unique_names = len({mount.name for mount in mounts.values()}) == len(mounts)
        single_sensors = (
            [(sensor_index,) for sensor_index in mounts]
            if has_unique_names and 1 < len(mounts) <= MAX_INDIVIDUAL_SENSORS
            else []
        )
        for sensors in [tuple(mounts), *single_sensors] if self.sample.speed_mps else ():
            lags_s = duration_s * CLOCK_OFFSET_FRACTIONS
            make_hypothesis = partial(make_clock_offset_hypothesis, mounts, sensors)
            clock, offset_s = self._optimise_offset(make_hypothesis, [*-lags_s, *lags_s])
            yield from (
                self._score_hypothesis(make_hypothesis(hours * HOUR_S)) for hours in self._list_hour_offsets(sensors)
            )
            if any(mounts[sensor_index].array_offset_m for sensor_index in sensors):
                yield clock
                continue
            yield from self._generate_bent_array_candidates(sensors, duration_s * self.sample.speed_mps)
            yield self._choose_clock_or_array(sensors, clock, offset_s) if offset_s < 0 else clock

    def _choose_clock_or_array(
        self, sensors: tuple[int, ...], clock: ScoredHypothesis, offset_s: float
    ) -> ScoredHypothesis:
        """Return the better of a fast clock and an array astern, with the other as `alternative` if it is close.

        At constant speed the two displace the sensor identically, so only the user can distinguish them.
        """
        mounts, speed_mps = self.sample.mounts, self.sample.speed_mps
        array, offset_m = self._optimise_offset(
            partial(make_array_offset_hypothesis, mounts, sensors), [-offset_s * speed_mps]
        )
        matching = self._score_hypothesis(
            make_clock_offset_hypothesis(mounts, sensors, -offset_m / speed_mps), array.fit
        )
        clock = min(clock, matching, key=lambda candidate: candidate.fit.cost)
        best, other = sorted([clock, array], key=lambda candidate: candidate.fit.cost)
        return best._replace(
            alternative=other.hypothesis if other.fit.cost < best.fit.cost + AMBIGUITY_MARGIN else None
        )

    def _generate_bent_array_candidates(
        self, sensors: tuple[int, ...], distance_m: float
    ) -> Iterator[ScoredHypothesis]:
        """Yield the hypothesis of an array with bearings referenced to ownship's heading, if it smooths the bearings.

        Such bearings swing widely in every turn, so the offset is found with no fit, by minimising total variation.
        """
        make_hypothesis = partial(make_array_offset_hypothesis, self.sample.mounts, sensors, uses_hull_heading=True)
        measurements = self.sample.measurements

        def compute_total_variation(measurements: RecordedMeasurements) -> float:
            sides_rad = np.array([measurements.bearing_rad, measurements.mirror_rad])[
                :, measurements.sensor == sensors[0]
            ]
            sides_rad = sides_rad[:, :: 1 + sides_rad.shape[1] // MAX_ROWS]
            return float(np.nanmin(np.abs(wrap_angle(sides_rad[:, None, 1:] - sides_rad[:, :-1])), axis=(0, 1)).sum())

        if compute_total_variation(
            make_hypothesis(distance_m * ARRAY_OFFSET_FRACTIONS[0]).transform(measurements)
        ) < compute_total_variation(measurements):
            offset_m = min(
                distance_m * ARRAY_OFFSET_FRACTIONS,
                key=lambda offset_m: compute_total_variation(make_hypothesis(offset_m).transform(measurements)),
            )
            yield self._optimise_offset(make_hypothesis, [offset_m])[0]

    def _list_hour_offsets(self, sensors: tuple[int, ...]) -> list[int]:
        """Return the whole-hour offsets, as between time zones, that keep the measurements within the track's span."""
        track_s, measurement_s = self.sample.mounts[sensors[0]].fixes.time_s, self.sample.measurements.time_s
        margin_s = np.ptp(measurement_s) / 2
        earliest_s, latest_s = track_s[0] - measurement_s[0] - margin_s, track_s[-1] - measurement_s[-1] + margin_s
        return [hours for hours in range(-14, 15) if hours and earliest_s <= hours * HOUR_S <= latest_s]

    def _optimise_offset(
        self, make_hypothesis: Callable[[float], InputHypothesis], offsets: list[float]
    ) -> tuple[ScoredHypothesis, float]:
        """Return the best hypothesis and its offset, by trying `offsets` and then refining with decreasing steps."""
        best, offset = max(
            ((self._score_hypothesis(make_hypothesis(s)), s) for s in offsets), key=lambda pair: pair[0].gain
        )
        for factor in (1.3, 1.14, 1.07, 1.03) if best.gain > -2 else ():
            nearby = [
                (self._score_hypothesis(make_hypothesis(s), best.fit), s) for s in (offset * factor, offset / factor)
            ]
            best, offset = max([(best, offset), *nearby], key=lambda pair: pair[0].gain)
        return best, offset

    def _score_hypothesis(self, hypothesis: InputHypothesis, start: CoarseFit | None = None) -> ScoredHypothesis:
        data = self.sample.build_fit_data(hypothesis.transform(self.sample.measurements))
        fit = refine_fit(data, start.parameters) if start else fit_track(data, self.baseline_fit.turn_count)
        return ScoredHypothesis(self._compute_gain(hypothesis, fit), hypothesis, fit)

    def _compute_gain(self, hypothesis: InputHypothesis, fit: CoarseFit) -> float:
        return (self.baseline_fit.cost - fit.cost) / _compute_overdispersion(fit) - hypothesis.penalty


def _compute_overdispersion(fit: CoarseFit) -> float:
    """Return the factor by which a log likelihood is overstated, if the residuals are too large or correlated.

    It is their mean square, if that is over 1, times (1 + ρ) / (1 − ρ), where ρ is their lag-one autocorrelation.
    """
    residuals = np.clip(fit.residuals, -4, 4)
    correlation = np.clip(
        residuals[1:] @ residuals[:-1] / (residuals @ residuals + 1e-9) - 1 / np.sqrt(len(residuals)), 0, 0.9
    )
    return float(max(1, np.mean(residuals**2)) * (1 + correlation) / (1 - correlation))

"""Select the rows of a split that belong to a scoring point and a slice."""

from collections.abc import Iterable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from tma.arrays import Flags, Floats, Ints
from tma.jit.decorator import kernel
from tma.studies.bearings.scoring.names import (
    POOLED_POINTS,
    PointSpan,
    build_band_slices,
    format_sigma_slice,
    parse_point_offset,
    parse_point_span,
)
from tma.studies.bearings.scoring.settings import Scoring
from tma.studies.bearings.storage import iter_chunks
from tma.tracking.observations import concatenate_ranges
from tma.tracking.truth import Scenarios
from tma.units import DEGREE, KM

TIME_TOLERANCE_S = 1e-6
VELOCITY_TOLERANCE = 1e-6  # A smaller relative change in velocity is rounding error, not a manoeuvre.
MIN_CURVE_SCENARIOS = 20
MAX_CURVE_POINTS = 200


class Selection(NamedTuple):
    scenarios: Ints
    rows: Ints

    def select_items(self, items: slice | Flags) -> "Selection":
        return Selection(self.scenarios[items], self.rows[items])


class Selector:
    def __init__(self, scenarios: Scenarios, scoring: Scoring, unit_count: int | None = None) -> None:
        """`unit_count` is the number of ships, if the scenarios cycle through a set of real tracks."""
        observations, truth = scenarios
        self.starts, self.ends = observations.starts[:-1], observations.starts[1:]
        self.zig_rows = self.starts + np.maximum(observations.zig_index, 0)
        # The problem's scoring start, regardless of `whole_track`.
        self.run_starts = self.starts + observations.zig_index + 1
        self.scoring, self.observations = scoring, observations.whole_track() if scoring.whole_track else observations
        self.scenarios, self.first_scored_rows = (
            Scenarios(self.observations, truth),
            self.starts + self.observations.zig_index + 1,
        )
        self.scored_starts = self.observations.scored_starts
        self.unit_count = unit_count or scoring.recordings or observations.scenarios

    def get_estimate_rows(self, selection: Selection) -> Ints:
        return self.scored_starts[selection.scenarios] + selection.rows - self.first_scored_rows[selection.scenarios]

    def get_resampling_units(self, selection: Selection) -> Ints:
        """Return each row's bootstrap unit: its scenario or, if the split reuses them, its ship or recording."""
        return selection.scenarios % self.unit_count

    @cached_property
    def curve_points(self) -> list[str]:
        anchor = self.scoring.curve_from
        spans_s = np.sort(
            self.observations.time_s[self.ends - 1] - self.observations.time_s[self._find_anchor_rows(anchor)]
        )
        max_span_s = spans_s[-MIN_CURVE_SCENARIOS] if len(spans_s) >= 10 * MIN_CURVE_SCENARIOS else spans_s[-1]
        step_s = self.scoring.curve_step_s or float(f"{max_span_s / 30:.1g}")
        step_count = int(max_span_s / step_s + TIME_TOLERANCE_S)
        offsets_s = (float(k * step_s) for k in range(1, step_count + 1, 1 + step_count // (MAX_CURVE_POINTS + 1)))
        points = (f"{anchor}+{np.format_float_positional(s, 10, fractional=False, trim='-')}" for s in offsets_s)
        return [point for point in points if self._has_rows_at(point)]

    @property
    def slices(self) -> list[str]:
        """The slices to report for this split, excluding intersections."""
        sigmas = [format_sigma_slice(sigma_rad / DEGREE) for sigma_rad in np.unique(self.observations.sigma_rad)]
        return ["all", *sigmas, *build_band_slices(self.scoring), *(["steady"] if self.has_manoeuvres else [])]

    @property
    def has_manoeuvres(self) -> bool:
        return not self.scoring.wanders and len(self._velocity_changes[0]) > 1

    def select_slices(self, point: str, slices: Iterable[str]) -> tuple[Selection, dict[str, Flags]]:
        """Return the rows at `point` that are in any of `slices`, and a mask over those rows for each slice."""
        selection = self.select_point(point)
        masks = {slice_: self.compute_slice_mask(selection, slice_) for slice_ in slices}
        in_any_slice = np.logical_or.reduce(list(masks.values()))
        retained = selection.select_items(in_any_slice)
        return retained, {slice_: mask[in_any_slice] for slice_, mask in masks.items()}

    def compute_slice_mask(self, selection: Selection, slice_: str) -> Flags:
        """Return a mask of the rows in `slice_`. Names joined by "&" denote an intersection."""
        return np.logical_and.reduce([self._compute_simple_slice_mask(selection, part) for part in slice_.split("&")])

    def _compute_simple_slice_mask(self, selection: Selection, name: str) -> Flags:
        scenarios, rows = selection
        if name == "all":
            return np.ones(len(rows), bool)
        if name.startswith("sigma="):
            return np.isclose(self.observations.sigma_rad[scenarios], float(name.partition("=")[2]) * DEGREE, rtol=1e-5)
        if name == "steady":
            return self._find_last_change(self.ends[scenarios] - 1) < self.starts[scenarios]
        if name.endswith("-manoeuvre"):
            return (self._find_last_change(rows) < self.starts[scenarios]) == (name == "before-manoeuvre")
        quantity, low, high = build_band_slices(self.scoring)[name]
        return ((low <= self._slice_quantities[quantity]) & (self._slice_quantities[quantity] < high))[scenarios]

    def select_point(self, point: str) -> Selection:
        """Select the rows at `point`, excluding scenarios that end before it."""
        if offset := parse_point_offset(point):
            return self._select_after(self._find_anchor_rows(offset.anchor), offset.seconds)
        if span := parse_point_span(point):
            return self._select_span(span)
        if point not in POOLED_POINTS:
            return Selection(np.arange(self.observations.scenarios), self.ends - 1)
        pool = [self._select_after(self.zig_rows, seconds) for seconds in self.scoring.tracking_s]
        scenarios, rows = (np.concatenate(column) for column in zip(*pool, strict=True))
        if point == "tracking":
            return Selection(scenarios, rows)
        change_rows = self._find_last_change(rows)
        has_settled = self.observations.time_s[rows] - self.observations.time_s[change_rows] >= max(
            self.scoring.settled_after_s, TIME_TOLERANCE_S
        )
        settled = has_settled | (change_rows < self.starts[scenarios])
        return Selection(scenarios[settled], rows[settled])

    def select_between(self, scenarios: Ints, first_rows: Ints, end_rows: Ints) -> Selection:
        """Select the last row at each time, from each scenario's `first_rows` up to its `end_rows`."""
        time_s, row_counts = self.observations.time_s, np.maximum(end_rows - first_rows, 0)
        selection = Selection(np.repeat(scenarios, row_counts), concatenate_ranges(first_rows, row_counts))
        is_last_row = selection.rows == self.ends[selection.scenarios] - 1
        next_time_s = time_s[np.minimum(selection.rows + 1, len(time_s) - 1)]
        return selection.select_items(is_last_row | (next_time_s > time_s[selection.rows]))

    def _select_span(self, span: PointSpan) -> Selection:
        anchors = self._find_anchor_rows(span.anchor)
        first_rows, end_rows = (
            _find_first_rows_after(self.observations.time_s, anchors, self.ends, seconds)
            for seconds in (span.first_s, span.last_s + 2 * TIME_TOLERANCE_S)
        )
        scenarios = np.flatnonzero(first_rows >= 0)
        first_rows = np.maximum(first_rows, self.first_scored_rows)
        end_rows = np.where(end_rows < 0, self.ends, end_rows)
        return self.select_between(scenarios, first_rows[scenarios], end_rows[scenarios])

    def _has_rows_at(self, point: str) -> bool:
        """Return whether any scenario has a row at `point`. A subset is tested first, which nearly always suffices."""
        offset = parse_point_offset(point)
        assert offset
        anchors = self._find_anchor_rows(offset.anchor)
        return any(len(self._select_after(subset, offset.seconds).rows) for subset in (anchors[:1000], anchors))

    def _find_anchor_rows(self, anchor: str) -> Ints:
        """Return each scenario's row for `anchor`, or −1. For `turn`, it is the first row on the new target course."""
        if anchor != "turn":
            return self.zig_rows if anchor == "zig" else self.starts
        turn_rows = self._velocity_changes[1]
        turn_continues = np.append(turn_rows[1:], -1) == self._find_last_simultaneous(turn_rows) + 1
        turn_ends = np.append(turn_rows[~turn_continues], len(self.observations.time_s))
        first_end = turn_ends[np.searchsorted(turn_ends, self.starts)]
        return np.where(first_end < self.ends, first_end, -1)

    def _select_after(self, anchors: Ints, seconds: float) -> Selection:
        rows = _find_first_rows_after(self.observations.time_s, anchors, self.ends, seconds)
        scenarios = np.flatnonzero(rows >= self.first_scored_rows[: len(rows)])
        return Selection(scenarios, self._find_last_simultaneous(rows[scenarios]))

    def _find_last_simultaneous(self, rows: Ints) -> Ints:
        """Return the last row at the time of each of `rows`. Only its estimate includes every simultaneous sensor."""
        if self.observations.sensors is None:
            return rows
        return _find_last_simultaneous_rows(
            self.observations.time_s, rows, self.ends[np.searchsorted(self.starts, rows, side="right") - 1]
        )

    def _find_last_change(self, rows: Ints) -> Ints:
        return self._velocity_changes[0][np.searchsorted(self._velocity_changes[0], rows, side="right") - 1]

    @cached_property
    def _velocity_changes(self) -> tuple[Ints, Ints]:
        """The rows where the target's velocity changes (preceded by a −1 sentinel), and those where its course does."""
        changes, turns = [np.array([-1])], []
        for _, indices in iter_chunks(self.observations):
            start, stop = self.starts[indices[0]], self.ends[indices[-1]]
            vx, vy = self.scenarios.truth.vx_mps[start:stop], self.scenarios.truth.vy_mps[start:stop]
            rows = np.setdiff1d(
                np.flatnonzero((vx[1:] != vx[:-1]) | (vy[1:] != vy[:-1])) + 1, self.starts[indices] - start
            )
            new, old = vx[rows] + 1j * vy[rows], vx[rows - 1] + 1j * vy[rows - 1]
            changes.append(start + rows[abs(new - old) > VELOCITY_TOLERANCE * abs(new)])
            turns.append(start + rows[abs(np.angle(new * old.conj())) > VELOCITY_TOLERANCE])
        return np.concatenate(changes), np.concatenate(turns)

    @cached_property
    def _slice_quantities(self) -> dict[str, Floats]:
        """Each scenario's mean range (km), dropout rate (%) and ownship turn angle (degrees)."""
        (observations, truth), sums = self.scenarios, []
        for _, indices in iter_chunks(observations):
            rows = slice(self.starts[indices[0]], self.ends[indices[-1]])
            chunk = observations.select_rows(rows)
            dropped = np.isnan(chunk.bearing_rad)
            if chunk.sensors:
                dropped &= np.isnan(chunk.sensors.frequency_hz)
            for series in chunk.measurements:
                dropped &= np.isnan(series.value)
            terms = Scenarios(chunk, type(truth)._make(column[rows] for column in truth)).range_m / KM, 100.0 * dropped
            sums.append([np.add.reduceat(term, self.starts[indices] - rows.start) for term in terms])
        range_km, dropout_pct = np.concatenate(sums, axis=1) / observations.lengths
        before, after = (
            observations.own_vx_mps[rows] + 1j * observations.own_vy_mps[rows] for rows in (self.starts, self.zig_rows)
        )
        return {"range": range_km, "dropout": dropout_pct, "turn": abs(np.angle(after * before.conj(), deg=True))}


@kernel
def _find_first_rows_after(time_s: Floats, anchors: Ints, ends: Ints, seconds: float) -> Ints:
    """Return each scenario's first row that is at least `seconds` after its anchor row, or −1."""
    rows = np.empty(len(anchors), np.int64)
    for i in range(len(rows)):
        threshold_s, low, high = time_s[anchors[i]] + seconds - TIME_TOLERANCE_S, anchors[i], ends[i]
        while 0 <= low < high:  # Binary search, because `np.searchsorted` takes half a second to compile.
            middle = (low + high) // 2
            low, high = (middle + 1, high) if time_s[middle] < threshold_s else (low, middle)
        rows[i] = low if 0 <= low < ends[i] else -1
    return rows


@kernel
def _find_last_simultaneous_rows(time_s: Floats, rows: Ints, ends: Ints) -> Ints:
    last_rows = rows.copy()
    for i in range(len(rows)):
        while last_rows[i] + 1 < ends[i] and time_s[last_rows[i] + 1] == time_s[rows[i]]:
            last_rows[i] += 1
    return last_rows

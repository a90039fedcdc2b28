"""Pair the scoring stages of two records, or of two cells, that ran on the same scenarios."""

from collections.abc import Mapping
from itertools import product
from typing import NamedTuple

from tma.engine.descriptions import RecordedStage
from tma.engine.variant_names import get_base_name
from tma.errors import build_refusal
from tma.evidence.records import Record

# The settings of a split and of its ranges that select each scenario's random streams, ship or recording.
_SPLIT_KEYS, _RANGES_KEYS = ("name", "seed", "size"), ("kind", "digest", "shares", "recordings")


class ScoredEstimator(NamedTuple):
    name: str  # With its cell.
    stages: dict[str, RecordedStage]  # Its scoring stages by name, one for each seed.

    @property
    def first_stage(self) -> RecordedStage:
        return next(iter(self.stages.values()))


Pair = tuple[ScoredEstimator, ScoredEstimator]


def pair_records(a: Record, b: Record) -> tuple[list[Pair], list[str]]:
    """Return the pairs on equal data, and notes on the data that only one record scored."""
    groups_a, groups_b = map(_group_by_data, (a, b))
    pairs, notes = [], []
    for in_a, in_b in ((groups_a[digest], groups_b[digest]) for digest in groups_a if digest in groups_b):
        common = [(name, name) for name in in_a if name in in_b]
        unmatched = product((name for name in in_a if name not in in_b), (name for name in in_b if name not in in_a))
        pairs += [(in_a[x], in_b[y]) for x, y in [*common, *unmatched]]
    for side, groups, other_groups in (("A", groups_a, groups_b), ("B", groups_b, groups_a)):
        unpaired = (each for digest, group in groups.items() if digest not in other_groups for each in group.values())
        if splits := sorted({each.first_stage["labels"]["split"] for each in unpaired}):
            notes.append(
                f"The data differ: only {side} scored its {', '.join(splits)}, so there is nothing to pair there."
            )
    return pairs, notes


def pair_cells(a: Record, b: Record, cell_a: Mapping[str, str], cell_b: Mapping[str, str]) -> list[Pair]:
    """Pair each estimator in `cell_a` of `a` with itself in `cell_b` of `b`, at equal values of the other axes."""
    sides: list[dict[tuple[str, ...], ScoredEstimator]] = [{}, {}]
    for side, record, cell in zip(sides, (a, b), (cell_a, cell_b), strict=True):
        for scored in _list_scored_estimators(record):
            labels, stage_cell = scored.first_stage["labels"], scored.first_stage["cell"]
            if all(stage_cell.get(axis, label) == label for axis, label in cell.items()):
                others = (label for axis, label in stage_cell.items() if axis not in cell)
                side[get_base_name(labels["estimator"]), labels["split"], *others] = scored
    pairs = [(x, y) for key, x in sides[0].items() if (y := sides[1].get(key)) and x != y]
    for x, y in pairs:
        streams_x, streams_y = _describe_streams(a, x), _describe_streams(b, y)
        if differing := [key for key in streams_x if streams_x[key] != streams_y[key]]:
            message = f"{x.name} and {y.name} do not share their scenarios: the splits differ in {differing[0]}"
            raise build_refusal("unpaired-cells", message, "Compare their intervals with `tma table`.")
    return pairs


def _describe_streams(record: Record, scored: ScoredEstimator) -> dict[str, object]:
    settings = record.manifest["stages"][scored.first_stage["sources"]["data"]]["settings"]
    return {key: settings.get(key) for key in _SPLIT_KEYS} | {
        key: settings.get("ranges", {}).get(key) for key in _RANGES_KEYS
    }


def _group_by_data(record: Record) -> dict[str, dict[str, ScoredEstimator]]:
    groups: dict[str, dict[str, ScoredEstimator]] = {}
    for scored in _list_scored_estimators(record):
        groups.setdefault(scored.first_stage["inputs"]["data"], {})[scored.name] = scored
    return groups


def _list_scored_estimators(record: Record) -> list[ScoredEstimator]:
    estimators: dict[tuple[str, str], ScoredEstimator] = {}
    for stage_name, stage in record.manifest["stages"].items():
        if "estimates" in stage["sources"]:
            name = "@".join(
                filter(None, (get_base_name(stage["labels"]["estimator"]), "+".join(stage["cell"].values())))
            )
            estimators.setdefault((name, stage["labels"]["split"]), ScoredEstimator(name, {})).stages[stage_name] = (
                stage
            )
    return list(estimators.values())

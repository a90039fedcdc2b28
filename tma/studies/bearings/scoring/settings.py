"""A plan's `scoring` block."""

from dataclasses import MISSING, dataclass
from typing import Literal

from tma.engine.canonical import Json
from tma.plan.document import walk_values
from tma.plan.schema import strip_defaults
from tma.plan.typed_settings import build_dataclass
from tma.studies.bearings.kinds import FUNCTION_SCHEMA
from tma.tracking.settings import Settings, declare_setting
from tma.units import Span

SCORING_SCHEMA = "bearings/scoring.schema.json"
UNRECORDED_LOST_AT = "any_time"  # The rule of a record whose plan has no `lost_at`.
_EDGE_CONSTRAINTS = {"minimum": 0, "max_items": 30, "unique_items": True}


@dataclass(frozen=True, kw_only=True)
class UserMeasure(Settings):
    function: str = declare_setting(
        MISSING, "`f(rows, **settings)` gets `tma.ScoredRows`, and returns an array of values.", ref=FUNCTION_SCHEMA
    )
    settings: Json = declare_setting({}, "Its keyword arguments.")
    per: Literal["row", "run"] = declare_setting(
        "row", "Whether it returns a value for each row, or for each scenario from all of its rows in `run_s`."
    )
    statistic: str = declare_setting(
        "mean", "The default statistic. With `rate` it returns booleans, and the score is the percentage that are true."
    )
    better: Literal["lower", "higher", "neither"] = declare_setting(
        "lower", "Which values are better. A failed estimate gets the worst value, or with `neither` is left out."
    )


@dataclass(frozen=True, kw_only=True)
class Scoring(Settings):
    """Where and how estimates are scored.

    `ProblemProperties.resolve_scoring` supplies the defaults that depend on the problem.
    """

    points: tuple[str, ...] = declare_setting(
        (),
        "`final`, `tracking`, `settled`, or seconds after the zig, the start or the target's first turn: `zig+300`, "
        "`start+90`, `turn+300`. A span such as `start+60..600` or `zig+0..end` pools its rows. "
        "By default, those that suit the problem.",
        min_items=1,
        max_items=50,
        unique_items=True,
        fill_default=False,
    )
    headline: dict[str, str] = declare_setting(
        {},
        "The point at which the result table shows each measure. By default, those that suit the problem.",
        min_properties=1,
        max_properties=16,
        fill_default=False,
    )
    measures: dict[str, UserMeasure] = declare_setting(
        {}, "Measures of your own, by name.", max_properties=16, fill_default=False
    )
    slice: str = declare_setting(
        "all",
        "The slice of the result table, its intervals and the curves. By default, the least noise.",
        fill_default=False,
    )
    whole_track: bool = declare_setting(
        False,
        "Ask for an estimate at every row, from the first. Estimators are then not told where the zig is. "
        "Off unless set.",
        fill_default=False,
    )
    curves: tuple[str, ...] = declare_setting(
        (),
        "More measures to keep against time, such as `position_m.median`, for `tma figure`.",
        max_items=30,
        unique_items=True,
        fill_default=False,
    )
    run_s: Span | None = declare_setting(
        None,
        "The period of `rtams_m` and of lost tracks, in seconds from the start. By default, from the zig or "
        "`score_from_s` to the end.",
        minimum=0,
    )
    lost_above_m: float | None = declare_setting(
        None,
        "A track is lost if it fails, or its position error passes this. By default, if it diverges.",
        exclusive_minimum=0,
    )
    lost_at: Literal["end", "any_time"] = declare_setting(
        "end",
        "When in that period the test for a lost track applies. By default at its `end`, so that a track that is still "
        "converging is not lost.",
        fill_default=False,  # So that it stays absent from a record that predates it.
    )
    leave_out_lost: bool = declare_setting(
        False,
        "Leave lost tracks out of the RMS values and means of tables and figures, which then give their number. Gates, "
        "tuning and `compare` still count them.",
    )
    curve_step_s: float | None = declare_setting(
        None,
        "The step of the curves. By default 60 s for the zig problems, else about a thirtieth of the run.",
        exclusive_minimum=0,
    )
    tracking_s: tuple[float, ...] = declare_setting(
        (300, 600, 900, 1200),
        "The times after the zig that `tracking` pools.",
        exclusive_minimum=0,
        min_items=1,
        max_items=100,
        unique_items=True,
    )
    settled_after_s: float = declare_setting(
        300, "A `tracking` row is `settled` this long after a manoeuvre.", minimum=0
    )
    gross_above_pct: float = declare_setting(50, "A larger range error is gross.", exclusive_minimum=0)
    diverged_above_pct: float = declare_setting(
        100,
        "A run has diverged if it failed, or its position error is over this share of the range.",
        exclusive_minimum=0,
    )
    range_edges_km: tuple[float, ...] = declare_setting(
        (0, 2, 5, 10, 20, 30), "The edges of the slices by mean range.", **_EDGE_CONSTRAINTS
    )
    turn_edges_deg: tuple[float, ...] = declare_setting(
        (0, 60, 90, 180),
        "The edges of the slices by the size of ownship's turn before scoring starts.",
        **_EDGE_CONSTRAINTS,
    )
    dropout_edges_pct: tuple[float, ...] = declare_setting(
        (0, 5, 100), "The edges of the slices by the share of dropped bearings.", **_EDGE_CONSTRAINTS
    )
    # These are derived from the problem, and cannot be set in a plan.
    curve_from: str = "start"
    wanders: bool = False
    recordings: int | None = None
    process_noise_m2_s3: float = 0.0


def get_claimed_scoring(plan_settings: Json) -> Json:
    """Return the scoring settings that enter claims. `lost_at` does so only if a gate or a tuning reads `lost_pct`."""
    claim = strip_defaults(plan_settings["scoring"], SCORING_SCHEMA)
    criteria = walk_values([plan_settings["evaluations"], plan_settings["tuning"]])
    reads_lost_pct = any(isinstance(value, str) and value.startswith("lost_pct") for _, value in criteria)
    if not reads_lost_pct or claim.get("lost_at") == UNRECORDED_LOST_AT:
        claim.pop("lost_at", None)
    for measure in claim.get("measures", {}).values():  # A stage claims the user code that it runs separately.
        del measure["function"]
        measure.pop("settings", None)
    return claim


def build_scoring(settings: Json) -> Scoring:
    return build_dataclass(Scoring, settings)

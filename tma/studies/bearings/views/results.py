"""One split's results in a record, with the quantities derived from them and the notes that qualify them."""

import math
from collections.abc import Iterator
from functools import cached_property

from scipy.special import chdtri

from tma.engine.canonical import Json
from tma.engine.variant_names import get_base_name, is_replica
from tma.errors import build_refusal
from tma.evidence.records import Record
from tma.evidence.result_formats import MetricRow
from tma.plan.schema import fill_defaults
from tma.report.tables import find_headline_columns, format_row_name, get_column_key
from tma.stats.statistic_names import MEAN_STATISTICS
from tma.studies.bearings.estimator_traits import get_estimator_traits
from tma.studies.bearings.planning.estimators import BOUND_NAME, is_causal
from tma.studies.bearings.planning.problem_properties import ProblemProperties
from tma.studies.bearings.scenarios.prior_settings import is_about_truth
from tma.studies.bearings.scoring.names import (
    EFFICIENCY,
    Measure,
    Metric,
    list_metrics,
    parse_measure,
    parse_point_offset,
    suggest_measure,
)
from tma.studies.bearings.scoring.settings import build_scoring

MEMORY_SLICES = ("turn-recall", "turn-response")


class CurveRow(MetricRow):
    time_s: float


def is_average(measure: Measure) -> bool:
    """Return whether `leave_out_lost` applies to `measure`."""
    return measure.statistic in MEAN_STATISTICS or measure.metric == EFFICIENCY


class SplitResults:
    def __init__(self, record: Record, name: str) -> None:
        self.record, self.name = record, name
        self.rows = [
            row
            for row in record.metrics
            if row["split"] == name and row["slice"] not in MEMORY_SLICES and not is_replica(row["estimator"])
        ]
        stages = record.manifest["stages"].values()
        self.score_stages = [
            s for s in stages if s["labels"].get("split") == name and "engagements.json" in s["recorded"]
        ]
        self.point = next((column[1] for column in find_headline_columns(self.rows)), "final")
        # A sweep can change the main slice, so it is looked up by each row's cell.
        self.main_slice_by_cell = {
            "+".join(stage["cell"].values()): stage["settings"]["slice"] for stage in self.score_stages
        }
        self.main_slice = next(iter(self.main_slice_by_cell.values()), "all")
        self.scoring = self.score_stages[0]["settings"]

    @cached_property
    def metrics(self) -> dict[str, Metric]:
        """The metrics that a view may ask for: the built-in ones, the user's, and the efficiency."""
        scorings = (build_scoring({"measures": stage["settings"].get("measures", {})}) for stage in self.score_stages)
        metrics = {name: metric for scoring in scorings for name, metric in list_metrics(scoring).items()}
        return metrics | {EFFICIENCY: Metric("rate", "higher")}

    def parse_measure(self, name: str) -> Measure:
        if fix := suggest_measure(name, self.metrics):
            raise build_refusal("unknown-reference", f"expected a measure, found '{name}'", fix)
        return parse_measure(name, self.metrics)

    def get_default_point(self, measure: Measure) -> str:
        """Return the point of `measure` in the result table, or else that of the table's first column."""
        headline = (column[1] for column in find_headline_columns(self.rows) if column[2:] == measure)
        return next(headline, "final" if self.metrics[measure.metric].per == "run" else self.point)

    def is_main_row(self, row: MetricRow) -> bool:
        return row["slice"] == self.main_slice_by_cell.get(row["cell"], self.main_slice)

    @cached_property
    def cells(self) -> list[Json]:
        """Each cell's settings."""
        return [fill_defaults(cell["settings"], "bearings/plan.schema.json") for cell in self.record.plan["cells"]]

    @cached_property
    def main_rows(self) -> list[MetricRow]:
        """The rows of the main slice, and the efficiency rows derived from them."""
        rows = [row for row in self.rows if self.is_main_row(row)]
        return rows + list(self._compute_efficiencies(rows))

    def select_curve_rows(self, rows: list[MetricRow]) -> list[CurveRow]:
        """Return the `rows` at curve points, each with `time_s` added."""
        on_curve = (row for row in rows if row["point"].startswith(f"{self.scoring['curve_from']}+"))
        return [{**row, "time_s": offset.seconds} for row in on_curve if (offset := parse_point_offset(row["point"]))]

    def _compute_efficiencies(self, rows: list[MetricRow]) -> Iterator[MetricRow]:
        """Yield the bound as a percentage of the RMS position error. For a smoother, it applies only at `final`."""
        errors = [row for row in rows if get_column_key(row)[2:] == ("position_m", "rms") and row["value"] > 0]
        bounds = {(row["point"], row["cell"]): row["value"] for row in errors if row["estimator"] == BOUND_NAME}
        cells = {cell: set(cell.split("+")) - {""} for _, cell in bounds}
        causal = {name: all(is_causal(cell, name) for cell in self.cells) for name in {r["estimator"] for r in errors}}
        for row in errors:
            bound_cell = next((cell for cell, labels in cells.items() if labels <= set(row["cell"].split("+"))), None)
            bound = math.inf if bound_cell is None else bounds.get((row["point"], bound_cell), math.inf)
            if (
                row["estimator"] != BOUND_NAME
                and bound < math.inf
                and (causal[row["estimator"]] or row["point"] == "final")
            ):
                yield _convert_to_efficiency(row, bound)

    @cached_property
    def cpu_time_ms(self) -> dict[str, float]:
        """The CPU time per scenario, by estimator, under its last seed. It is not recorded for networks."""
        by_estimator = {}
        for score in self.score_stages:
            source = self.record.manifest["stages"][score["sources"]["estimates"]]
            for timing in map(self.record.read, source["recorded"].values()):
                name = format_row_name(
                    {"estimator": get_base_name(score["labels"]["estimator"]), "cell": "+".join(score["cell"].values())}
                )
                by_estimator[name] = 1000 * timing["cpu_seconds"] / timing["scenarios"]
        return by_estimator

    @cached_property
    def problems(self) -> list[ProblemProperties]:
        return [ProblemProperties(cell["dataset"]["splits"][self.name]["ranges"]) for cell in self.cells]

    @property
    def state_sizes(self) -> list[int]:
        """The distinct state sizes of the cells. A consistent estimator's mean NEES equals its state size."""
        return sorted({problem.state_size for problem in self.problems})

    def get_state_size(self, row: MetricRow) -> int:
        """Return the state size of the problem that `row` was scored on."""
        return self._state_size_by_cell[row["cell"]]

    def format_dimensions(self, state_size: int) -> str:
        """Return a suffix such as " in 3D", or an empty string if all cells have the same state size."""
        return f" in {state_size // 2}D" * (len(self.state_sizes) > 1)

    @cached_property
    def _state_size_by_cell(self) -> dict[str, int]:
        """A stage's cell has only the labels of the sweep axes that it depends on."""
        return {
            "+".join(stage["cell"].values()): problem.state_size
            for cell, problem in zip(self.record.plan["cells"], self.problems, strict=True)
            for stage in self.score_stages
            if stage["cell"].items() <= cell["labels"].items()
        }

    @property
    def has_prior_about_truth(self) -> bool:
        return any(is_about_truth(problem.prior) for problem in self.problems)

    @property
    def prior_note(self) -> str:
        if not any(problem.prior for problem in self.problems):
            return ""
        estimators = self.cells[0]["estimators"]
        names = dict.fromkeys(get_base_name(s["labels"]["estimator"]) for s in self.score_stages)
        with_prior = [name for name, estimator in estimators.items() if get_estimator_traits(estimator).takes_prior]
        without_prior = [name for name in names if name not in with_prior]
        caveat = ", which is drawn about the truth for each run and so flatters them" * self.has_prior_about_truth
        return (
            f"Filters are given the problem's prior{caveat}."
            + f" These are not: {', '.join(without_prior)}." * bool(without_prior)
        )

    @property
    def bound_note(self) -> str:
        if reason := next(filter(None, (problem.no_bound_reason for problem in self.problems)), None):
            return f"There is no bound, because {reason}."
        problem = self.problems[0]
        parts = ["the prior"] * bool(problem.prior) + ["the process noise"] * bool(problem.process_noise_m2_s3)
        name = f"the posterior Cramér-Rao bound, with {' and '.join(parts)}" if parts else "the Cramér-Rao bound"
        return f"{BOUND_NAME} is {name}." + " There is none once the target has manoeuvred." * problem.has_legs

    @property
    def exclusion_note(self) -> str:
        """A note on which runs the RMS values and means include."""
        if "leave_out_lost" not in self.scoring:
            return "In this record, RMS values and means leave out the runs that have diverged at each time."
        if self.scoring["leave_out_lost"]:
            return "RMS values and means leave out lost tracks."
        return "RMS values count every run, so one failed estimate makes them infinite."

    def list_caveats(self, measure: Measure) -> list[str]:
        """Return the notes that a figure or a table of `measure` must carry."""
        notes = ["The prior is drawn about the truth."] * self.has_prior_about_truth
        return notes + [self.exclusion_note] * (is_average(measure) and self.scoring.get("leave_out_lost", True))

    @property
    def lost_track_note(self) -> str:
        limit_m, period_s = self.scoring.get("lost_above_m"), self.scoring.get("run_s")
        limit = f"{limit_m:,g} m" if limit_m else f"{self.scoring['diverged_above_pct']:g}% of the range"
        if self.scoring.get("lost_at") == "end":
            end = f"{period_s[1]:,g} s, or the end if that is sooner" if period_s else "the end"
            return f"A track is lost if it has failed, or is off by more than {limit}, at {end}."
        period = (
            f"from {period_s[0]:,g} s to {period_s[1]:,g} s" if period_s else "from where the problem starts scoring"
        )
        return f"A track is lost if it fails, or is off by more than {limit}, at any time {period}."


def list_scored_splits(record: Record) -> list[str]:
    return list(dict.fromkeys(row["split"] for row in record.metrics if row["slice"] not in MEMORY_SLICES))


def _convert_to_efficiency(row: MetricRow, bound_m: float) -> MetricRow:
    """Return `bound_m` as a percentage of the errors in `row`. The division swaps the limits of each interval."""

    def divide_bound(error_m: float) -> float:
        return 100 * bound_m / error_m if error_m else math.nan

    return row | {
        "metric": EFFICIENCY,
        "statistic": "rate",
        "value": divide_bound(row["value"]),
        "lower": divide_bound(row["upper"]),
        "upper": divide_bound(row["lower"]),
        "band_lower": divide_bound(row["band_upper"]),
        "band_upper": divide_bound(row["band_lower"]),
        "seed_sd": divide_bound(row["value"]) * row["seed_sd"] / row["value"],
    }


def compute_nees_band(run_count: float, state_size: int) -> tuple[float, float]:
    """Return the 95% interval of the mean NEES over `run_count` runs, for a consistent estimator's Gaussian errors."""
    lower, upper = chdtri(state_size * run_count, [0.975, 0.025]) / run_count
    return float(lower), float(upper)

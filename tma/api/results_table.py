"""A record's per-scenario results as a DataFrame."""

import warnings
from collections.abc import Sequence
from typing import Literal

import pandas as pd

from tma.api.output_rebuild import rebuild_outputs
from tma.api.paths import AnyPath
from tma.api.records import verify_bearings_record
from tma.engine.descriptions import RecordedStage
from tma.engine.listener import Listener
from tma.engine.variant_names import get_base_name
from tma.errors import build_refusal, suggest_choice
from tma.studies.bearings.scoring.scenario_columns import build_scenario_columns
from tma.studies.bearings.scoring.scorer import Scorer


def results(
    experiment: AnyPath,
    *,
    estimator: str | None = None,
    split: str | None = None,
    points: Sequence[str] | str | None = None,
    run_code: bool = False,
    jobs: int | None = None,
    listener: Listener | None = None,
) -> pd.DataFrame:
    """Return a record's estimate, truth and errors for each scenario.

    Estimates that are missing from the store are recomputed from the recorded weights and code.

    Args:
        experiment: The record's directory, such as `experiments/starter/001-3fa94c1e`.
        estimator: Only this estimator, with all of its seeds. By default, all.
        split: Only this split. By default, all.
        points: Scoring points such as "final" or "zig+300", or "all" for every scored row. By default, the record's.
        run_code: Run the record's code even if it is not the current workspace's own.
        jobs: The number of cores to use. By default, all.
        listener: Receives progress events and messages.

    Returns:
        A row for each `estimator`, `split`, `cell`, `point` and `scenario`. It has `time_s`; the estimate's `range_m`,
        `bearing_deg`, `course_deg` and `speed_kt`; the same with the prefix `true_`; `converged` and `range_sd_m`; the
        errors, which are infinite for a failed estimate; and any user measures.

    Example:
        >>> table = tma.results(record_path, estimator="imm", points="final")
        >>> list(table.columns[-4:])
        ['range_error_pct', 'course_error_deg', 'speed_error_kt', 'position_error_m']
    """
    record = verify_bearings_record(experiment, "Read its results from `metrics`.")
    scores = [stage for stage in record.manifest["stages"].values() if "estimates" in stage["sources"]]
    scores = _filter_by_label(_filter_by_label(scores, "estimator", estimator), "split", split)
    directories, notes = rebuild_outputs(
        record, {name for stage in scores for name in stage["sources"].values()}, jobs, listener, run_code=run_code
    )
    for note in notes:
        warnings.warn(note, stacklevel=2)
    tables = []
    for stage in scores:
        data, estimates = (directories[stage["sources"][alias]] for alias in ("data", "estimates"))
        stage_points = [points] if isinstance(points, str) else points or stage["settings"]["points"]
        labels = {**stage["labels"], "cell": "+".join(stage["cell"].values())}
        scorer = Scorer.from_directories(data, stage["settings"], {"it": estimates})
        tables += [pd.DataFrame(labels | build_scenario_columns(scorer, "it", point)) for point in stage_points]
    return pd.concat(tables, ignore_index=True).astype(
        dict.fromkeys(("estimator", "split", "cell", "point"), "category")
    )


def _filter_by_label(
    scores: list[RecordedStage], label: Literal["estimator", "split"], requested: str | None
) -> list[RecordedStage]:
    """The name of an estimator with seeds matches each of its replicas."""
    if matching := [s for s in scores if requested in (None, s["labels"][label], get_base_name(s["labels"][label]))]:
        return matching
    fix = suggest_choice(requested or "", (stage["labels"][label] for stage in scores))
    raise build_refusal("unknown-reference", f"expected a scored {label}, found {requested!r}", fix)

"""Compare the settings of two records or two cells and, on shared scenarios, their paired per-scenario errors."""

from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from tma.api.output_rebuild import rebuild_outputs
from tma.api.paths import AnyPath
from tma.api.records import load_recorded_plan, verify
from tma.api.score_pairs import Pair, ScoredEstimator, pair_cells, pair_records
from tma.engine.cache_keys import diff_settings, filter_user_files
from tma.engine.canonical import Json
from tma.engine.job import import_object
from tma.engine.listener import Listener
from tma.engine.reuse import describe_changed_variables, get_library_versions
from tma.errors import build_refusal
from tma.evidence.records import Record
from tma.evidence.result_formats import CheckDefinition, PairedRatio
from tma.report.cells import list_axis_labels, parse_cell
from tma.report.summary import build_comparison_tables, render_tables_html
from tma.stats import metric_samples
from tma.stats.gates import evaluate_check
from tma.stats.seeds import AnySample, pool_samples

CONFIDENCE = 0.95
_DERIVED_KEYS = ("pipeline", "network", "gates", "trials", "criterion", "others", "players")


class Comparison(NamedTuple):
    """The outcome of `compare`. A notebook displays it as tables.

    Attributes:
        settings: For each setting that differs: its dotted path, its value in A and its value in B.
        ratios: A dict for each pair of estimators and measure, with `a`, `b`, `split`, `slice`, `measure`, `point`,
            `value_a`, `value_b` and `n`. `value` is B's over A's, and `lower` and `upper` are its paired 95% interval.
        notes: What could not be paired, and other qualifications.
    """

    settings: list[tuple[str, Any, Any]]
    ratios: list[PairedRatio]
    notes: list[str]

    def _repr_html_(self) -> str:
        return render_tables_html(build_comparison_tables(self.settings, self.ratios), self.notes)


def compare(
    a: AnyPath,
    b: AnyPath | None = None,
    *,
    cells: tuple[str, str] | None = None,
    run_code: bool = False,
    jobs: int | None = None,
    listener: Listener | None = None,
) -> Comparison:
    """Compare two records, or two cells of a sweep, without training.

    Estimators with the same name are paired. Between records, each remaining one of `a` is also paired with each
    remaining one of `b`. Missing estimates are recomputed.

    Args:
        a: A record's directory.
        b: Another record's directory. With `cells`, it is `a` by default.
        cells: A cell of each, such as ("units=8", "units=16").
        run_code: Run the record's code even if it is not the current workspace's own.
        jobs: The number of cores to use. By default, all.
        listener: Receives progress events and messages.

    Returns:
        The settings that differ and, where the scenarios are the same, paired ratios of the errors.

    Example:
        >>> path = plan_path.with_name("variant.yaml")
        >>> _ = path.write_text("{extends: starter.yaml, id: variant, estimators: {imm: {noise_inflation: 1}}}")
        >>> tma.compare(record_path, tma.apply(path, page=False).experiment).settings
        [('estimators.imm.noise_inflation', 8, 1)]
    """
    if b is None and cells is None:
        raise build_refusal("missing-key", "expected a second record or two cells, found neither", "Use --cells A B.")
    records = verify(a), verify(a if b is None else b)
    if len(studies := dict.fromkeys(record.plan["study"] for record in records)) > 1:
        message = f"expected records of one study, found {' and '.join(studies)}"
        raise build_refusal("other-study", message, "Compare records of one study.")
    if cells:
        labels = [parse_cell(text, list_axis_labels(record)) for text, record in zip(cells, records, strict=True)]
        if labels[0].keys() != labels[1].keys():
            raise build_refusal(
                "unpaired-cells", f"expected two values of the same settings, found {' and '.join(cells)}"
            )
        pairs = pair_cells(*records, *labels)
        notes = ["No score depends on these cells, so there is nothing to pair."] * (not pairs)
        settings_a, settings_b = map(_get_cell_settings, records, labels)
    else:
        (pairs, notes), (settings_a, settings_b) = pair_records(*records), map(_get_comparable_settings, records)
    differences = diff_settings(settings_a, settings_b)
    settings = [difference for difference in differences if not set(difference[0].split(".")) & set(_DERIVED_KEYS)]
    library_differences, variable_notes = _diff_user_stages(*records)
    rebuilt = [
        rebuild_outputs(
            record, {name for pair in pairs for name in _list_inputs(pair[side])}, jobs, listener, run_code=run_code
        )
        for side, record in enumerate(records)
    ]
    notes += variable_notes + [note for outputs in rebuilt for note in outputs.notes] + _list_measure_notes(pairs)
    build_sampler = import_object(load_recorded_plan(records[0]).study.sampler)
    directories = [each.directories for each in rebuilt]
    ratios = [ratio for pair in pairs for ratio in _compute_ratios(build_sampler, pair, directories)]
    return Comparison(settings + library_differences, ratios, notes)


def _get_cell_settings(record: Record, labels: Mapping[str, str]) -> Json:
    settings = next(cell["settings"] for cell in record.plan["cells"] if labels.items() <= cell["labels"].items())
    return {key: value for key, value in settings.items() if key not in ("id", "description")}


def _get_comparable_settings(record: Record) -> Json:
    cells = {"+".join(cell["labels"].values()): cell["settings"] for cell in record.plan["cells"]}
    first_cell = next(iter(cells.values()))
    sweep = {
        name: {path: new for path, _, new in diff_settings(first_cell, cell)} for name, cell in list(cells.items())[1:]
    }
    return {key: value for key, value in first_cell.items() if key not in ("id", "description")} | {"sweep": sweep}


def _diff_user_stages(a: Record, b: Record) -> tuple[list[tuple[str, Any, Any]], list[str]]:
    """Return the differing versions of the libraries that user code imported, and notes on its variables."""
    stages_a, stages_b = ({n: s for n, s in record.manifest["stages"].items() if "reads" in s} for record in (a, b))
    old, new = (
        {name: version for stage in stages.values() for name, version in get_library_versions(stage).items()}
        for stages in (stages_a, stages_b)
    )
    libraries = [(f"libraries.{name}", old[name], new[name]) for name in old if new.get(name, old[name]) != old[name]]
    changes = {
        change
        for name in stages_a.keys() & stages_b
        for change in describe_changed_variables(stages_a[name]["reads"], stages_b[name]["reads"])
    }
    return libraries, [f"From A to B, {change}." for change in sorted(changes)]


def _get_user_measures(scored: ScoredEstimator) -> Json:
    return scored.first_stage["settings"].get("measures", {})


def _list_inputs(scored: ScoredEstimator) -> list[str]:
    """Return the stages whose outputs give its samples. Those of user measures are stored by its scoring stages."""
    sources = [source for stage in scored.stages.values() for source in stage["sources"].values()]
    return [*sources, *(scored.stages if _get_user_measures(scored) else ())]


def _list_measure_notes(pairs: list[Pair]) -> list[str]:
    with_measures = (pair for pair in pairs if all(map(_get_user_measures, pair)))
    definitions = (
        [(_get_user_measures(each), filter_user_files(each.first_stage["code"])) for each in pair]
        for pair in with_measures
    )
    note = "The code or settings of the records' own measures differ. Each record's values are from its own."
    return [note] * any(a != b for a, b in definitions)


def _compute_ratios(
    build_sampler: Callable[..., Any], pair: Pair, directories: list[dict[str, Path]]
) -> Iterator[PairedRatio]:
    """Yield the paired ratio B/A for each headline measure of A that B has too.

    On equal data, both are scored by the settings of A. Otherwise each has its own, whose slice exists in its data.
    """
    (a, b), scoring = pair, pair[0].first_stage["settings"]
    has_equal_data = a.first_stage["inputs"]["data"] == b.first_stage["inputs"]["data"]
    scorings = scoring, scoring if has_equal_data else b.first_stage["settings"] | {"measures": _get_user_measures(a)}
    samplers = [_open_sampler(build_sampler, *side) for side in zip(pair, scorings, directories, strict=True)]
    check: CheckDefinition = {
        "kind": "ratio",
        "against": a.name,
        "rule": "below",
        "limit": 1,
        "effect": "reports",
        "min_scenarios": 0,
    }
    for measure, point in scoring["headline"].items():
        sides = [sampler(measure, point) for sampler in reversed(samplers)]
        if measure.partition(".")[0] in _get_user_measures(a) and not all(len(side.units) for side in sides):
            continue
        result = evaluate_check(check, sides, CONFIDENCE)
        yield {
            "a": a.name,
            "b": b.name,
            "split": a.first_stage["labels"]["split"],
            "slice": scoring["slice"],
            "measure": measure,
            "point": point,
            "value_a": result["sides"][1],
            "value_b": result["sides"][0],
            "value": result["value"],
            "lower": result["lower"],
            "upper": result["upper"],
            "n": result["n"],
        }


def _open_sampler(
    build_sampler: Callable[..., Any], scored: ScoredEstimator, scoring: Json, directories: dict[str, Path]
) -> Callable[[str, str], AnySample]:
    """Return a function from a measure and a point to the sample of `scored`, over its seeds if it has any."""
    estimates = {name: directories[stage["sources"]["estimates"]] for name, stage in scored.stages.items()}
    compute_sample = build_sampler(directories[scored.first_stage["sources"]["data"]], scoring, estimates)
    stored = {name: directories[name] for name in scored.stages} if _get_user_measures(scored) else {}
    read_sample = metric_samples.build_sampler(None, scoring, stored)

    def get_sample(measure: str, point: str) -> AnySample:
        sampler = read_sample if measure.partition(".")[0] in scoring.get("measures", {}) else compute_sample
        return pool_samples([sampler(name, measure, point, scoring["slice"]) for name in scored.stages])

    return get_sample

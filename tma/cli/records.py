"""The commands that take a record, and the workspace maintenance commands."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import tma
from tma.cli.output import EXIT_GATE_NOT_PASSED, EXIT_OK, AsJson, Jobs, print_json, print_table, reject_nan
from tma.errors import Diagnostic, Refusal, format_path

if TYPE_CHECKING:
    from tma.evidence.records import Record

Experiment = Annotated[Path, typer.Argument(help="A record's directory, such as experiments/i2a/001-3fa94c1e.")]
DirectoryArgument = Annotated[Path, typer.Argument(help="A directory in the workspace.", exists=True, file_okay=False)]


def verify(
    experiments: Annotated[list[Path], typer.Argument(help="Records' directories.")], as_json: AsJson = False
) -> None:
    """Check that records are undamaged, and that each result traces back to the pinned data."""
    from tma.api.records import find_test_conflicts

    diagnostics: list[Diagnostic] = []
    records = []
    for experiment in experiments:
        try:
            records.append(tma.verify(experiment))
        except Refusal as refusal:
            diagnostics += refusal.problems
    if diagnostics:
        raise Refusal(*diagnostics)
    conflicts = find_test_conflicts(records)
    if as_json:
        notes = {format_path(r.folder): _format_conflicts(c) for r, c in zip(records, conflicts, strict=True) if c}
        print_json({"verified": [format_path(r.folder) for r in records]} | ({"conflicts": notes} if notes else {}))
        return
    for record, record_conflicts in zip(records, conflicts, strict=True):
        counts = len(record.manifest["files"]) + 1, len(record.manifest["stages"])
        print(f"{format_path(record.folder)}: ok ({counts[0]} files, {counts[1]} stages)")
        print("".join(f"  {line}\n" for line in _format_conflicts(record_conflicts)), end="")


def _format_conflicts(conflicts: list[Diagnostic]) -> list[str]:
    return [f"{conflict.code}: {conflict.message}" for conflict in conflicts]


def reproduce(
    experiment: Experiment,
    tolerance: Annotated[
        float, typer.Option(min=0, callback=reject_nan, help="The fraction by which a value may differ.")
    ] = 0.05,
    jobs: Jobs = None,
    as_json: AsJson = False,
) -> None:
    """Run a record again from an empty store, and compare. Exits with 3 if the result is different."""
    from tma.cli.progress import install_stop_handlers, show_progress

    with show_progress() as listener:
        result = tma.reproduce(
            experiment, tolerance=tolerance, jobs=jobs, listener=listener, stop=install_stop_handlers()
        )
    if as_json:
        print_json({"outcome": result.outcome, "tolerance": tolerance, "differences": result.differences})
    else:
        rule = f" (each figure of the result table inside its interval, or within {100 * tolerance:g}%)"
        print(
            "\n".join(
                [
                    *result.differences,
                    f"{format_path(experiment)}: {result.outcome}" + rule * (result.outcome == "within tolerance"),
                ]
            )
        )
    raise typer.Exit(EXIT_GATE_NOT_PASSED if result.outcome == "different" else EXIT_OK)


def list_(folder: DirectoryArgument = Path(), as_json: AsJson = False) -> None:
    """List the workspace's records."""
    from tma.api.records import find_test_conflicts

    records = tma.list_experiments(folder)
    summaries = list(map(_summarise_record, records, find_test_conflicts(records)))
    if as_json:
        print_json({"experiments": summaries})
    elif summaries:
        print_table("", list(summaries[0]), [list(summary.values()) for summary in summaries])
    else:
        print("There are no records yet. `tma apply PLAN` makes one.")


def _summarise_record(record: "Record", conflicts: list[Diagnostic]) -> dict[str, str]:
    from tma.report.tables import format_outcome, format_verdict_name

    try:
        environment, verdicts = record.manifest["environment"], [v for v in record.verdicts if "roles" in v]
        created = record.manifest["created"][:16].replace("T", " ")
        commit = (environment["git_commit"] or "-")[:8] + " (dirty)" * bool(environment["git_dirty"])
        outcome = "\n".join(f"{format_verdict_name(verdict)}: {format_outcome(verdict)}" for verdict in verdicts)
        if reproductions := [spend for spend in record.spends.values() if spend["reproduction_of"]]:
            outcome += " (a divergence)" if any(spend["diverges"] for spend in reproductions) else " (a reproduction)"
        outcome = "\n".join(filter(None, [outcome, *_format_conflicts(conflicts)]))
    except (OSError, ValueError, KeyError, TypeError, AttributeError):
        created, commit, outcome = "-", "-", "damaged: run `tma verify` on it"
    return {"experiment": format_path(record.folder), "created": created, "commit": commit, "verdicts": outcome}


def gc(
    folder: DirectoryArgument = Path(),
    everything: Annotated[bool, typer.Option("--all", help="Also remove what the latest runs used.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="List the entries, and delete nothing.")] = False,
    as_json: AsJson = False,
) -> None:
    """Remove from the store what no plan's latest runs used. Records and running stages are never touched."""
    garbage = tma.gc(folder, everything=everything, dry_run=dry_run)
    sizes = {format_path(path): size for path, size in garbage}
    if as_json:
        print_json({"dry_run": dry_run, "bytes": sizes})
        return
    print("".join(f"{size / 1e6:10.1f} MB  {path}\n" for path, size in sizes.items() if dry_run), end="")
    print(f"{'Would remove' if dry_run else 'Removed'} {len(sizes)} items, {sum(sizes.values()) / 1e6:,.1f} MB.")

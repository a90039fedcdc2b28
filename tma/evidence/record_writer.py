"""Write the record of a finished run."""

import csv
import io
import shutil
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import cast

from tma.engine.builder import StageOutcome
from tma.engine.canonical import (
    Json,
    encode_json,
    hash_bytes,
    normalise_json,
    read_json,
    shorten_digest,
    write_atomically,
)
from tma.engine.descriptions import RecordedStage
from tma.engine.interpreter import Interpreter
from tma.evidence.formats import ManifestContent, Spend, SpendStatus
from tma.evidence.records import (
    METRIC_COLUMNS,
    RECORD_VERSION,
    SCHEMA_VERSION,
    VIEW_FILES,
    Record,
    format_current_time,
    has_only_views,
)
from tma.evidence.result_digests import collect_evidence, compare_evidence
from tma.evidence.result_formats import RunMetricRow, Verdict, apply_first_verdict
from tma.evidence.seals import compute_record_digest, seal_manifest
from tma.evidence.source_snapshots import collect_source_snapshots
from tma.evidence.usage_log import UsageLog
from tma.evidence.verification import load_verified_record

_GIT_CONFIG_FILES = {
    ".gitattributes": "# Records are hashed byte for byte, so git must not convert their line endings.\n* -text\n",
    ".gitignore": "".join(f"{name}\n" for name in (*VIEW_FILES, ".draft/")),
}
_UNIGNORE_ALL = b"# The record needs these files, whatever git ignores elsewhere.\n!*\n__pycache__/\n"


def read_metric_rows(outcomes: Iterable[StageOutcome]) -> list[RunMetricRow]:
    rows = []
    for outcome in (outcome for outcome in outcomes if "metrics.json" in outcome.entry.files):
        labels = {**outcome.request.stage.labels, "cell": outcome.request.stage.cell_name}
        rows += [row | labels for row in read_json(outcome.entry.directory / "metrics.json")]
    return rows


def read_verdicts(outcomes: Iterable[StageOutcome]) -> list[Verdict]:
    verdicts = []
    for outcome in (outcome for outcome in outcomes if "verdict.json" in outcome.entry.files):
        stage = outcome.request.stage
        labels = {"schema_version": SCHEMA_VERSION, **stage.labels, "cell": stage.cell_name, "stage": stage.name}
        verdicts.append(cast(Verdict, labels | read_json(outcome.entry.directory / "verdict.json")))
    return verdicts


def write_record(
    interpreter: Interpreter, outcomes: Mapping[str, StageOutcome], plan: Json, log: UsageLog, spends: list[Spend]
) -> tuple[Record, list[SpendStatus]]:
    """Return the record of `outcomes` and the status of each spend. An existing record with equal digest is reused."""
    context = interpreter.builder.context
    stages: dict[str, RecordedStage] = normalise_json(
        {name: _describe_outcome(outcome) for name, outcome in outcomes.items()}
    )
    files = {"plan.json": encode_json(plan)}
    digest = compute_record_digest(stages, hash_bytes(files["plan.json"]))
    plan_directory = context.workspace / "experiments" / context.plan_id
    with context.store.get_lock("records"):
        for directory in filter(has_only_views, plan_directory.glob("[0-9]*-*/")):
            shutil.rmtree(directory)
        verdicts, spend_statuses = _finalise_verdicts(stages, read_verdicts(outcomes.values()), log, spends)
        if existing := sorted(plan_directory.glob(f"[0-9]*-{shorten_digest(digest)}")):
            record = load_verified_record(existing[0])
        else:
            files["metrics.csv"] = _encode_metrics_csv(read_metric_rows(outcomes.values()))
            files |= collect_source_snapshots(
                [outcome.request for outcome in outcomes.values()],
                interpreter.resolver.key_builder,
                interpreter.listener,
            )
            for name, outcome in outcomes.items():
                for output, path in outcome.request.stage.recorded_paths.items():
                    files[path] = (
                        verdicts[name] if name in verdicts else (outcome.entry.directory / output).read_bytes()
                    )
            manifest: ManifestContent = {
                "schema_version": RECORD_VERSION,
                "id": context.plan_id,
                "digest": digest,
                "created": format_current_time(),
                "environment": {**interpreter.builder.environment, "jobs": interpreter.builder.backend.core_count},
                "spends": spend_statuses,
                "files": {path: hash_bytes(content) for path, content in files.items()},
                "stages": stages,
            }
            files["manifest.json"] = encode_json(seal_manifest(manifest))
            numbers = [
                int(directory.name.partition("-")[0]) for directory in plan_directory.glob("[0-9][0-9][0-9]*-????????")
            ]
            record = _write_record_directory(
                files, plan_directory / f"{max(numbers, default=0) + 1:03}-{shorten_digest(digest)}"
            )
        for spend in spends:
            log.add_evidence(spend["name"], record)
    return record, spend_statuses


def _finalise_verdicts(
    stages: Mapping[str, RecordedStage], verdicts: list[Verdict], log: UsageLog, spends: list[Spend]
) -> tuple[dict[str, bytes], list[SpendStatus]]:
    """Return the encoded verdicts by stage, and the spend statuses. Test verdicts get `earlier_attempts`."""
    by_stage = {verdict["stage"]: verdict for verdict in verdicts}
    spend_statuses: list[SpendStatus] = []
    for spend in spends:
        first_evidence = log.get_first_evidence(spend["name"])
        comparison = compare_evidence(first_evidence, collect_evidence(spend["name"], stages, verdicts))
        spend_statuses.append({"name": spend["name"], "fingerprint": spend["fingerprint"], **comparison})
        for attempt in spend["attempts"]:
            verdict = by_stage[attempt["stage"]] | {"earlier_attempts": attempt["earlier"]}
            if spend["ship_reuse"]:
                verdict["ship_reuse"] = spend["ship_reuse"]
            by_stage[attempt["stage"]] = apply_first_verdict(
                verdict, first_evidence["verdicts"] if first_evidence else {}
            )
    return {name: encode_json(verdict) for name, verdict in by_stage.items()}, spend_statuses


def _describe_outcome(outcome: StageOutcome) -> RecordedStage:
    stage = outcome.request.stage
    return {
        "key": outcome.request.key,
        "digest": outcome.entry.digest,
        "status": outcome.status,
        "origin": outcome.entry.origin,
        "seconds": round(outcome.seconds, 2),
        "threads": stage.threads or 1,
        "revisions": dict(stage.revisions),
        **outcome.request.description,
        "sources": dict(stage.inputs),
        "outputs": outcome.entry.files,
        "recorded": stage.recorded_paths,
        "labels": stage.labels,
        "cell": dict(stage.cell),
        "parent_record": stage.parent_record,
    }


def _encode_metrics_csv(rows: list[RunMetricRow]) -> bytes:
    text = io.StringIO()
    writer = csv.DictWriter(text, METRIC_COLUMNS, lineterminator="\n")
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue().encode()


def _write_record_directory(files: Mapping[str, bytes], directory: Path) -> Record:
    for name, text in _GIT_CONFIG_FILES.items():
        if not (config_path := directory.parents[1] / name).exists():
            write_atomically(config_path, text.encode())
    staging_directory = directory.with_name(".draft")
    shutil.rmtree(staging_directory, ignore_errors=True)
    gitignore_files = {
        f"{prefix}/.gitignore": _UNIGNORE_ALL
        for prefix in ("code", "outside")
        if any(f.startswith(f"{prefix}/") for f in files)
    }
    for path, content in (gitignore_files | dict(files)).items():
        write_atomically(staging_directory / path, content)
    return Record(staging_directory.rename(directory))

"""The tables of provenance.md, from the usage log and the records' manifests."""

from collections.abc import Iterator
from itertools import groupby

import tma
from docs.marked import format_markdown_table
from docs.record_metrics import REPOSITORY, load_record
from tma.evidence.usage_log import UsageLog


def iter_spend_rows() -> Iterator[list[object]]:
    """Yield a row for each plan and seed that spent test splits, oldest first."""
    log = UsageLog(REPOSITORY, records=tma.list_experiments(REPOSITORY))
    for (plan, seed), group in groupby(log.spends, key=lambda spend: (spend["plan"], spend["seed"])):
        splits = {spend["split"]: spend for spend in group}
        records = log.find_records(next(iter(splits.values()))["name"])
        verdicts = [
            f"{verdict['gate'] if len(splits) == 1 else verdict['split']}: {verdict['verdict']}"
            for record in records[:1]
            for verdict in record.verdicts
            if verdict["gate"] != "G0" and verdict["split"] in splits
        ]
        size = sum(spend["size"] for spend in splits.values())
        yield [f"`{plan}`", seed, f"{size:,}", ", ".join(verdicts) or ("no gate" if records else "no record")]


def iter_revision_rows() -> Iterator[list[object]]:
    """Yield a row for each plan whose newest record ran `reconstruction` or `adaptive`."""
    for plan in sorted({record.manifest["id"] for record in tma.list_experiments(REPOSITORY)}):
        record = load_record(plan)
        revisions = {
            revision
            for stage in record.manifest["stages"].values()
            for name, revision in stage["revisions"].items()
            if name in ("estimator/reconstruction", "estimator/adaptive")
        }
        if revisions:
            yield [f"`{plan}/{record.folder.name}`", max(revisions)]


def render_tables() -> dict[str, str]:
    return {
        "spends": format_markdown_table(["Plan", "Seed", "Scenarios", "Verdicts"], iter_spend_rows()),
        "revisions": format_markdown_table(["Record", "Revision"], iter_revision_rows()),
    }

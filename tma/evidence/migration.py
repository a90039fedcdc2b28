"""Convert earlier formats to the current format on loading. Stored files are never rewritten.

What cannot be recovered is represented as missing: the `reads` of stages, and a spend's `outline`, `trial` outputs and
content keys.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import cast

from tma.engine.canonical import Json, hash_json
from tma.evidence.formats import Manifest, ModelManifest, RecordEvidence, Spend
from tma.evidence.result_formats import Verdict, apply_first_verdict
from tma.evidence.seals import compute_record_digest


def migrate_manifest(stored: Json) -> Manifest:
    """Add each stage's `origin` and `revisions`, and each spend's `diverges`. `stored` is not modified."""
    if stored.get("schema_version") != 1:
        return cast(Manifest, stored)
    stages = {
        name: stage | {"origin": "restored" if stage["status"] == "restored" else "ran", "revisions": {}}
        for name, stage in stored["stages"].items()
    }
    spends = [spend | {"diverges": []} for spend in stored["spends"]]
    return cast(Manifest, stored | {"stages": stages, "spends": spends})


def migrate_verdicts(
    verdicts: list[Verdict], manifest: Manifest, read_verdicts: Callable[[str], list[Verdict]]
) -> list[Verdict]:
    """Apply the first verdicts to a version 1 reproduction, which stores only its own.

    `read_verdicts` returns the stored verdicts of the record with the given name.
    """
    if manifest["schema_version"] != 1:
        return verdicts
    for first_record in filter(None, {spend["reproduction_of"] for spend in manifest["spends"]}):
        with suppress(OSError):
            first_verdicts = {v["stage"]: v["verdict"] for v in read_verdicts(first_record) if "earlier_attempts" in v}
            verdicts = [apply_first_verdict(verdict, first_verdicts) for verdict in verdicts]
    return verdicts


def migrate_model_manifest(stored: Json) -> ModelManifest:
    """Add an empty `opening` if it is missing, so that the restore check compares only the validation loss."""
    return cast(ModelManifest, stored | {"opening": stored.get("opening", [])})


def migrate_spend(stored: Json) -> Spend:
    """Add the keys that earlier releases did not store. Raise `KeyError` if any other key is missing."""
    defaults: Json = {"role": "test", "used_by": f"plan {stored['plan']}", "outline": None, "ship_reuse": None}
    defaults |= {"recordings": {}, "pins": [], "ship_pools": [], "ships": [], "rows": []}
    attempts = [{"trial": None, "trial_data": None} | attempt for attempt in stored["attempts"]]
    spend = defaults | stored | {"attempts": attempts}
    return cast(Spend, {key: spend[key] for key in Spend.__annotations__})


def migrate_evidence(stored: Json) -> RecordEvidence:
    """Add `created` and `fingerprint`. Raise `KeyError` if any other key is missing."""
    evidence = {"created": "", "fingerprint": None} | stored
    return cast(RecordEvidence, {key: evidence[key] for key in RecordEvidence.__annotations__})


def recompute_record_digest(manifest: Manifest) -> str:
    """Return the expected `digest` of `manifest`, by the definition of its format version."""
    if manifest["schema_version"] == 1:
        return hash_json({name: [stage["key"], stage["digest"]] for name, stage in manifest["stages"].items()})
    return compute_record_digest(manifest["stages"], manifest["files"]["plan.json"])

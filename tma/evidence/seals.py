"""The two digests in a manifest: `digest`, which identifies the results, and `seal`, which detects damage."""

from collections.abc import Mapping

from tma.engine.cache_keys import filter_user_files
from tma.engine.canonical import hash_json
from tma.engine.descriptions import RecordedStage
from tma.evidence.formats import Manifest, ManifestContent


def compute_record_digest(stages: Mapping[str, RecordedStage], plan_digest: str) -> str:
    """Return a record's digest. Runs of one plan with equal revisions, user files and outputs have the same digest."""
    parts = {
        name: [
            stage["digest"],
            stage["revisions"],
            filter_user_files(stage["code"]),
            stage["reads"]["files"] if "reads" in stage else None,
        ]
        for name, stage in stages.items()
    }
    return hash_json([plan_digest, parts])


def seal_manifest(content: ManifestContent) -> Manifest:
    """Return `content` with its digest as `seal`. It already has the digests of all other files."""
    return {**content, "seal": hash_json(content)}


def has_valid_seal(stored: object) -> bool:
    """Return whether `stored`, the unmigrated content of a manifest file, matches its `seal`."""
    return isinstance(stored, dict) and stored.get("seal") == hash_json(
        {k: v for k, v in stored.items() if k != "seal"}
    )

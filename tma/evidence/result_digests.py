"""Evidence: the verdicts on a test split, and the digests of the weights and estimates that were scored.

On a spent split, equal evidence is a reproduction and different evidence is a divergence. The first verdict is final.
"""

from collections.abc import Iterable, Mapping

from tma.engine.canonical import Json
from tma.engine.descriptions import RecordedStage
from tma.evidence.formats import Evidence, EvidenceComparison, RecordEvidence
from tma.evidence.records import RECORD_VERSION, Record, get_weights_entry
from tma.evidence.result_formats import Verdict


def collect_evidence(spend: str, stages: Mapping[str, RecordedStage], verdicts: Iterable[Verdict]) -> Evidence:
    """Return the evidence for the split `spend`."""
    data_stages = {name for name, stage in stages.items() if spend.endswith(_format_spend_suffix(stage["settings"]))}
    readers = {name: stage for name, stage in stages.items() if not data_stages.isdisjoint(stage["sources"].values())}
    digests = {}
    queue = [source for stage in readers.values() if stage["labels"] for source in stage["sources"].values()]
    for name in queue:
        if weights := get_weights_entry(stages[name]["outputs"]):
            digests[name] = weights
        elif name in readers and name not in digests:
            digests[name] = stages[name]["digest"]
            queue += stages[name]["sources"].values()
    outcomes = {verdict["stage"]: verdict["verdict"] for verdict in verdicts if verdict["stage"] in readers}
    return {"digests": dict(sorted(digests.items())), "verdicts": outcomes}


def get_record_evidence(record: Record, spend: str) -> RecordEvidence:
    evidence = collect_evidence(spend, record.manifest["stages"], record.verdicts)
    return {
        "schema_version": RECORD_VERSION,
        "experiment": record.name,
        "created": record.manifest["created"],
        "fingerprint": record.spends[spend]["fingerprint"],
        **evidence,
    }


def compare_evidence(first_evidence: RecordEvidence | None, evidence: Evidence) -> EvidenceComparison:
    if first_evidence is None:
        return {"reproduction_of": None, "diverges": []}
    pairs: list[tuple[Mapping[str, str], Mapping[str, str]]] = [
        (first_evidence["digests"], evidence["digests"]),
        (first_evidence["verdicts"], evidence["verdicts"]),
    ]
    differing = [name for old, new in pairs for name in new if old.get(name) != new[name]]
    return {"reproduction_of": first_evidence["experiment"], "diverges": differing}


def _format_spend_suffix(settings: Json) -> str:
    return f"-{settings.get('seed')}-{settings.get('name')}"

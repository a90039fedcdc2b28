"""Allow one test verdict per problem and set of estimators, under any gate, and list the earlier attempts in it."""

import math
from collections.abc import Iterator, Mapping

from tma.engine.builder import StageOutcome
from tma.engine.canonical import hash_json, read_json
from tma.engine.stage import Stage
from tma.errors import Diagnostic, Refusal
from tma.evidence.claims import ClaimDepth, Claims
from tma.evidence.formats import Attempt, Spend
from tma.evidence.records import get_weights_entry
from tma.evidence.result_formats import EarlierAttempt
from tma.evidence.usage_log import UsageLog

TRIAL_FILE = "trial.json"
TRIAL_TOLERANCE = 1e-4  # Relative, and well above the rounding differences between CPUs.


def make_attempt(gate: Stage, claims: Claims, outcomes: Mapping[str, StageOutcome], log: UsageLog) -> Attempt:
    """Return the attempt entry of `gate`. Raise `Refusal` if it may not evaluate the same estimators again."""
    assert gate.spend and gate.trial
    weights = {name: digest for name, outcome in outcomes.items() if (digest := get_weights_entry(outcome.entry.files))}
    outputs_by_alias = read_json(outcomes[gate.trial].entry.directory / TRIAL_FILE)
    attempt: Attempt = {
        "stage": gate.name,
        "gate": gate.labels["gate"],
        "subject": _compute_subject_digest(gate, claims, ClaimDepth.FULL, weights),
        "trial": sorted(outputs_by_alias[alias] for alias in gate.inputs if alias in outputs_by_alias),
        "trial_data": _compute_trial_data_digest(gate, claims),
        "earlier": [],
    }
    matches = []
    for stored_spend in (spend for spend in log.spends if spend["name"] != gate.spend["name"]):
        spend, depth = _recompute_spend(stored_spend, log)
        if spend["problem"] == gate.spend["problem"]:
            summaries = [_summarise_attempt(spend, earlier, log) for earlier in spend["attempts"]]
            attempt["earlier"] += summaries or [_summarise_attempt(spend, None, log)]
            comparable = attempt | {"subject": _compute_subject_digest(gate, claims, depth, weights)}
            matches += _find_same_attempt(comparable, gate.spend["split"], spend, log)
    if diagnostics := list(_check_rescore(matches, gate.spend["size"])):
        raise Refusal(*diagnostics)
    return attempt


def check_merged_attempts(spend: Spend, log: UsageLog) -> Iterator[Diagnostic]:
    """Apply the rule of `make_attempt` to the earlier spends that were on another branch when `spend` was written."""
    earlier_spends = [
        other
        for other in log.spends
        if other["problem"] == spend["problem"]
        and other["name"] != spend["name"]
        and other["created"] < spend["created"]
    ]
    # An attempt without `trial_data` was made under the rules of an earlier release, and its verdict stands.
    for attempt in (attempt for attempt in spend["attempts"] if attempt["trial_data"]):
        matches = [
            match for other in earlier_spends for match in _find_same_attempt(attempt, spend["split"], other, log)
        ]
        if {match["spend"] for match in matches} - {known["spend"] for known in attempt["earlier"]}:
            for diagnostic in _check_rescore(matches, spend["size"]):
                message = f"{diagnostic.message}. So the later verdict on {spend['name']} does not count"
                yield Diagnostic(diagnostic.code, message, diagnostic.fix)


def _compute_subject_digest(gate: Stage, claims: Claims, depth: ClaimDepth, weights: Mapping[str, str]) -> str:
    """Return a digest of the estimators and weights that `gate` evaluates, excluding their names and the test data."""
    test_data = {source: "" for source in gate.claimed_inputs.values() if claims.graph[source].pinned}
    digests = claims.compute_digests(depth, test_data | dict(weights))
    return hash_json(sorted({digests[source] for source in gate.claimed_inputs.values()}))


def _compute_trial_data_digest(gate: Stage, claims: Claims) -> str:
    assert gate.trial
    return hash_json(claims.graph[gate.trial].claim)


def _recompute_spend(spend: Spend, log: UsageLog) -> tuple[Spend, ClaimDepth]:
    """Return `spend` with the digests that the current code computes from its record, and their depth."""
    records = (
        r for r in log.find_records(spend["name"]) if r.spends[spend["name"]]["fingerprint"] == spend["fingerprint"]
    )
    if not (record := next(records, None)) or not (claims := log.get_record_claims(record)):
        return spend, ClaimDepth.FULL
    attempts = [
        attempt
        | {
            "subject": _compute_subject_digest(gate, claims, claims.depth, record.weight_digests),
            "trial_data": _compute_trial_data_digest(gate, claims),
        }
        if (gate := claims.graph.get(attempt["stage"]))
        else attempt
        for attempt in spend["attempts"]
    ]
    return spend | {"problem": claims.spends[spend["name"]]["problem"], "attempts": attempts}, claims.depth


def _find_same_attempt(attempt: Attempt, split: str, spend: Spend, log: UsageLog) -> list[EarlierAttempt]:
    """Return at most one attempt of `spend` with the estimators of `attempt`, preferring its gate, then a decision."""
    matches = [
        _summarise_attempt(spend, earlier, log)
        for earlier in spend["attempts"]
        if earlier["subject"] == attempt["subject"]
        and not _has_trial_changed(attempt, earlier, split == spend["split"])
    ]
    matches.sort(key=lambda match: (match["gate"] != attempt["gate"], match["verdict"] not in ("pass", "fail")))
    return matches[:1]


def _has_trial_changed(attempt: Attempt, earlier: Attempt, has_same_split_name: bool) -> bool:
    """Detect an edit to tma's source, which can leave `subject` unchanged. Only outputs on equal data can show one."""
    has_same_data = earlier["trial_data"] == attempt["trial_data"] if earlier["trial_data"] else has_same_split_name
    if not has_same_data or earlier["trial"] is None or attempt["trial"] is None:
        return False
    a, b = ([number for numbers in trial for number in numbers] for trial in (attempt["trial"], earlier["trial"]))
    return len(a) != len(b) or not all(math.isclose(x, y, rel_tol=TRIAL_TOLERANCE) for x, y in zip(a, b, strict=True))


def _summarise_attempt(spend: Spend, attempt: Attempt | None, log: UsageLog) -> EarlierAttempt:
    """Summarise `attempt`, which is None if `spend` was scored without a gate."""
    evidence = log.get_first_evidence(spend["name"])
    if evidence and evidence["fingerprint"] not in (None, spend["fingerprint"]):  # `spend` is a double spend.
        evidence = None
    return {
        "spend": spend["name"],
        "plan": spend["plan"],
        "gate": attempt["gate"] if attempt else None,
        "seed": spend["seed"],
        "size": spend["size"],
        "experiment": evidence["experiment"] if evidence else None,
        "verdict": evidence["verdicts"].get(attempt["stage"]) if evidence and attempt else None,
    }


def _check_rescore(matches: list[EarlierAttempt], size: int) -> Iterator[Diagnostic]:
    """Reject a repeat of `matches`, unless it is the only re-score of an inconclusive verdict and `size` is larger."""
    if not matches:
        return
    final = next((match for match in matches if match["verdict"] in ("pass", "fail")), matches[-1])
    prefix = f"{final['gate']} already evaluated these estimators in {final['experiment'] or final['spend']}"
    if final["verdict"] in ("pass", "fail"):
        fix = "That verdict is final. To evaluate them on more data, score a split whose role is `validation`."
        yield Diagnostic("gate-decided", f"{prefix}: {final['verdict']}", fix)
    elif len({match["spend"] for match in matches}) > 1:
        yield Diagnostic("gate-decided", f"{prefix}, and that was its one re-score", "That verdict is final.")
    elif size <= final["size"]:
        message = f"{prefix} on {final['size']:,} scenarios, so a re-score needs more; found {size:,}"
        yield Diagnostic("rescore-too-small", message, "Enlarge the test split, and pin it again.")

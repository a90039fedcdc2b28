"""Check a run's data against the usage log, and add its entries before it uses them."""

from collections.abc import Iterable, Mapping

from tma.engine.builder import StageOutcome
from tma.errors import Diagnostic, Refusal, build_refusal
from tma.evidence.attempts import make_attempt
from tma.evidence.claims import ClaimDepth, Claims
from tma.evidence.data_uses import add_content_keys, find_shared_ships
from tma.evidence.formats import DataUse, Spend
from tma.evidence.records import RECORD_VERSION, format_current_time
from tma.evidence.result_formats import ShipReuse
from tma.evidence.split_rules import check_roles, check_tests
from tma.evidence.usage_log import UsageLog


def log_uses(uses: list[DataUse], claims: Claims, log: UsageLog) -> list[DataUse]:
    """Add the `uses` that are not tests to `log`, or raise `Refusal`. Return `uses`, the new ones with content keys."""
    if all(map(log.has_use, uses)):
        return uses
    uses = [use if log.has_use(use) else add_content_keys(use, claims.graph, log.workspace) for use in uses]
    raise_diagnostics(check_roles(uses, log), check_tests(uses, claims, log))
    for use in uses:
        if use["role"] != "test" and not log.has_use(use):
            log.add_use(use)
    return uses


def spend_tests(
    plan_id: str, uses: list[DataUse], claims: Claims, outcomes: Mapping[str, StageOutcome], log: UsageLog
) -> list[Spend]:
    """Check all test splits of `claims` before adding any to `log`, and return their spends."""
    raise_diagnostics(check_tests(uses, claims, log))
    spends = []
    for test in (use for use in uses if use["role"] == "test" and use["name"] in claims.spends):
        spend = log.read_spend(test["name"]) or _make_spend(plan_id, test, claims, outcomes, log)
        if spend["plan"] != plan_id and not log.get_first_evidence(test["name"]):
            message = f"the test split {test['name']} was spent by plan {spend['plan']}, whose verdicts are missing"
            raise build_refusal("test-spent", message, "Restore that plan's record, or apply that plan.")
        spends.append(spend)
    for spend in (spend for spend in spends if not log.has_use(spend)):
        log.add_spend(spend)
    return spends


def raise_diagnostics(*groups: Iterable[Diagnostic]) -> None:
    if diagnostics := [diagnostic for group in groups for diagnostic in group]:
        raise Refusal(*diagnostics)


def _make_spend(
    plan_id: str, test: DataUse, claims: Claims, outcomes: Mapping[str, StageOutcome], log: UsageLog
) -> Spend:
    """Return a new spend entry. If the split has a record but no spend file, use that record's fingerprint."""
    name = test["name"]
    recorded_fingerprints = (record.spends[name]["fingerprint"] for record in log.find_records(name))
    gates = (stage for stage in claims.get_spending_stages(name) if "gate" in stage.labels)
    return {
        "schema_version": RECORD_VERSION,
        **test,
        "created": format_current_time(),
        "plan": plan_id,
        "fingerprint": next(recorded_fingerprints, None) or claims.compute_spend_digest(name, ClaimDepth.FULL),
        "outline": claims.compute_spend_digest(name, ClaimDepth.OUTLINE),
        "attempts": [make_attempt(gate, claims, outcomes, log) for gate in gates],
        "ship_reuse": _count_reused_ships(test, log) if test["ships"] else None,
    }


def _count_reused_ships(test: DataUse, log: UsageLog) -> ShipReuse:
    tests = (use for use in log.list_uses([test]) if use["role"] == "test" and use["name"] != test["name"])
    shared = [(use["name"], ships) for use in tests if (ships := find_shared_ships(test, use))]
    return {
        "ship_count": len(test["ships"]),
        "reused_count": len({ship for _, ships in shared for ship in ships}),
        "spends": list(dict.fromkeys(name for name, _ in shared)),
    }

"""The rules on the roles of data, checked against the usage log: data have one role, and a test split decides once."""

from collections.abc import Iterator, Sequence
from itertools import combinations

from tma.errors import Diagnostic, Refusal, format_path
from tma.evidence.attempts import check_merged_attempts
from tma.evidence.claims import ClaimDepth, Claims
from tma.evidence.data_uses import find_shared_recording, find_shared_scenarios, find_shared_ships
from tma.evidence.formats import DataUse, RecordEvidence, Spend
from tma.evidence.records import Record
from tma.evidence.usage_log import UsageLog

_NEW_SEED_FIX = "Give the test split a fresh seed, as in `test: {size: 10000, seed: ...}`, and pin it."


def check_roles(uses: list[DataUse], log: UsageLog) -> Iterator[Diagnostic]:
    """Reject data that have two roles in `uses`, and spent test data in another role. No run may use either."""
    for use, other in combinations(uses, 2):
        is_conflict = use["role"] != other["role"] or use["role"] == "test"
        if is_conflict and (recording := find_shared_recording(other, use)):
            message = f"expected {recording} to have one role, found it in '{use['split']}' and '{other['split']}'"
            yield Diagnostic("recording-reused", message, "List different recordings in each split's `ranges`.")
    # Only a version 1 spend needs its record, which has its recordings.
    recorded = [use for use in uses if use["recordings"]]
    tests = [use for use in log.list_uses(recorded) if use["role"] == "test"] if recorded else log.spends
    for use in (use for use in uses if use["role"] != "test"):
        yield from _check_not_spent(use, tests)


def check_tests(uses: list[DataUse], claims: Claims, log: UsageLog) -> Iterator[Diagnostic]:
    """Reject each test in `uses` that cannot decide `claims`, at the known claim depth."""
    if not (tests := [use for use in uses if use["role"] == "test"]):
        return
    if claims.spends and not log.registry.is_dir():
        message = f"a test split needs a `registry` directory, and {format_path(log.workspace)} has none"
        fix = "Create `registry` in the plan's directory or a parent directory, and commit it."
        yield Diagnostic("no-registry", message, fix)
    yield from _check_single_test_seed(claims)
    logged_uses = log.list_uses(tests)
    for test in tests:
        try:
            spend = log.read_spend(test["name"])
            yield from _check_earlier_uses(test, spend, logged_uses, log)
            yield from _check_same_claim(test["name"], spend, claims, log)
        except Refusal as refusal:
            yield from refusal.problems


def check_recorded_tests(record: Record, log: UsageLog) -> Iterator[Diagnostic]:
    """Yield the conflicts that a merge has created between the tests of `record` and other uses of data."""
    for name in record.spends:
        try:
            first = log.get_first_evidence(name)
            originals = [other for other in log.find_records(name) if not other.spends[name]["reproduction_of"]]
            # Evidence without `created` is from a record that is missing or renamed.
            if first and (later := [r.name for r in originals if "" < first["created"] < r.manifest["created"]]):
                yield _describe_double_spend(name, first, later)
            if spend := log.read_spend(name):
                yield from _check_earlier_uses(spend, spend, log.list_uses([]), log)
        except Refusal as refusal:
            yield from refusal.problems


def _check_earlier_uses(test: DataUse, spend: Spend | None, uses: list[DataUse], log: UsageLog) -> Iterator[Diagnostic]:
    """Check `test` against the `uses` that precede its `spend`. A later use does not invalidate a verdict."""
    earlier_uses = [use for use in uses if spend is None or use["created"] <= spend["created"]]
    other_tests = [use for use in earlier_uses if use["role"] == "test" and use["name"] != test["name"]]
    yield from _check_not_spent(test, other_tests)
    for use in (use for use in earlier_uses if use["role"] != "test"):
        if shared := find_shared_scenarios(test, use):
            fix = "Use other recordings." if test["recordings"] else "Give it a fresh seed."
        elif ships := find_shared_ships(test, use):
            shared = f"the split '{test['split']}', which shares {len(ships):,} ships with '{use['split']}',"
            fix = "Restore the earlier `shares`, or use other ships."
        else:
            continue
        message = f"{shared} cannot be a test, because {use['used_by']} has already trained on, scored or shown it"
        yield Diagnostic("test-seen", message, fix)
        break
    if spend:
        yield from check_merged_attempts(spend, log)


def _check_not_spent(use: DataUse, tests: Sequence[DataUse]) -> Iterator[Diagnostic]:
    for test in tests:
        if shared := find_shared_scenarios(use, test):
            message = f"{shared} was spent in the test split {test['name']}, by {test['used_by']}"
            fix = "A recording stays spent under any seed. Use other recordings."
            yield Diagnostic("test-spent", message, fix if use["recordings"] else "Use a different `seed`, and pin it.")
            return


def _check_single_test_seed(claims: Claims) -> Iterator[Diagnostic]:
    """Reject an estimator that is scored on several test seeds, which would allow reporting only the best result."""
    if len(claims.spends) < 2:
        return
    digests = claims.compute_digests(claims.depth, {name: "" for name, stage in claims.graph.items() if stage.pinned})
    first_spends: dict[tuple[str, str], str] = {}
    for stage in claims.graph.values():
        if stage.spend and "estimator" in stage.labels:
            # Below the full depth, different estimators can have equal digests.
            for estimator in [stage.labels["estimator"], *[digests[stage.name]] * (claims.depth is ClaimDepth.FULL)]:
                name = stage.spend["name"]
                if (other := first_spends.setdefault((stage.spend["problem"], estimator), name)) != name:
                    message = f"expected one test split for a problem, found {other} and {name}"
                    fix = "Give the test split a single fixed seed. Sweep seeds on a validation split."
                    yield Diagnostic("several-tests", message, fix)
                    return


def _check_same_claim(name: str, spend: Spend | None, claims: Claims, log: UsageLog) -> Iterator[Diagnostic]:
    """Reject `claims` unless the split `name` is unspent, or was spent once and by the same claim."""
    if name not in claims.spends:
        return
    records = log.find_records(name)
    spenders: dict[str, str] = {}  # By fingerprint.
    for record in records:
        spenders.setdefault(record.spends[name]["fingerprint"], f"plan {record.manifest['id']} in {record.name}")
    if spend:
        spenders.setdefault(spend["fingerprint"], f"plan {spend['plan']}, whose record is missing")
    if len(spenders) > 1 and (first := log.get_first_evidence(name)):
        later = [spender for fingerprint, spender in spenders.items() if fingerprint != first["fingerprint"]]
        yield _describe_double_spend(name, first, later)
    elif spenders and not _is_same_claim(name, claims, spend, log.get_record_claims(records[0]) if records else None):
        reason = "with other settings, gates or code"
        if not records and spend and spend["outline"] is None:
            reason = "and without that record a version 1 spend does not identify what it scored"
        yield Diagnostic(
            "test-spent", f"the test split {name} was spent by {spenders.popitem()[1]}, {reason}", _NEW_SEED_FIX
        )


def _is_same_claim(name: str, claims: Claims, spend: Spend | None, recorded_claims: Claims | None) -> bool:
    if recorded_claims:
        depth = claims.get_common_depth(recorded_claims)
        return claims.compute_spend_digest(name, depth) == recorded_claims.compute_spend_digest(name, depth)
    stored = spend["fingerprint" if claims.depth is ClaimDepth.FULL else "outline"] if spend else None
    return claims.compute_spend_digest(name, claims.depth) == stored


def _describe_double_spend(name: str, first: RecordEvidence, later: list[str]) -> Diagnostic:
    outcomes = ", ".join(f"{stage}: {outcome}" for stage, outcome in first["verdicts"].items()) or "no gate"
    message = (
        f"the test split {name} was spent more than once. The verdict is that of the earliest, {first['experiment']} "
        f"({outcomes}), and not that of {' or '.join(later)}"
    )
    return Diagnostic("double-spend", message, "Remove the later record, and give its plan a fresh seed.")

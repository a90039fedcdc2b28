"""The types of verdicts and metric rows. They are plain dictionaries at run time."""

from collections.abc import Mapping
from typing import Literal, NotRequired, TypedDict

from tma.engine.canonical import Json

StoredNumber = float | str | None  # JSON stores infinity as "inf" and NaN as null. See `parse_number`.
Outcome = Literal["pass", "fail", "inconclusive"]


class RowName(TypedDict):
    estimator: str
    cell: str


class MetricKey(TypedDict):
    slice: str
    point: str
    metric: str
    statistic: str


class MetricLimits(TypedDict, total=False):
    lower: StoredNumber  # The bootstrap interval of a headline measure.
    upper: StoredNumber
    band_lower: StoredNumber  # The analytic band that figures use.
    band_upper: StoredNumber
    seed_count: int  # Only if `value` is a mean over seeds.
    seed_sd: StoredNumber


class MetricValue(MetricKey, MetricLimits):
    """A row of a scoring stage's `metrics.json`."""

    value: StoredNumber
    n: int


class RunMetricRow(MetricValue, RowName):
    """A row of `Result.metrics`: a `MetricValue` with its stage's labels."""

    split: str


class MetricRow(MetricKey, RowName):
    """A parsed row of `metrics.csv`. A missing number is NaN."""

    split: str
    value: float
    n: float
    lower: float
    upper: float
    band_lower: float
    band_upper: float
    seed_count: float
    seed_sd: float


AnyMetricRow = MetricRow | RunMetricRow


class CheckDefinition(TypedDict):
    rule: Literal["below", "at_most", "within"]
    limit: float | list[float]  # [low, high] if `rule` is "within".
    effect: Literal["decides", "caps", "reports"]
    name: NotRequired[str]  # A self-test's check has only this key. A gate's check has all of the following instead.
    kind: NotRequired[str]
    of: NotRequired[str]
    against: NotRequired[str | None]
    measure: NotRequired[str]
    point: NotRequired[str]
    slice: NotRequired[str]
    min_scenarios: NotRequired[int]


class Check(CheckDefinition):
    value: StoredNumber
    result: Outcome
    lower: NotRequired[StoredNumber]  # A self-test's check has no interval.
    upper: NotRequired[StoredNumber]
    sides: NotRequired[list[StoredNumber]]
    n: NotRequired[int]
    reason: NotRequired[str]


class PairedRatio(TypedDict):
    """A row of `Comparison.ratios`: the value of estimator `b` over that of `a`, with a paired interval."""

    a: str
    b: str
    split: str
    slice: str
    measure: str
    point: str
    value_a: StoredNumber
    value_b: StoredNumber
    value: StoredNumber
    lower: StoredNumber
    upper: StoredNumber
    n: int


class GateVerdict(TypedDict):
    gate: str
    verdict: Outcome
    checks: list[Check]
    slice: NotRequired[str]  # A self-test has no `slice`, `confidence` or `requires`.
    confidence: NotRequired[float]
    requires: NotRequired["GateVerdict | None"]


class EarlierAttempt(TypedDict):
    spend: str
    plan: str
    gate: NotRequired[str | None]  # None without a gate. If absent, it is the verdict's own gate.
    seed: int
    size: int
    experiment: str | None
    verdict: Outcome | None


class ShipReuse(TypedDict):
    ship_count: int
    reused_count: int  # The number of those ships that earlier tests used.
    spends: list[str]  # The names of those tests.


class Verdict(GateVerdict):
    """A file in a record's `verdicts` directory."""

    schema_version: int
    split: str
    cell: str
    stage: str
    seed: NotRequired[int]  # Only for a self-test.
    roles: NotRequired[dict[str, str]]  # A self-test has no `roles` or `provenance`.
    controls: NotRequired[list[Check]]  # Trained estimators against a control that reads no measurement.
    fitted_on_split: NotRequired[list[str]]  # The estimators whose `fit` was given this split's ground truth.
    notes: NotRequired[list[str]]
    provenance: NotRequired[Json]
    local_gates: NotRequired[list[str]]
    earlier_attempts: NotRequired[list[EarlierAttempt]]  # Only on a test split.
    ship_reuse: NotRequired[ShipReuse]  # Only on a test split of ships.
    reproduced_verdict: NotRequired[Outcome]  # Only on an already spent split, where `verdict` is the first verdict.


def apply_first_verdict(verdict: Verdict, first_verdicts: Mapping[str, Outcome]) -> Verdict:
    if verdict["stage"] not in first_verdicts:
        return verdict
    return verdict | {"verdict": first_verdicts[verdict["stage"]], "reproduced_verdict": verdict["verdict"]}

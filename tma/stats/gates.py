"""Gate evaluation: each check's value and confidence interval, and the verdict. A study supplies the samples."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Final

import numpy as np

from tma.arrays import Floats
from tma.engine.canonical import Json
from tma.evidence.result_formats import Check, CheckDefinition, GateVerdict, Outcome
from tma.stats.bootstrap import compute_percentile_interval, get_unique_units
from tma.stats.seeds import AnySample, bootstrap_sides
from tma.stats.statistic_names import DECIBELS

Sampler = Callable[[str, str, str, str], AnySample]  # (estimator, measure, point, slice) -> sample
PASS: Final = "pass"
FAIL: Final = "fail"
INCONCLUSIVE: Final = "inconclusive"


def compute_verdict(gates: Sequence[Json], sampler: Sampler, curve: Sequence[str]) -> GateVerdict:
    """Return the verdict of `gates[0]`, which requires the later gates. The point "curve" expands to `curve`."""
    gate = gates[0]
    results = []
    for check in gate["checks"]:
        for point in curve if check["point"] == "curve" else [check["point"]]:
            sides = get_check_samples(check | {"point": point}, sampler)
            if check["point"] != "curve" or _count_scenarios(sides) >= check["min_scenarios"]:
                results.append(evaluate_check(check | {"point": point}, sides, gate["confidence"]))
    required = compute_verdict(gates[1:], sampler, curve) if gates[1:] else None
    outcomes = [result["result"] for result in results if result["effect"] == "decides"] or [INCONCLUSIVE]
    outcomes += [INCONCLUSIVE for result in results if result["effect"] == "caps" and result["result"] == FAIL]
    outcomes += [required["verdict"]] if required else []
    return {
        "gate": gate["gate"],
        "slice": gate["slice"],
        "confidence": gate["confidence"],
        "verdict": get_worst_outcome(outcomes),
        "checks": results,
        "requires": required,
    }


def get_worst_outcome(outcomes: Iterable[Outcome]) -> Outcome:
    return max(outcomes, key=(PASS, INCONCLUSIVE, FAIL).index)


def get_check_samples(check: Json, sampler: Sampler) -> list[AnySample]:
    names = filter(None, (check["of"], check["against"]))
    return [sampler(name, check["measure"], check["point"], check["slice"]) for name in names]


def evaluate_check(check: CheckDefinition, sides: Sequence[AnySample], confidence: float) -> Check:
    values, scenario_count = [side.value for side in sides], _count_scenarios(sides)
    kind, statistic = check["kind"], sides[0].statistic
    value = float(combine_sides(kind, np.array(values), statistic))
    lower, upper = compute_percentile_interval(combine_sides(kind, bootstrap_sides(sides), statistic), confidence)
    result: Outcome
    if scenario_count < check["min_scenarios"]:
        result, reason = INCONCLUSIVE, f"only {scenario_count} scenarios, of the {check['min_scenarios']} needed"
    elif math.isinf(values[-1]) and len(sides) > 1:
        result, reason = INCONCLUSIVE, f"the baseline {check['against']} is infinite"
    elif kind == "ratio" and check["rule"] != "within" and statistic != DECIBELS and values[-1] < 0:
        result, reason = INCONCLUSIVE, f"the baseline {check['against']} is negative, which reverses a ratio"
    elif math.isnan(value):
        result, reason = INCONCLUSIVE, "the value is undefined"
    else:
        result = _apply_rule(check["rule"], check["limit"], value, lower, upper)
        reason = "the interval straddles the limit" * (result == INCONCLUSIVE)
    return {
        **check,
        "value": value,
        "lower": lower,
        "upper": upper,
        "sides": list(values),
        "n": scenario_count,
        "result": result,
        "reason": reason,
    }


def combine_sides(kind: str, sides: Floats, statistic: str) -> Floats:
    """Return the value for this `kind` of check. `sides` has the candidate's values, then the baseline's.

    For a `statistic` in decibels, a ratio is that of the mean squares.
    """
    with np.errstate(all="ignore"):
        if kind == "ratio" and statistic == DECIBELS:
            return 10 ** ((sides[0] - sides[1]) / 10)
        return sides[0] if kind == "absolute" else sides[0] / sides[1] if kind == "ratio" else sides[0] - sides[1]


def compute_margin(check: Json, sides: Sequence[AnySample]) -> float:
    """Return the distance from a check's value to its limit, relative to the limit (or, if that is 0, the baseline).

    It is positive on the passing side.
    """
    value = float(combine_sides(check["kind"], np.array([side.value for side in sides]), sides[0].statistic))
    low, high = check["limit"] if check["rule"] == "within" else (-math.inf, check["limit"])
    scale = abs(high) or abs(sides[-1].value) or 1.0
    margin = min(value - low, high - value) / scale
    return -math.inf if math.isnan(margin) else margin


def _count_scenarios(sides: Sequence[AnySample]) -> int:
    return len(get_unique_units(sides[0].units))


def _apply_rule(rule: str, limit: float | list[float], value: float, lower: float, upper: float) -> Outcome:
    if isinstance(limit, list):
        passes = limit[0] <= min(lower, value) and max(upper, value) <= limit[1]
        fails = upper < limit[0] or lower > limit[1]
    elif rule == "below":
        passes, fails = value < limit and upper < limit, lower >= limit
    else:
        passes, fails = upper <= limit, lower > limit
    return PASS if passes else FAIL if fails else INCONCLUSIVE

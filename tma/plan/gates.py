"""Expand a gate for one evaluation: replace roles with estimator names, and lists with individual checks."""

from collections.abc import Callable, Collection, Iterator
from itertools import product
from pathlib import Path

from tma.engine.canonical import Json
from tma.errors import Diagnostic, Refusal
from tma.package_data import REGISTRY
from tma.plan.document import Document, KeyPath, as_list
from tma.plan.lint import check_reference
from tma.plan.schema_errors import validate_document
from tma.plan.workspace import Workspace
from tma.plan.yaml_reader import read_yaml

LIMIT_KEYS = ("below", "at_most", "within")
OVERRIDABLE_KEYS = ("measures", "points", "margin")


def resolve_gate(
    plan: Document, keys: KeyPath, workspace: Workspace, names: Collection[str], is_causal: Callable[[str], bool]
) -> Iterator[Diagnostic]:
    """Add `gates` (the gate, then those that it requires), `players` and `causal` to the evaluation at `keys`."""
    evaluation, files = plan[keys], workspace.list_registry_files("gates")
    if diagnostics := list(check_reference(plan, (*keys, "gate"), evaluation["gate"], "gate", files)):
        yield from diagnostics
        return
    chain = _read_gate_chain(evaluation["gate"], workspace)
    roles = [(role, traits) for gate in chain.values() for role, traits in gate["roles"].items()]
    explicit_roles = evaluation.get("roles", {})
    assignments = {role: role for role, traits in roles if role in names and not traits["optional"]} | explicit_roles
    for role, name in explicit_roles.items():
        diagnostics += check_reference(plan, (*keys, "roles", role), role, "role", dict(roles))
        diagnostics += check_reference(plan, (*keys, "roles", role), name, "estimator", names)
    for role, traits in roles:
        if role not in assignments and not traits["optional"]:
            message = f"{evaluation['gate']} needs an estimator in the role '{role}', and has none"
            diagnostics.append(
                plan.make_diagnostic(
                    "missing-role", (*keys, "roles"), message, f"Add `{role}: <name>` to `roles`.", missing=role
                )
            )
        elif traits["causal"] and assignments.get(role) in names and not is_causal(assignments[role]):
            message = f"{evaluation['gate']} needs a causal '{role}', and '{assignments[role]}' reads later bearings"
            diagnostics.append(
                plan.make_diagnostic("not-causal", (*keys, "roles", role), message, "Choose a causal estimator.")
            )
    for option in (
        option for option in OVERRIDABLE_KEYS if option in evaluation and "defaults" not in chain[evaluation["gate"]]
    ):
        message = f"{evaluation['gate']} does not allow overriding `{option}`"
        diagnostics.append(
            plan.make_diagnostic("gate-fixed", (*keys, option), message, "Remove this, or use the gate `better`.")
        )
    yield from diagnostics
    if not diagnostics:
        evaluation["gates"] = [
            _expand_gate(name, gate, assignments, evaluation if name == evaluation["gate"] else {})
            for name, gate in chain.items()
        ]
        if local_gates := [name for name in chain if _is_local_override(name, files[name])]:
            evaluation["local_gates"] = local_gates
        evaluation["roles"], evaluation["players"] = assignments, list(dict.fromkeys(assignments.values()))
        evaluation["causal"] = list(
            dict.fromkeys(assignments[role] for role, traits in roles if traits["causal"] and role in assignments)
        )
        if not any(check["effect"] == "decides" for check in evaluation["gates"][0]["checks"]):
            message = f"{evaluation['gate']} has no deciding check for these roles, so it could never fail"
            yield plan.make_diagnostic("bad-gate", (*keys, "gate"), message, "Fill its optional roles, or add a check.")


def _is_local_override(name: str, file: Path) -> bool:
    shipped = Workspace(REGISTRY.parent).list_registry_files("gates").get(name, file)
    return shipped != file and read_yaml(shipped).data != read_yaml(file).data


def _read_gate_chain(name: str, workspace: Workspace) -> dict[str, Json]:
    files, chain = workspace.list_registry_files("gates"), {}
    while True:
        gate = validate_document(read_yaml(files[name]), "gate.schema.json")
        chain[name] = gate.data
        diagnostics = list(_check_gate_definition(gate))
        if "requires" in gate.data:
            name = gate.data["requires"]
            diagnostics += check_reference(gate, ("requires",), name, "gate", files)
            if name in chain:
                message = f"expected no cycle of gates, found {' -> '.join((*chain, name))}"
                diagnostics.append(
                    gate.make_diagnostic("circular-reference", ("requires",), message, "Remove one `requires`.")
                )
        if diagnostics:
            raise Refusal(*diagnostics)
        if "requires" not in gate.data:
            return chain


def _check_gate_definition(gate: Document) -> Iterator[Diagnostic]:
    for index, check in enumerate(gate.data["checks"]):
        keys = ("checks", index)
        for side in ("of", "against"):
            for role in as_list(check.get(side, [])):
                yield from check_reference(gate, (*keys, side), role, "role", gate.data["roles"])
        if sum(limit in check for limit in LIMIT_KEYS) != 1:
            yield gate.make_diagnostic(
                "bad-gate", keys, "expected one limit in a check", f"Give one of {', '.join(LIMIT_KEYS)}."
            )
        if "defaults" not in gate.data and not {"measure", "point"} <= check.keys():
            yield gate.make_diagnostic("bad-gate", keys, "expected a measure and a point in a check", "Add them.")


def _expand_gate(name: str, gate: Json, assignments: dict[str, str], evaluation: Json) -> Json:
    options = gate.get("defaults", {}) | {
        option: evaluation[option] for option in OVERRIDABLE_KEYS if option in evaluation
    }
    slice_, checks = evaluation.get("slice", gate["slice"]), []
    for check in gate["checks"]:
        measures, points = check.get("measure", options.get("measures")), check.get("point", options.get("points"))
        rule = next(rule for rule in LIMIT_KEYS if rule in check)
        has_margin = "measure" not in check and rule != "within"
        limit = round(check[rule] * (1 - options["margin"]), 12) if has_margin else check[rule]
        slices = [str(part) for part in (slice_, check.get("slice", "all")) if part != "all"]
        against = check["against"] if check["kind"] != "absolute" else None
        for role, measure, point in product(as_list(check["of"]), as_list(measures), as_list(points)):
            if role in assignments and (against is None or against in assignments):
                operands = {"kind": check["kind"], "of": assignments[role], "against": against and assignments[against]}
                selector = {"measure": measure, "point": point, "slice": "&".join(slices) or "all"}
                criterion = {
                    "rule": rule,
                    "limit": limit,
                    "effect": check["effect"],
                    "min_scenarios": check["min_scenarios"],
                }
                checks.append(operands | selector | criterion)
    return {"gate": name, "slice": slice_, "confidence": gate["confidence"], "needs": gate["needs"], "checks": checks}

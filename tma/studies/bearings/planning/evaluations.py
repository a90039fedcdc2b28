"""Resolve and lint a plan's evaluations, gates, scoring and tuning."""

import re
from collections.abc import Iterator
from functools import partial

from tma.engine.canonical import Json
from tma.errors import Diagnostic, suggest_choice
from tma.plan import lint
from tma.plan.document import Document, KeyPath, as_list
from tma.plan.gates import resolve_gate
from tma.plan.workspace import Workspace
from tma.studies.bearings.estimator_traits import get_estimator_traits
from tma.studies.bearings.planning.controls import resolve_parent_splits
from tma.studies.bearings.planning.estimators import (
    get_estimator_inputs,
    include_dependencies,
    is_causal,
    list_estimator_names,
)
from tma.studies.bearings.planning.measurement_support import check_measurement_support
from tma.studies.bearings.planning.measures import lint_measure_name
from tma.studies.bearings.planning.models import lint_network_compatibility, lint_split_role
from tma.studies.bearings.planning.problem_properties import ProblemProperties
from tma.studies.bearings.planning.seeds import get_local_parent
from tma.studies.bearings.planning.tuning_grid import expand_estimator_grid, expand_model_grid, needs_fit_per_trial
from tma.studies.bearings.scoring import names
from tma.studies.bearings.scoring.settings import build_scoring
from tma.studies.bearings.training_domain import build_training_domain
from tma.tracking.domain import OUT_OF_DOMAIN_FIX


def resolve_evaluations(plan: Document, workspace: Workspace) -> Iterator[Diagnostic]:
    settings, splits = plan.data, plan.data["dataset"]["splits"]
    yield from lint_scoring(plan)
    for index, evaluation in enumerate(settings["evaluations"]):
        keys, split = ("evaluations", index), evaluation["split"]
        yield from lint.check_reference(plan, (*keys, "split"), split, "split", splits)
        for name in evaluation.get("estimators", []):
            yield from lint.check_reference(
                plan, (*keys, "estimators"), name, "estimator", list_estimator_names(settings)
            )
        if "gate" in evaluation:
            yield from _resolve_gate(plan, keys, split, workspace)
            resolve_parent_splits(settings, evaluation, workspace.root)
            if split in splits and splits[split]["role"] in ("heldout", "train"):
                message = f"'{split}' is a {splits[split]['role']} split, which is reported and never gated"
                yield plan.make_diagnostic("wrong-role", (*keys, "split"), message, "Gate a validation or test split.")
        default_names = evaluation.get("players", []) if "gate" in evaluation else list_estimator_names(settings)
        evaluation["estimators"] = list(
            dict.fromkeys(evaluation.get("estimators", default_names) + evaluation.get("players", []))
        )
        for name in include_dependencies(settings, evaluation["estimators"]):
            yield from _lint_split_compatibility(plan, name, split)


def resolve_tuning(plan: Document, workspace: Workspace) -> Iterator[Diagnostic]:
    """Add `trials`, `criterion` and `others` (the other estimators that the criterion compares) to each tuning."""
    settings = plan.data
    for name, tuning in settings["tuning"].items():
        keys, others = ("tuning", name), []
        yield from lint.check_reference(plan, keys, name, "estimator", list_estimator_names(settings))
        yield from lint_split_role(plan, (*keys, "split"), "validation")
        if name not in list_estimator_names(settings):
            continue
        tuning["trials"] = (expand_model_grid if name in settings["models"] else expand_estimator_grid)(plan, name)
        if name in settings["models"] or needs_fit_per_trial(settings["estimators"][name], tuning["trials"]):
            tuning["fit_per_trial"] = True  # A recorded plan without this key keeps its single fit.
        if ("minimise" in tuning) == ("widest_margin" in tuning):
            message = f"expected one criterion for tuning '{name}'"
            yield plan.make_diagnostic("bad-tuning", keys, message, "Give either `minimise` or `widest_margin`.")
        elif objective := tuning.get("minimise"):
            tuning["criterion"] = objective | {key: as_list(objective[key]) for key in ("measures", "points")}
            for measure, point in (
                (m, p) for m in as_list(objective["measures"]) for p in as_list(objective["points"])
            ):
                check = {"measure": measure, "point": point, "slice": objective["slice"]}
                yield from _lint_objective(plan, (*keys, "minimise"), check, tuning["split"])
        else:
            yield from _resolve_gate(plan, (*keys, "widest_margin"), tuning["split"], workspace)
            gates = tuning["widest_margin"].get("gates", [])
            checks = [
                c
                for gate in gates
                for c in gate["checks"]
                if c["effect"] == "decides" and name in (c["of"], c["against"])
            ]
            others = sorted({check[side] for check in checks for side in ("of", "against")} - {name, None})
            tuning["criterion"] = {
                "gate": tuning["widest_margin"]["gate"],
                "checks": [c for c in checks if c["point"] != "curve"],
            }
            if gates and not tuning["criterion"]["checks"]:
                message = f"expected '{name}' in a deciding check of the `widest_margin` gate, found it in none"
                yield plan.make_diagnostic("bad-tuning", (*keys, "widest_margin"), message, "Add it to `roles`.")
        tuning["others"] = others
        for source in include_dependencies(settings, [name, *others]):
            yield from _lint_split_compatibility(plan, source, tuning["split"])
    dependencies = {
        name: [
            *get_estimator_inputs(settings, name).values(),
            *filter(None, [get_local_parent(settings, name)]),
            *settings["tuning"].get(name, {}).get("others", []),
        ]
        for name in list_estimator_names(settings)
    }
    entry_keys = {name: (group, name) for group in ("models", "estimators") for name in settings[group]}
    yield from lint.check_cycles(plan, dependencies, entry_keys)


def _lint_split_compatibility(plan: Document, name: str, split: str) -> Iterator[Diagnostic]:
    """Check that the model or estimator `name` can run on `split` and supports all of its measurements."""
    splits, estimator = plan.data["dataset"]["splits"], plan.data["estimators"].get(name)
    if name in plan.data["models"]:
        yield from lint_network_compatibility(plan, name, split)
    elif estimator and split in splits:
        kind, contents = estimator["kind"], ProblemProperties(splits[split]["ranges"]).contents
        traits = get_estimator_traits(estimator)
        if violation := check_measurement_support(name, kind, traits.reads, contents, f"'{split}'"):
            yield plan.make_diagnostic("unread-measurements", ("estimators", name), *violation, at_key=True)
        if traits.domain and (split_domain := build_training_domain(splits[split]["ranges"])):
            for reason in traits.domain.find_violations(split_domain):
                message = f"'{name}' cannot be used on '{split}': {reason}"
                yield plan.make_diagnostic(
                    "outside-training", ("estimators", name), message, OUT_OF_DOMAIN_FIX, at_key=True
                )
        if plan.data["scoring"].get("whole_track") and estimator.get("manoeuvres", {}).get("begin") == "after_zig":
            message = f"'{name}' has manoeuvres.begin=after_zig, but scoring.whole_track hides the time of the zig"
            fix = "Set `manoeuvres: {begin: any_time}`."
            yield plan.make_diagnostic("scoring-unanswerable", ("estimators", name), message, fix, at_key=True)


def _resolve_gate(plan: Document, keys: KeyPath, split: str, workspace: Workspace) -> Iterator[Diagnostic]:
    gate_settings, splits = plan[keys], plan.data["dataset"]["splits"]
    yield from resolve_gate(plan, keys, workspace, list_estimator_names(plan.data), partial(is_causal, plan.data))
    for measure in as_list(gate_settings.get("measures", [])):
        yield from lint_measure_name(plan, (*keys, "measures"), measure, "error measure")
    for gate in gate_settings.get("gates", []):
        traits = ["manoeuvres"] * (split not in splits or ProblemProperties(splits[split]["ranges"]).can_manoeuvre)
        if missing := [requirement for requirement in gate["needs"] if requirement not in traits]:
            message = f"{gate['gate']} needs a problem with {missing[0]}, and '{split}' has none"
            yield plan.make_diagnostic(
                "gate-unanswerable", (*keys, "gate"), message, "Choose another gate, or other ranges."
            )
            continue
        for check in (
            check for check in gate["checks"] if check["measure"] not in as_list(gate_settings.get("measures", []))
        ):
            yield from lint_measure_name(plan, (*keys, "gate"), check["measure"])
        for check in gate["checks"]:
            yield from _lint_point_and_slice(plan, (*keys, "gate"), gate["gate"], check, split)


def _lint_objective(plan: Document, keys: KeyPath, check: Json, split: str) -> Iterator[Diagnostic]:
    yield from lint_measure_name(plan, keys, check["measure"], "error measure")
    yield from _lint_point_and_slice_names(plan, keys, [check["point"]], "all")
    yield from _lint_point_and_slice(plan, keys, "the tuning", check, split)


def _lint_point_and_slice(plan: Document, keys: KeyPath, subject: str, check: Json, split: str) -> Iterator[Diagnostic]:
    """Check that the point and slice of `check` are valid names, and exist in the problem of `split`."""
    point, slice_, splits = check["point"], check["slice"], plan.data["dataset"]["splits"]
    yield from _lint_point_and_slice_names(plan, keys, [point] * (point != "curve"), slice_)
    if split in splits:
        problem = ProblemProperties(splits[split]["ranges"])
        for reason in filter(None, (problem.check_slice(slice_), problem.check_point(point, plan.data["scoring"]))):
            message = f"{subject} cannot be evaluated on '{split}': {reason}"
            yield plan.make_diagnostic("gate-unanswerable", keys, message, "Choose another `slice`, gate or ranges.")


def _lint_point_and_slice_names(plan: Document, keys: KeyPath, points: list[str], slice_: str) -> Iterator[Diagnostic]:
    for point in (point for point in points if not names.is_point(point)):
        fix = suggest_choice(point, ("final", *names.POOLED_POINTS, "zig+300", "start+300", "turn+300", "zig+0..end"))
        yield plan.make_diagnostic("unknown-reference", keys, f"expected a scoring point, found '{point}'", fix)
    slices = ["all", "sigma=1", *names.MANOEUVRE_SLICES, *names.build_band_slices(build_scoring(plan.data["scoring"]))]
    for part in slice_.split("&"):
        if not re.fullmatch(r"sigma=[0-9]+(\.[0-9]+)?(e-[0-9]+)?", part):
            yield from lint.check_reference(plan, keys, part, "slice", slices)


def lint_scoring(plan: Document) -> Iterator[Diagnostic]:
    scoring = plan.data["scoring"]
    problems = [ProblemProperties(split["ranges"]) for split in plan.data["dataset"]["splits"].values()]
    for measure in scoring.get("headline", {}):
        yield from lint_measure_name(plan, ("scoring", "headline", measure), measure)
    for measure in scoring.get("curves", []):
        yield from lint_measure_name(plan, ("scoring", "curves"), measure, "measure of one row")
    if period_s := scoring.get("run_s"):
        first_point = f"start+{period_s[0]:f}"
        if period_s[0] > period_s[1]:
            message = f"expected run_s as [first, last], found {period_s}"
            yield plan.make_diagnostic("ranges-reversed", ("scoring", "run_s"), message, f"Write {period_s[::-1]}.")
        elif period_s[0] and all(problem.check_point(first_point, scoring) for problem in problems):
            message = f"no split is scored at {period_s[0]:g} s, where run_s begins"
            yield plan.make_diagnostic(
                "scoring-unanswerable", ("scoring", "run_s"), message, "Choose a time that is scored."
            )
    requested = {
        "points": scoring.get("points", []),
        "headline": list(scoring.get("headline", {}).values()),
        "slice": [],
    }
    for key, points in requested.items():
        slice_ = scoring.get("slice", "all") if key == "slice" else "all"
        yield from _lint_point_and_slice_names(plan, ("scoring", key), points, slice_)
        for point in points or ["final"]:
            if all(
                reasons := [problem.check_slice(slice_) or problem.check_point(point, scoring) for problem in problems]
            ):
                message = f"no split can be scored at the requested {key}: {reasons[0]}"
                yield plan.make_diagnostic(
                    "scoring-unanswerable",
                    ("scoring", key),
                    message,
                    "Choose a point or slice that exists in the problem.",
                )

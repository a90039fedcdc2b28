"""Lint rules that every study shares."""

import ast
import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

from tma.engine.store import measure_size_bytes
from tma.engine.user_code import compute_user_closure, locate_function
from tma.errors import Diagnostic, Refusal, format_path, suggest_choice
from tma.evidence.data_uses import list_data_uses
from tma.evidence.split_rules import check_roles, check_tests
from tma.evidence.usage_log import UsageLog
from tma.package_data import PLANS
from tma.plan.document import Document, KeyPath
from tma.plan.plan import Plan
from tma.plan.workspace import Workspace
from tma.plan.yaml_reader import read_text, read_yaml


def check_unique_id(plan: Document, workspace: Workspace) -> Iterator[Diagnostic]:
    plan_file, id_ = plan.get_span(("id",)).start.file, plan.data["id"]
    sibling_files = (file for file in plan_file.parent.glob("*.y*ml") if file.is_file())
    files = dict.fromkeys((*workspace.list_plan_files(), *sibling_files))
    for file in iter_plans_with_id((file for file in files if file.resolve() != plan_file), id_):
        message = f"expected a unique id, but {format_path(file)} has '{id_}' too"
        yield plan.make_diagnostic("duplicate-id", ("id",), message, "Give one of them another id.")


def iter_plans_with_id(files: Iterable[Path], id_: str) -> Iterator[Path]:
    for file in files:
        with suppress(Refusal):  # An invalid plan is reported when it is loaded itself.
            may_match = id_.casefold() in read_text(file).casefold()
            if may_match and str(read_yaml(file).data.get("id")).casefold() == id_.casefold():
                yield file


def check_run_preconditions(document: Document, plan: Plan, *, is_valid: bool) -> Iterator[Diagnostic]:
    """Check pins, disk space, and the usage log. Unless `is_valid`, only the pins can be checked."""
    if is_valid:
        required_pins = [stage.pin_name for stage in plan.graph.values() if stage.pinned]
    else:
        required_pins = [] if len(plan.cells) > 1 else list(plan.cells[0].settings["dataset"]["splits"])
    if missing := [name for name in required_pins if name not in plan.pins]:
        message = f"expected a digest for every split, found none for {', '.join(missing)}"
        fix = f"Run `tma pin {format_path(document.get_span(('id',)).start.file)}`."
        yield document.make_diagnostic("missing-pin", ("dataset", "digests"), message, fix)
    if is_valid:
        yield from check_disk_space(document, plan, sum(stage.disk_bytes for stage in plan.graph.values()))
        archive = plan.open_archive()
        log, uses = UsageLog(plan.workspace.root, archive), list_data_uses(archive.claims, f"plan {plan.id}")
        for diagnostic in (*check_roles(uses, log), *check_tests(uses, archive.claims, log)):
            yield document.make_diagnostic(diagnostic.code, ("dataset", "splits"), diagnostic.message, diagnostic.fix)


def check_disk_space(document: Document, plan: Plan, required_bytes: int) -> Iterator[Diagnostic]:
    store = plan.workspace.store.root
    free_bytes = shutil.disk_usage(store if store.is_dir() else plan.workspace.root).free
    if required_bytes > free_bytes and required_bytes > free_bytes + measure_size_bytes(
        store
    ):  # Some outputs may be cached.
        message = f"the plan needs about {required_bytes / 1e9:,.1f} GB of disk, and {free_bytes / 1e9:,.1f} GB is free"
        yield document.make_diagnostic(
            "disk-space", ("dataset", "splits"), message, "Use smaller splits, or free some space."
        )


def check_reservations(
    plan: Document, workspace: Workspace, seeds: Mapping[KeyPath, int], ranges: Mapping[KeyPath, str]
) -> Iterator[Diagnostic]:
    reservations, plan_iteration = workspace.load_reservations(), plan.data.get("iteration")
    iterations = reservations["iterations"]
    if plan_iteration is not None and plan_iteration not in iterations:
        fix = f"{suggest_choice(plan_iteration, iterations)} Or add it to registry/seeds.yaml."
        yield plan.make_diagnostic(
            "unknown-reference", ("iteration",), f"expected a known iteration, found '{plan_iteration}'", fix
        )
        return
    owners = [
        *reservations["reserved"].items(),
        *((name, entry["seeds"]) for name, entry in iterations.items() if name != plan_iteration),
    ]
    for keys, seed in seeds.items():
        for owner in (owner for owner, owned_seeds in owners if seed in owned_seeds):
            fix = "any seed that registry/seeds.yaml does not list."
            if plan_iteration and iterations[plan_iteration]["seeds"]:
                fix = (
                    f"one of {plan_iteration}'s seeds "
                    f"({', '.join(map(str, iterations[plan_iteration]['seeds']))}), or {fix}"
                )
            elif not plan_iteration and owner in iterations:
                fix = f"`iteration: {owner}`, or {fix}"
            message = f"seed {seed} belongs to {owner}, and this plan is in {plan_iteration or 'no iteration'}"
            yield plan.make_diagnostic("seed-reserved", keys, message, f"Use {fix}")
    for keys, name in ranges.items():
        range_owners = [iteration for iteration in iterations if name in iterations[iteration]["ranges"]]
        if plan_iteration and range_owners and plan_iteration not in range_owners:
            message = (
                f"the ranges '{name}' belong to {' and '.join(range_owners)}, and this plan is in {plan_iteration}"
            )
            fix = (
                f"Use {plan_iteration}'s ranges ({', '.join(iterations[plan_iteration]['ranges']) or 'it has none'}), "
                "or remove `iteration`."
            )
            yield plan.make_diagnostic("ranges-reserved", keys, message, fix)


def check_reference(
    plan: Document, keys: KeyPath, name: str, kind: str, choices: Iterable[str]
) -> Iterator[Diagnostic]:
    if name not in (choices := list(choices)):
        message = f"expected a known {kind}, found '{name}'"
        yield plan.make_diagnostic("unknown-reference", keys, message, suggest_choice(name, choices), missing=name)


def check_cycles(
    plan: Document, dependencies: Mapping[str, Iterable[str]], keys: Mapping[str, KeyPath]
) -> Iterator[Diagnostic]:
    try:
        TopologicalSorter(dependencies).prepare()
    except CycleError as error:
        cycle = error.args[1][::-1]
        message = f"expected no cycle of references, found {' -> '.join(cycle)}"
        yield plan.make_diagnostic("circular-reference", keys[cycle[0]], message, "Remove one of these references.")


def resolve_function(plan: Document, keys: KeyPath, workspace: Workspace) -> Iterator[Diagnostic]:
    """Make the reference at `keys` relative to the workspace, and check that its source exists and parses.

    The source is never executed.
    """
    source, _, name = plan[keys].rpartition(":")
    if source.endswith(".py"):
        if (relative := workspace.to_relative_path(plan.resolve_path(keys, source))) is None:
            message = f"expected a file inside the workspace, found {source}"
            fix = "Move it there, or install it as a package."
            if (plan_file := plan.get_span(keys).start.file).is_relative_to(shipped := PLANS.resolve()):
                fix = f"Run `tma copy {plan_file.relative_to(shipped).as_posix()}`, and extend the copy in plans/."
            yield plan.make_diagnostic("outside-workspace", keys, message, fix)
            return
        plan[keys[:-1]][keys[-1]] = f"{relative}:{name}"
    files, _ = locate_function(plan[keys], workspace.root)
    if not files:
        fix = "A file is relative to the plan, and a package must be installed."
        yield plan.make_diagnostic("unknown-reference", keys, f"expected Python source for {source}, found none", fix)
        return
    try:
        compute_user_closure(plan[keys], workspace.root)
    except (SyntaxError, ValueError) as error:
        message = f"expected valid Python in {source} and its imports, found: {error}"
        yield plan.make_diagnostic("bad-python", keys, message, "Fix the syntax error.")
        return
    yield from _check_function_defined(plan, keys, name, ast.parse(files[-1].read_bytes()))


def _check_function_defined(plan: Document, keys: KeyPath, name: str, module: ast.Module) -> Iterator[Diagnostic]:
    bound_names = {getattr(node, field, None) for node in ast.walk(module) for field in ("name", "asname", "id")}
    if not bound_names & {name, "*", "__getattr__"}:
        yield from check_reference(
            plan, keys, name, "function", (n.name for n in module.body if isinstance(n, ast.FunctionDef | ast.ClassDef))
        )

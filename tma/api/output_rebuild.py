"""Recompute a record's data and estimates from its recorded weights and code, without training."""

from collections.abc import Collection, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from tma.api.plans import report_user_code
from tma.api.records import load_recorded_plan
from tma.engine.builder import StageOutcome
from tma.engine.cache_keys import format_names
from tma.engine.context import ExecutionContext
from tma.engine.environment import count_usable_cores
from tma.engine.interpreter import open_interpreter
from tma.engine.listener import Listener
from tma.engine.reuse import describe_changed_libraries, describe_changed_variables, get_library_versions
from tma.engine.stage import Graph, Stage, select_upstream
from tma.errors import build_refusal
from tma.evidence.foreign_code import list_foreign_files
from tma.evidence.records import Record, get_weights_entry
from tma.evidence.source_snapshots import open_replay_context
from tma.plan.workspace import Workspace


class RebuiltOutputs(NamedTuple):
    directories: dict[str, Path]  # Output directories in the store, by stage name.
    notes: list[str]


def rebuild_outputs(
    record: Record, stage_names: Collection[str], jobs: int | None, listener: Listener | None, *, run_code: bool
) -> RebuiltOutputs:
    """Return the outputs of `stage_names`, recomputing those that are missing from the store or damaged.

    Unless `run_code` is set, raise `Refusal` rather than run code that is not the current workspace's own.
    """
    if not stage_names:
        return RebuiltOutputs({}, [])
    plan, names = load_recorded_plan(record), sorted(stage_names)
    graph = select_upstream({name: replace_training_stage(stage, record) for name, stage in plan.graph.items()}, names)
    with (
        open_replay_context(record, graph, plan.workspace.store) as context,
        open_interpreter(
            context if run_code else forbid_foreign_code(context, record, graph), jobs=jobs, listener=listener
        ) as interpreter,
    ):
        report_user_code(context, graph, listener, record)
        interpreter.run(graph, plan.pins)
        with ThreadPoolExecutor(jobs or count_usable_cores()) as executor:
            intact = list(executor.map(lambda name: interpreter.outcomes[name].entry.is_intact(), names))
        if damaged := [name for name, is_intact in zip(names, intact, strict=True) if not is_intact]:
            for name in damaged:
                context.store.remove_path(interpreter.outcomes.pop(name).entry.directory)
            interpreter.run(graph, plan.pins)
        interpreter.journal.delete_older_journals()
    stages = record.manifest["stages"]
    changed = [name for name in names if interpreter.outcomes[name].entry.digest != stages[name]["digest"]]
    for name in changed:
        if "reads" not in stages[name] and (reads := interpreter.outcomes[name].request.reads) and reads["files"]:
            message = f"{record.name} has no copy of the files that {name} reads, and its estimates have changed"
            raise build_refusal("foreign-code", message, "Restore the files that the recorded run read.")
    variable_changes, library_changes = list_replay_changes(record, interpreter.outcomes)
    if variable_changes and any(graph[name].spend for name in changed):
        message = f"{record.name} has other estimates on its test split, and {format_names(variable_changes)}"
        raise build_refusal("test-spent", message, "Give those variables the values of the recorded run.")
    notes = [f"In {record.name}, this CPU or code does not reproduce the recorded bytes of {', '.join(changed)}."]
    notes += [f"Since {record.name}, {change}." for change in variable_changes + library_changes]
    return RebuiltOutputs(
        {name: interpreter.outcomes[name].entry.directory for name in names}, notes if changed else []
    )


def list_replay_changes(record: Record, outcomes: Mapping[str, StageOutcome]) -> tuple[list[str], list[str]]:
    """Return messages for the environment variables, and for the libraries, in which a replay differs from `record`."""
    variables, libraries = [], []
    for name, outcome in outcomes.items():
        if (recorded := record.manifest["stages"].get(name)) and "reads" in recorded and outcome.request.reads:
            variables += describe_changed_variables(recorded["reads"], outcome.request.reads)
            versions = map(get_library_versions, (recorded, outcome.request.description))
            libraries += describe_changed_libraries(*versions)
    return list(dict.fromkeys(variables)), list(dict.fromkeys(libraries))


def forbid_foreign_code(context: ExecutionContext, record: Record, graph: Graph) -> ExecutionContext:
    """The trusted workspace is that of the working directory, because the record's own may be someone else's."""
    if not (context.replay and any(stage.user_functions for stage in graph.values())):
        return context
    workspace = Workspace.find_enclosing(Path.cwd())
    foreign_files = list_foreign_files(record, graph, context, workspace.root, workspace.store)
    return replace(context, replay=context.replay._replace(foreign_files=foreign_files))


def replace_training_stage(stage: Stage, record: Record) -> Stage:
    if not get_weights_entry(stage.recorded):
        return stage
    settings = {"record": record.name, "digest": record.manifest["digest"], "paths": stage.recorded_paths}
    return Stage(stage.name, "tma.evidence.recorded_outputs:copy_recorded_outputs", settings)

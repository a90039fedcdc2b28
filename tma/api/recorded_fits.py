"""Run a user's estimator from a record, with its recorded code, settings and fitted state."""

import math
import shutil
import tempfile
from dataclasses import replace
from pathlib import Path

from tma.api.output_rebuild import forbid_foreign_code, replace_training_stage
from tma.api.records import load_recorded_plan, verify
from tma.engine.canonical import Json
from tma.engine.interpreter import open_interpreter
from tma.engine.job import Job
from tma.engine.stage import Graph, Stage, sort_stages
from tma.errors import build_refusal, suggest_choice
from tma.evidence.records import FITTED_FILE, Record
from tma.evidence.source_snapshots import open_replay_context
from tma.studies.bearings.planning.measurement_support import check_measurement_support
from tma.studies.bearings.storage import read_estimates, write_columns
from tma.tracking import Estimates, Observations

SCENARIOS_PER_PART = 500  # Fewer would not repay the start of a worker process.


def estimate_with_recorded_fit(observations: Observations, directory: Path, *, run_code: bool = False) -> Estimates:
    """Run the estimator of `directory`, a record's `fitted/<name>`, in worker processes as the record's plan did.

    Unless `run_code` is set, raise `Refusal` rather than run code that is not the current workspace's own.
    """
    record, observations = verify(directory.parents[1]), observations.validate_columns()
    recorded_graph = load_recorded_plan(record).graph
    stage = _find_estimate_stage(recorded_graph, record, directory.name)
    settings = _adapt_settings(stage, recorded_graph, record, observations)
    with tempfile.TemporaryDirectory() as scratch:
        write_columns(Path(scratch), observations.to_columns())
        data = Stage("observations", f"{__name__}:{copy_observations.__name__}", {"directory": scratch})
        fit = replace_training_stage(recorded_graph[stage.inputs["fitted"]], record)
        inputs, part_count = (
            {"data": data.name, "fitted": fit.name},
            math.ceil(observations.scenarios / SCENARIOS_PER_PART),
        )
        graph = sort_stages([data, fit, replace(stage, settings=settings, inputs=inputs, max_parts=part_count)])
        with (
            open_replay_context(record, graph) as context,
            open_interpreter(context if run_code else forbid_foreign_code(context, record, graph)) as interpreter,
        ):
            interpreter.run(graph, {})
            return read_estimates(interpreter.outcomes[stage.name].entry.directory, slice(None))


def copy_observations(job: Job) -> None:
    shutil.copytree(job.settings["directory"], job.output, dirs_exist_ok=True)


def _find_estimate_stage(graph: Graph, record: Record, name: str) -> Stage:
    stages: dict[str, Stage] = {}
    for stage in graph.values():
        if stage.name.startswith("estimate/") and "fitted" in stage.inputs:
            stages.setdefault(graph[stage.inputs["fitted"]].recorded_paths[FITTED_FILE].split("/")[1], stage)
    if name not in stages:
        message = f"record {record.name} has run no fitted estimator '{name}'"
        raise build_refusal("unknown-estimator", message, suggest_choice(name, stages))
    return stages[name]


def _adapt_settings(stage: Stage, graph: Graph, record: Record, observations: Observations) -> Json:
    """Return the settings of `stage` for `observations`, with the estimator's settings as tuning chose them."""
    estimator = stage.settings["settings"]
    if tuning := graph.get(stage.inputs.get("settings", "")):
        chosen = record.read(tuning.recorded_paths["tuning.json"])["chosen"]
        estimator = next(trial["settings"] for trial in tuning.settings["trials"] if trial["values"] == chosen)
        estimator = estimator | stage.settings.get("overrides", {})
    name, reads = estimator["function"], estimator.get("reads", ())
    if error := check_measurement_support(name, "python", reads, observations.contents, "these observations"):
        raise build_refusal("unread-measurements", *error)
    models = stage.settings.get("measurement_models", {}).get("data", [])
    model_names = [type(model).__name__ for model in observations.models]
    if model_names != (recorded_names := [config["function"].rpartition(":")[2] for config in models]):
        message = f"expected the measurement models of the record's problem, {recorded_names}, found {model_names}"
        raise build_refusal("unread-measurements", message)
    settings = {key: value for key, value in stage.settings.items() if key != "whole_track"}
    return settings | {"settings": estimator, "declared_process_noise": {"data": observations.process_noise_m2_s3}}

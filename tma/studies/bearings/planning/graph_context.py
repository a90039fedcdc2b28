"""The data stages of a resolved plan, and what its other stages need to know about each split."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import cache

from tma.engine.canonical import Json
from tma.engine.descriptions import DataSplit, StageLabels
from tma.engine.stage import Stage
from tma.studies.bearings.kinds import SCENARIOS
from tma.studies.bearings.planning.problem_properties import ProblemProperties
from tma.studies.bearings.planning.seeds import add_replicas
from tma.studies.bearings.planning.split_identity import describe_split
from tma.studies.bearings.planning.training import (
    attach_user_code,
)
from tma.studies.bearings.scoring.settings import get_claimed_scoring

STAGES_PACKAGE = "tma.studies.bearings.stages"
MIN_PARTITIONED_COST_S = 8
MIN_PART_COST_S = 0.5  # Approximate minimum run time of each part of a partitioned stage.


def get_data_settings(name: str, split: Json) -> Json:
    """Return the settings of a split's data stage. Only `kind: tracks` includes the role, which selects the ships."""
    kind = split["ranges"]["kind"]
    keys = ["size", "seed", "ranges"] + ["role"] * (kind == "tracks")
    return {"name": name, "module": SCENARIOS[kind], **{key: split[key] for key in keys}}


class GraphContext:
    """`splits` also receives the splits of trials and controls, which are not in `data_stages`.

    `settings` has an entry for each replica, besides the plan's own.
    """

    def __init__(self, settings: Json) -> None:
        self.settings, self.splits = add_replicas(settings), dict(settings["dataset"]["splits"])
        self.row_settings = {"whole_track": True} if settings["scoring"].get("whole_track") else {}
        self.get_properties = cache(lambda split: ProblemProperties(self.splits[split]["ranges"]))
        self.data_stages = {name: self.build_data_stage(name) for name in self.splits}
        self.claimed_scoring = get_claimed_scoring(settings)

    def attach_models(self, stage: Stage, **splits: str) -> Stage:
        """Return `stage` with the measurement models and process noise of `splits`, by their input aliases."""
        problems = {alias: self.get_properties(split) for alias, split in splits.items()}
        if configs := {alias: problem.model_configs for alias, problem in problems.items() if problem.model_configs}:
            stage = replace(stage, settings=stage.settings | {"measurement_models": configs})
        if noise := {alias: each.process_noise_m2_s3 for alias, each in problems.items() if each.process_noise_m2_s3}:
            stage = replace(stage, settings=stage.settings | {"declared_process_noise": noise})
        return attach_user_code(stage, *(config for each in problems.values() for config in each.user_model_configs))

    def estimate_row_count(self, split: str) -> int:
        return int(self.splits[split]["size"] * self.get_properties(split).mean_row_count)

    def estimate_output_bytes(self, split: str) -> int:
        """Return the disk space of one estimator's output on `split`."""
        return self.estimate_row_count(split) * self.get_properties(split).estimate_row_bytes

    def resolve_scoring(self, split: str) -> Json:
        return self.get_properties(split).resolve_scoring(self.settings["scoring"])

    def describe_spend(self, name: str) -> DataSplit | None:
        return self.data_stages[name].split if self.splits[name]["role"] == "test" else None

    def build_data_stage(self, name: str) -> Stage:
        settings = get_data_settings(name, self.splits[name])
        ranges, properties = settings["ranges"], self.get_properties(name)
        split = describe_split(name, self.splits[name])
        stage = Stage(
            f"data/{name}",
            f"{STAGES_PACKAGE}.data:generate_split",
            settings,
            selected_code=(settings["module"],),
            user_files=(
                *(file for entry in split["recordings"] for file in entry["files"]),
                *[ranges.get("file")] * ("file" in ranges),
            ),
            cost_s=self.estimate_row_count(name) * 2e-7,
            disk_bytes=self.estimate_row_count(name) * properties.data_row_bytes,
            pinned=True,
            split=split,
        )
        return attach_user_code(stage, ranges, *properties.user_code_configs)

    def bind_to_split(self, stage: Stage, name: str, split: str) -> Stage:
        inputs, labels = {"data": f"data/{split}", **stage.inputs}, StageLabels(estimator=name, split=split)
        return replace(
            stage, inputs=inputs, claim=self.claimed_scoring, labels=labels, spend=self.describe_spend(split)
        )

    def get_trial_summary_name(self, split: str) -> str | None:
        """Return the stage that tries the estimators and measures of `split` on other data, if it is a test split."""
        return f"summary/{get_trial_split_name(split)}" if self.describe_spend(split) else None


def partition_data_stage(stage: Stage) -> Iterator[Stage]:
    """Yield `stage`, partitioned if it is expensive and then preceded by a stage that computes scenario lengths.

    A user function may keep state between scenarios, so its scenarios are always generated sequentially.
    """
    if stage.cost_s < MIN_PARTITIONED_COST_S or stage.user_functions:
        yield stage
        return
    stage = replace(stage, max_parts=min(math.ceil(stage.cost_s / MIN_PART_COST_S), stage.settings["size"]))
    name, function = f"lengths/{stage.pin_name}", f"{STAGES_PACKAGE}.data:write_lengths"
    yield replace(stage, name=name, function=function, pinned=False, split=None, disk_bytes=0)
    yield replace(stage, inputs={"lengths": name})


def get_trial_split_name(split: str) -> str:
    return f"{split}~trial"

"""The `--debug` commands that a failure's message and a report give."""

import re
import shlex
from collections.abc import Mapping
from pathlib import Path

from tma.engine.canonical import Json
from tma.engine.stage import Stage
from tma.errors import format_path
from tma.plan.plan import Plan
from tma.studies.bearings.planning.debug_targets import FIT_PREFIX, list_debug_splits
from tma.studies.bearings.planning.seeds import list_replicas


def format_debug_command(plan_file: Path, name: str, split: str | None = None, scenario: int | None = None) -> str:
    options = {"--debug": name, "--split": split, "--scenario": scenario}
    words = (str(word) for option in options.items() if option[1] is not None for word in option)
    return shlex.join(["tma", "apply", format_path(plan_file), *words])


def list_debug_commands(plan: Plan, failures: Mapping[str, str], *, smoke: bool) -> list[str]:
    """Return a command for each failure in user code. `failures` has the message of each stage that failed."""
    commands = []
    for name, message in failures.items():
        stage = plan.graph[name]
        settings = next(cell.settings for cell in plan.cells if stage.cell.items() <= cell.labels.items())
        if plan.file and stage.user_functions and (arguments := _find_debug_arguments(stage, message, settings)):
            # A smoke run has other scenarios than the plan's splits.
            commands.append(format_debug_command(plan.file, *(arguments[:1] if smoke else arguments)))
    return list(dict.fromkeys(commands))


def _find_debug_arguments(stage: Stage, message: str, settings: Json) -> tuple[str, str | None, int | None] | None:
    """Return the name, split and scenario that repeat the failure of `stage`, or None if `--debug` cannot."""
    kind, name, *splits = stage.name.partition("@")[0].split("/")
    cell_suffix = f"@{stage.cell_name}" if stage.cell else ""
    if kind == "fit":
        return FIT_PREFIX + name + cell_suffix, None, None
    if kind == "tune":
        trial = re.match(r"in the trial (\S+),", message)
        name, splits = (
            trial[1] if trial else f"{list_replicas(settings, name)[0]}~1",
            [settings["tuning"][name]["split"]],
        )
    elif kind == "summary":
        name, splits = stage.settings["scored"][0], [name]
    elif kind not in ("estimate", "causal", "score"):
        return None
    scenario = re.search(r" on scenario (\d+) failed:", message)
    is_allowed = splits[0] in list_debug_splits(settings)
    return (name + cell_suffix, splits[0], int(scenario[1]) if scenario else None) if is_allowed else None

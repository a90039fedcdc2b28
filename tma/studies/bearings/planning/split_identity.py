"""Describe a split for the usage log."""

import json
from functools import lru_cache
from pathlib import Path

from tma.engine.canonical import Json, hash_json
from tma.engine.descriptions import DataSplit, ShipPool
from tma.engine.snapshot import hash_content
from tma.evidence.data_uses import make_data_use
from tma.evidence.usage_log import UsageLog
from tma.plan.plan import SMOKE_SEED
from tma.plan.schema import strip_defaults
from tma.studies.bearings.planning.splits import ROLES, SCHEMA
from tma.studies.bearings.scenarios.ship_roles import compute_hash_range

CONTENT_FUNCTIONS = {
    "tracks": "tma.studies.bearings.content_keys:list_ship_keys",
    "recordings": "tma.studies.bearings.content_keys:list_recording_keys",
}


def describe_split(name: str, split: Json) -> DataSplit:
    ranges, ship_pools = split["ranges"], list[ShipPool]()
    if ranges["kind"] == "tracks":
        low, high = compute_hash_range(ranges["shares"], split["role"])
        ship_pools.append({"file": ranges.get("digest", ""), "low": low, "high": high})
    return {
        "study": "bearings",
        "split": name,
        "seed": split["seed"],
        "name": f"bearings-{split['seed']}-{name}",
        "size": split["size"],
        "problem": _hash_problem(json.dumps(ranges)),
        "role": split["role"],
        "recordings": [
            {"files": entry["files"], "contact": entry["options"].get("label")}
            for entry in ranges.get("recordings", [])
        ],
        "ship_pools": ship_pools,
        "content_function": CONTENT_FUNCTIONS.get(ranges["kind"]),
    }


def log_shown_split(name: str, split: Json, workspace: Path, shown_by: str) -> None:
    """Log that the truth of `split` was shown outside a run, if a later plan could use its scenarios as a test.

    Its ships are not logged: a test draws other scenarios from them.
    """
    has_fixed_role = split["seed"] == SMOKE_SEED or (name in ROLES and name != "test")
    log = UsageLog(workspace)
    if (has_fixed_role and split["ranges"]["kind"] != "recordings") or not log.registry.is_dir():
        return
    description = describe_split(name, split) | {"role": "shown", "size": 0, "ship_pools": []}
    use = make_data_use(description, shown_by, lambda file: hash_content(file, (workspace / file).read_bytes()))
    if not log.has_use(use) and not log.get_spend_path(use["name"]).exists():
        log.add_use(use)


@lru_cache
def _hash_problem(ranges_json: str) -> str:
    problem = strip_defaults(json.loads(ranges_json), SCHEMA)
    problem.pop("file", None)  # The file is identified by its digest, not its path.
    problem.pop("shares", None)  # Like the seed, they select the data.
    problem.pop("steady_target", None)  # It changes no scenario.
    models = (
        entry for sensor in problem.get("sensors", {}).values() for entry in sensor.get("measurements", {}).values()
    )
    for config in (problem, problem.get("prior", {}), *models):
        if "function" in config:  # Renaming the function's file must not change the problem's digest.
            config["function"] = config["function"].rpartition(":")[2]
    return hash_json(problem)

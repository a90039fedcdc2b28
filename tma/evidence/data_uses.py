"""Describe the data of a split by their content, and find what two such descriptions have in common."""

from collections.abc import Callable, Iterable
from pathlib import Path

from tma.engine.canonical import hash_json
from tma.engine.descriptions import DataSplit
from tma.engine.job import import_object
from tma.engine.stage import Graph, Stage
from tma.evidence.claims import Claims
from tma.evidence.formats import DataUse
from tma.evidence.records import format_current_time

MIN_SHARED_ROWS = 3  # Independent recordings can have fewer equal rows by chance.


def make_data_use(split: DataSplit, used_by: str, get_file_digest: Callable[[str], str]) -> DataUse:
    """Return the use of `split`, without `pins`, and without the fields that `add_content_keys` fills."""
    recordings = {
        hash_json([sorted(set(map(get_file_digest, source["files"]))), source["contact"]]): " + ".join(source["files"])
        for source in split["recordings"]
    }
    return {
        "study": split["study"],
        "split": split["split"],
        "seed": split["seed"],
        "name": split["name"],
        "size": split["size"],
        "problem": split["problem"],
        "role": split["role"],
        "used_by": used_by,
        "created": format_current_time(),
        "pins": [],
        "recordings": recordings,
        "ship_pools": list(split["ship_pools"]),
        "ships": [],
        "rows": [],
    }


def list_data_uses(claims: Claims, used_by: str) -> list[DataUse]:
    """Return one use for each split that is an input of some stage. The cells of a sweep are merged."""
    uses: dict[tuple[str, str], DataUse] = {}
    for stage, split in _list_input_splits(claims.graph):
        file_digests = claims.describe_stage(stage)["code"] if split["recordings"] else {}
        use = make_data_use(split, used_by, file_digests.__getitem__)
        merged = uses.setdefault((use["name"], use["role"]), use)
        merged["pins"] += filter(None, [claims.pins.get(stage.pin_name)])
        merged["recordings"] |= use["recordings"]
        merged["ship_pools"] += [pool for pool in use["ship_pools"] if pool not in merged["ship_pools"]]
    return list(uses.values())


def add_content_keys(use: DataUse, graph: Graph, workspace: Path) -> DataUse:
    """Return `use` with its `ships` and `rows`. This reads the data files, so lint does not call it."""
    keys = [
        import_object(function)(stage.settings, workspace)
        for stage, split in _list_input_splits(graph)
        if (split["name"], split["role"]) == (use["name"], use["role"]) and (function := split["content_function"])
    ]
    return use | {
        "ships": sorted({ship for stage_keys in keys for ship in stage_keys["ships"]}),
        "rows": sorted({row for stage_keys in keys for row in stage_keys["rows"]}),
    }


def find_shared_recording(use: DataUse, other: DataUse) -> str | None:
    """Return a description of a recording of `use` that `other` contains in whole or in part, or None."""
    for digest, file_names in use["recordings"].items():
        if digest in other["recordings"]:
            return file_names
    if len(set(use["rows"]).intersection(other["rows"])) >= MIN_SHARED_ROWS:
        return f"a recording of the split '{use['split']}'"
    return None


def find_shared_scenarios(use: DataUse, other: DataUse) -> str | None:
    """Return a description of the recordings or simulated scenarios of `use` that `other` contains, or None.

    Splits with equal `name` draw from the same random streams, whatever their sizes and ranges.
    """
    if use["name"] == other["name"] or not set(use["pins"]).isdisjoint(other["pins"]):
        return find_shared_recording(use, other) or f"the split '{use['split']}' of seed {use['seed']}"
    return find_shared_recording(use, other)


def find_shared_ships(use: DataUse, other: DataUse) -> set[float]:
    """Return the ships of both uses. A use without `ships` counts as containing all ships of its `ship_pools`."""
    if use["ships"] and other["ships"]:
        return set(use["ships"]).intersection(other["ships"])
    listed, unlisted = (use, other) if use["ships"] else (other, use)
    files = {pool["file"] for pool in listed["ship_pools"]}
    pools = [pool for pool in unlisted["ship_pools"] if pool["file"] in files]
    return {ship for pool in pools for ship in listed["ships"] if pool["low"] <= ship < pool["high"]}


def _list_input_splits(graph: Graph) -> Iterable[tuple[Stage, DataSplit]]:
    input_stages = {source for stage in graph.values() for source in stage.inputs.values()}
    return [(stage, stage.split) for stage in graph.values() if stage.split and stage.name in input_stages]

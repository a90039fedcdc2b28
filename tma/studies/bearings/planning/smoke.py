"""Reduce a plan to smoke-test size, with data from a reserved seed."""

from copy import deepcopy

from tma.engine.canonical import Json
from tma.learning.planning import build_smoke_model
from tma.plan.plan import SMOKE_SEED

MAX_SMOKE_SCENARIOS, MAX_SMOKE_TRIALS, MAX_SMOKE_SEEDS = 24, 2, 2


def may_ignore_seed(ranges: Json) -> bool:
    """Return whether the measurements may be recorded ones, which are the same under every seed."""
    return ranges["kind"] == "recordings" or ranges.get("measured_by") == "function"


def build_smoke_settings(settings: Json) -> Json:
    smoke_settings = deepcopy(settings)
    for split in smoke_settings["dataset"]["splits"].values():
        # Another seed does not replace these measurements, so such a split remains a test, which is not scored.
        is_recorded = may_ignore_seed(split["ranges"])
        role = "validation" if split["role"] == "test" and not is_recorded else split["role"]
        split |= {"size": min(split["size"], MAX_SMOKE_SCENARIOS), "seed": SMOKE_SEED, "role": role}
    smoke_settings["models"] = {name: build_smoke_model(model) for name, model in smoke_settings["models"].items()}
    for name, tuning in smoke_settings["tuning"].items():
        del tuning["trials"][MAX_SMOKE_TRIALS:]
        for trial in tuning["trials"] if name in smoke_settings["models"] else ():
            trial["settings"] = build_smoke_model(trial["settings"])
    for seeds in smoke_settings.get("seeds", {}).values():
        del seeds[MAX_SMOKE_SEEDS:]
    return smoke_settings

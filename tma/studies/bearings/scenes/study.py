"""The definition of the study `scenes`, for the plan loader and the interpreter."""

from copy import deepcopy

from tma.engine.canonical import Json
from tma.plan.plan import SMOKE_SEED, Study
from tma.studies.bearings.scenes import graph, resolution
from tma.studies.bearings.scenes.kinds import PACKAGE

MAX_SMOKE_SCENES = 2


def build_smoke_settings(settings: Json) -> Json:
    smoke_settings = deepcopy(settings)
    for split in smoke_settings["dataset"]["splits"].values():
        role = "validation" if split["role"] == "test" else split["role"]
        split |= {"size": min(split["size"], MAX_SMOKE_SCENES), "seed": SMOKE_SEED, "role": role}
    return smoke_settings


STUDY = Study(
    "scenes/plan.schema.json",
    resolution.expand_plan,
    resolution.resolve_plan,
    graph.build_stages,
    build_smoke_settings,
    report=f"{PACKAGE}.report:build_sections",
    preview=f"{PACKAGE}.preview:plot_preview",
    sampler="tma.stats.metric_samples:build_sampler",
    related={"bearings": "tma.studies.bearings.study:STUDY"},
)

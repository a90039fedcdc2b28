"""The definition of the gravity-switch study, for the plan loader and the interpreter."""

from tma.plan.plan import Study
from tma.studies.gravity.planning import graph, resolution, smoke

STUDY = Study(
    "gravity/plan.schema.json",
    resolution.expand_plan,
    resolution.resolve_plan,
    graph.build_stages,
    smoke.build_smoke_settings,
    report="tma.studies.gravity.report:build_sections",
    preview="tma.studies.gravity.plots:plot_preview",
    sampler="tma.stats.metric_samples:build_sampler",
)

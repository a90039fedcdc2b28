"""Generate a split of scenes, and identify its ships for the usage log."""

from pathlib import Path

from tma.engine.canonical import Json, write_json
from tma.engine.job import Job
from tma.evidence.formats import ContentKeys
from tma.studies.bearings import content_keys
from tma.studies.bearings.scenes import storage
from tma.studies.bearings.scenes.simulation import SceneSimulator


def generate_split(job: Job) -> None:
    simulator, size = SceneSimulator(job.settings, job.code_root), job.settings["size"]
    for index in range(size):
        job.update_progress(index / size)
        observations, truth = simulator.simulate_scene(index)
        storage.write_observations(job.output, index, observations)
        storage.write_tracks(job.output, index, truth)
    write_json(job.output / storage.INDEX_FILE, {"size": size, "unit_count": min(simulator.unit_count or size, size)})


def list_ship_keys(settings: Json, root: Path) -> ContentKeys:
    scenario_count = settings["size"] * max(settings["scene"]["target_count"], 1)
    return content_keys.list_ship_keys(settings | {"size": scenario_count}, root)

"""Run a tracker on a split, and train a user's. Only `fit` and the kind `true_labels` read the truth."""

from tma.engine.job import Job, import_object
from tma.plan.typed_settings import build_dataclass
from tma.studies.bearings.scenes import storage
from tma.studies.bearings.scenes.kinds import TRACKERS
from tma.studies.bearings.scenes.trackers import TrueLabels, UserTracker
from tma.studies.bearings.stages.user_fit import extract_fitted_archive, fit_and_archive
from tma.tracking.association.tracker import reconstruct_tracks
from tma.tracking.association.tracks import Scene


def run_tracker(job: Job) -> None:
    tracker, data = (
        build_dataclass(import_object(TRACKERS[job.settings["kind"]].reference), job.settings),
        job.inputs["data"],
    )
    fit_directory = extract_fitted_archive(job.inputs["fitted"]) if "fitted" in job.inputs else None
    size = storage.count_scenes(data)
    for index in range(job.part_index, size, job.part_count):
        job.update_progress(index / size)
        observations = storage.read_observations(data, index)
        if isinstance(tracker, TrueLabels):
            track_set = reconstruct_tracks(observations, storage.read_tracks(data, index).labels)
        elif isinstance(tracker, UserTracker):
            track_set = tracker.track_scene(observations, index, job.code_root, fit_directory)
        else:
            track_set = tracker.track_targets(observations)
        storage.write_tracks(job.output, index, track_set)


def run_user_fit(job: Job) -> None:
    fit_and_archive(job, _read_scenes)


def _read_scenes(job: Job, role: str) -> list[Scene]:
    return [storage.read_scene(job.inputs[role], index) for index in range(storage.count_scenes(job.inputs[role]))]

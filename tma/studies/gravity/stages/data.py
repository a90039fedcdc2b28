"""Generate a split."""

from tma.engine.job import Job
from tma.studies.gravity.episodes import write_episodes
from tma.studies.gravity.policies import generate_episodes


def generate_split(job: Job) -> None:
    write_episodes(job.output, generate_episodes(job.settings))

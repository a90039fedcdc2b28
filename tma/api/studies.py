"""The table of studies."""

from tma.engine.job import import_object
from tma.plan.plan import Study

STUDIES = {
    "bearings": "tma.studies.bearings.study:STUDY",
    "scenes": "tma.studies.bearings.scenes.study:STUDY",
    "gravity_switch": "tma.studies.gravity.study:STUDY",
}


def get_study(name: str) -> Study:
    return import_object(STUDIES[name])

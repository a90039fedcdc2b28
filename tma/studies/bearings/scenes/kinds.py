"""The table of multi-target trackers, and the names of the measures. Planning imports no tracker."""

from typing import NamedTuple


class TrackerKind(NamedTuple):
    reference: str
    revision: int = 1  # Rises when its association changes.
    cost_s: float = 2.0  # For one scene.


PACKAGE = "tma.studies.bearings.scenes"
TRACKERS = {
    "smoothing": TrackerKind("tma.tracking.association.smoothing_tracker:SmoothingTracker", revision=2),
    "gnn": TrackerKind("tma.tracking.association.baselines:GnnTracker"),
    "pda": TrackerKind("tma.tracking.association.baselines:PdaTracker"),
    "jpda": TrackerKind("tma.tracking.association.baselines:JpdaTracker"),
    "true_labels": TrackerKind(f"{PACKAGE}.trackers:TrueLabels"),
    "python": TrackerKind(f"{PACKAGE}.trackers:UserTracker"),
}
# The fields of `SceneScores`. Each is a mean over scenes, with this one point and slice.
MEASURES = (
    *("gospa_m", "localisation_m", "missed_m", "false_m", "ospa_m"),
    *("switches", "association_pct", "track_count", "cover90_pct"),
)
ALL = "all"

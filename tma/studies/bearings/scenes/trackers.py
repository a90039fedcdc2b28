"""The trackers that only a plan has: the reference that is told the labels, and a user's function."""

from copy import deepcopy
from dataclasses import MISSING, dataclass
from pathlib import Path

import numpy as np

from tma.arrays import Ints, to_real_array
from tma.engine.canonical import Json
from tma.engine.user_code import load_function, wrap_user_errors
from tma.studies.bearings.kinds import FUNCTION_SCHEMA
from tma.studies.bearings.plugin import seed_global_generators
from tma.tracking.association.tracker import reconstruct_tracks
from tma.tracking.association.tracks import CLUTTER, Track, TrackSet
from tma.tracking.observations import Observations
from tma.tracking.settings import Settings, declare_setting


@dataclass(frozen=True, kw_only=True)
class TrueLabels(Settings):
    """`reconstruction` on each target's own detections. It is told the labels, so it is a reference, not a tracker."""


@dataclass(frozen=True, kw_only=True)
class UserTracker(Settings):
    """Your own function `f(observations, *, rng, **settings)`, which returns a scene's labels or a `TrackSet`."""

    function: str = declare_setting(MISSING, "The function.", ref=FUNCTION_SCHEMA)
    settings: Json = declare_setting({}, "Its keyword arguments, and those of `fit`.")
    fit: str | None = declare_setting(
        None,
        "`f(train, validation, folder, *, rng, **settings)` trains on two lists of scenes, and saves into `folder`. "
        "The function then gets `folder` too.",
        ref=FUNCTION_SCHEMA,
    )
    train_split: str | None = declare_setting(None, "The split that `fit` trains on. By default, `train`.")
    validation_split: str | None = declare_setting(None, "The other split that `fit` gets. By default, `validation`.")
    seed: int = declare_setting(0, "With the scene's index, this seeds `rng`.", minimum=0, maximum=2**32 - 1)

    def track_scene(self, observations: Observations, index: int, root: Path, fit_directory: Path | None) -> TrackSet:
        function = load_function(self.function, root)
        arguments = deepcopy(self.settings) | ({"folder": fit_directory} if fit_directory else {})
        with wrap_user_errors(f"{self.function} on scene {index}"):
            seed_global_generators(self.seed, index)
            result = function(deepcopy(observations), rng=np.random.default_rng([self.seed, index]), **arguments)
            if isinstance(result, TrackSet):
                tracks = list(map(_validate_track, result.tracks))
                return TrackSet(tracks, _validate_labels(result.labels, observations, len(tracks)))
            labels = _validate_labels(result, observations, np.inf)
        return reconstruct_tracks(observations, labels)


def _validate_labels(result: object, observations: Observations, track_count: float) -> Ints:
    labels, shape = np.asarray(result), observations.time_s.shape
    if labels.shape != shape or labels.dtype.kind != "i":
        raise ValueError(f"expected integer labels of shape {shape}, found {labels.dtype} of shape {labels.shape}")
    if len(invalid := labels[(labels < CLUTTER) | (labels >= track_count)]):
        raise ValueError(f"expected each label to be {CLUTTER} or the index of a track, found {invalid[0]}")
    return np.where(np.isnan(observations.bearing_rad), CLUTTER, labels).astype(np.int64)


def _validate_track(track: Track) -> Track:
    time_s, x_m, y_m = (to_real_array(getattr(track, name), name) for name in Track._fields[:3])
    if not (time_s.ndim == 1 and len(time_s) and time_s.shape == x_m.shape == y_m.shape):
        raise ValueError(f"expected a track's columns to have one length, found {time_s.shape, x_m.shape, y_m.shape}")
    if not np.isfinite(time_s + x_m + y_m).all() or (np.diff(time_s) < 0).any():
        raise ValueError("expected a track's time_s, x_m and y_m to be finite, with time_s in ascending order")
    if track.range_interval_m is None:
        return Track(time_s, x_m, y_m)
    if (interval_m := to_real_array(track.range_interval_m, "range_interval_m")).shape != (len(time_s), 2):
        raise ValueError(f"expected range_interval_m of shape {(len(time_s), 2)}, found {interval_m.shape}")
    return Track(time_s, x_m, y_m, interval_m)

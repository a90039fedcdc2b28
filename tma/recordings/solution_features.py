"""Solutions as GeoJSON features."""

from collections.abc import Iterator

import numpy as np

from tma.recordings.answers import Answer, Contacts, list_answers, list_refusals
from tma.recordings.closest_approach import locate_closest_approach
from tma.recordings.formats import geojson
from tma.recordings.observer_path import build_ownship_path
from tma.recordings.timestamps import format_time


def build_features(contacts: Contacts) -> list[geojson.Feature]:
    """Return every answer's features, each of which has its label, its side and whether it fits."""
    features = []
    for answer in list_answers(contacts):
        marks = {"label": answer.label, "side": answer.side, "fits": answer.solution.fits}
        for feature in _build_answer_features(answer):
            feature["properties"] |= marks
            features.append(feature)
    refusals = list_refusals(contacts).items()
    return features + [geojson.build_feature(None, name="not solved", label=label, remark=r) for label, r in refusals]


def _build_answer_features(answer: Answer) -> Iterator[geojson.Feature]:
    solution, recording, track = answer.solution, answer.solution.recording, answer.solution.track
    plane, measurements, target_m = recording.plane, solution.measurements, track.y_m + 1j * track.x_m
    assert plane is not None
    own_m = measurements.own_y_m + 1j * measurements.own_x_m
    if solution.is_stationary and not build_ownship_path(recording, measurements).is_track:
        stations_m = np.unique(measurements.sensor_y_m + 1j * measurements.sensor_x_m)
        yield geojson.build_points(plane, stations_m, name="stations")
    else:
        yield from geojson.build_line(plane, own_m, name="ownship")
    if truth := recording.truth:
        yield from geojson.build_line(plane, (truth.y_m + 1j * truth.x_m)[measurements.row], name="truth")
    times = [format_time(time_s, recording.dated) for time_s in track.time_s[np.isfinite(target_m)]]
    yield from geojson.build_line(plane, target_m, name="track", times=times)
    summary = solution.as_json() | {"remark": " ".join(answer.list_warnings())}
    if not (solution.range_m and solution.position):
        yield geojson.build_point(plane, own_m[-1], name="no range", **summary)
        return
    for number, leg in enumerate(solution.legs, 1):
        if np.isfinite(start_m := complex(np.interp(leg.start_s, track.time_s, target_m))):
            yield geojson.build_point(plane, start_m, name=f"leg {number}", **vars(leg))
    if solution.range_interval_m:
        endpoints_m = own_m[-1] + (target_m[-1] - own_m[-1]) * np.array(solution.range_interval_m) / solution.range_m
        yield from geojson.build_line(plane, endpoints_m, name="range interval")
    if approach := solution.closest_approach:
        endpoints_m = locate_closest_approach(solution, approach)
        yield from geojson.build_line(plane, endpoints_m, name="closest approach", **vars(approach))
    region = dict(vars(solution.position.region))
    yield geojson.build_polygon(np.array(region.pop("boundary")), name="region", **region)
    yield geojson.build_point(plane, target_m[-1], name="solution", **summary)

"""A recording's bearings with the labels that association gave them, as a table that `tma solve` reads."""

import re

import numpy as np
import pandas as pd

from tma.recordings.solution import normalise_deg
from tma.recordings.solution_export import escape_formula
from tma.recordings.timestamps import format_time
from tma.recordings.unlabelled import CLUTTER_LABEL, LabelledRecording

LABELLED_SIGNATURE = re.compile(rb"\A[^\n]*,association_probability\r?\n")
OPTIONAL_COLUMNS = (
    *("frequency_hz", "range_m", "elevation_deg", "sensor_z_m"),
    *("bearing_sigma_deg", "frequency_sigma_hz", "range_sigma_m", "elevation_sigma_deg", "position_sigma_m"),
)


def build_labelled_frame(labelled: LabelledRecording) -> pd.DataFrame:
    """Return a row for each usable cut, with its sensor's position and its true bearing."""
    recording, measurements, _, association = labelled
    time_s, x_m, y_m = measurements.time_s, measurements.sensor_x_m, measurements.sensor_y_m
    columns: dict[str, object] = (
        {"time": [format_time(t, True) for t in time_s]} if recording.dated else {"time_s": time_s}
    )
    if any(recording.sensor_names):
        columns["sensor"] = np.array(recording.sensor_names)[measurements.sensor]
    bearing_deg = np.degrees(measurements.bearing_rad)
    if recording.plane:
        longitude_deg, latitude_deg, north_offset_deg = recording.plane.unproject(x_m, y_m)
        columns |= {"latitude": latitude_deg.round(9), "longitude": longitude_deg.round(9)}
        bearing_deg -= north_offset_deg
    else:
        columns |= {"x_m": x_m, "y_m": y_m}
    columns["bearing_deg"] = normalise_deg(bearing_deg.round(9))
    for name in OPTIONAL_COLUMNS:
        if np.isfinite(values := recording.get_column(name)[measurements.row]).any():
            columns[name] = values
    columns["label"] = np.array([*labelled.names, CLUTTER_LABEL])[association.labels]
    return pd.DataFrame(columns | {"association_probability": association.probabilities.round(3)})


def encode_labelled_csv(frame: pd.DataFrame) -> bytes:
    escaped = frame.assign(sensor=frame.sensor.map(escape_formula)) if "sensor" in frame else frame
    return escaped.to_csv(index=False, lineterminator="\n").encode()

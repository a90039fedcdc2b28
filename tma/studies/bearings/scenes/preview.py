"""Plot a few scenes of a plan."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from tma.engine.canonical import Json
from tma.plan.plan import SMOKE_SEED
from tma.report.plots import create_panels
from tma.report.style import EXCLUDED_COLOUR, TRUTH_COLOUR, get_series_colour
from tma.studies.bearings.scenes.simulation import SceneSimulator
from tma.tracking.association.tracks import CLUTTER
from tma.units import KM

PREVIEW_SCENES = 3


def plot_preview(settings: Json, code_root: Path) -> Figure:
    """Plot scenes of the first split's problem. They have another seed and validation ships, so they show no test."""
    name, split = next(iter(settings["dataset"]["splits"].items()))
    role = "validation" if split["role"] == "test" else split["role"]
    simulator = SceneSimulator(split | {"name": name, "seed": SMOKE_SEED, "role": role}, code_root)
    figure, panels = create_panels(2 * PREVIEW_SCENES, PREVIEW_SCENES, 3.4)
    for index, (chart, history) in enumerate(zip(panels[:PREVIEW_SCENES], panels[PREVIEW_SCENES:], strict=True)):
        observations, (tracks, labels) = simulator.simulate_scene(index)
        sensors = observations.sensor_columns
        for number in np.unique(sensors.number):
            x_km, y_km = sensors.x_m[sensors.number == number] / KM, sensors.y_m[sensors.number == number] / KM
            chart.plot(x_km, y_km, "^-", color=TRUTH_COLOUR, markevery=[-1])
        for label in range(CLUTTER, len(tracks)):
            rows = (labels == label) & (sensors.number == 0)
            colour = EXCLUDED_COLOUR if label == CLUTTER else get_series_colour(label)
            minutes, bearing_deg = observations.time_s[rows] / 60, np.degrees(observations.bearing_rad[rows]) % 360
            history.plot(minutes, bearing_deg, ".", color=colour, markersize=1.5 if label == CLUTTER else 2.5)
            if label != CLUTTER:
                chart.plot(
                    tracks[label].x_m / KM, tracks[label].y_m / KM, "o-", color=colour, markevery=[-1], markersize=4
                )
        chart.set(title=f"scene {index}: sensors (black) and targets", xlabel="east, km", ylabel="north, km")
        chart.set_aspect("equal", "datalim")
        history.set(title="the first sensor's detections", xlabel="minutes", ylabel="bearing, °", ylim=(0, 360))
    return figure

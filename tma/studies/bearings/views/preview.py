"""Plot a few scenarios of each problem in a plan."""

from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from tma.arrays import Floats
from tma.engine.canonical import Json, hash_json
from tma.errors import build_refusal
from tma.plan.plan import SMOKE_SEED
from tma.report.plots import add_legend, create_panels
from tma.report.style import get_sensor_colour
from tma.studies.bearings.planning.graph_context import get_data_settings
from tma.studies.bearings.planning.problem_properties import ProblemProperties
from tma.studies.bearings.planning.split_identity import log_shown_split
from tma.studies.bearings.stages.data import build_simulator
from tma.studies.bearings.views.plots import TRACK_STYLES, draw_tracks
from tma.tracking.models.measurement import Elevation, Range
from tma.tracking.observations import Observations
from tma.tracking.truth import Scenarios, Truth3D
from tma.units import DEGREE, KM

SCENARIO_COUNT, MAX_PROBLEMS = 4, 4
BEARING_LABEL = "bearing °"
AXIS_UNITS: dict[type, tuple[str, float]] = {Range: ("range km", KM), Elevation: ("elevation °", DEGREE)}


def plot_preview(settings: Json, code_root: Path) -> Figure:
    """Plot tracks above their measurements."""
    splits = _select_splits(settings, code_root)
    batches = [build_simulator(split, code_root)(np.arange(SCENARIO_COUNT)) for split in splits]
    row_counts = [1 + len(_list_measurements(observations)) + bool(observations.heights) for observations, _ in batches]
    figure, axes_list = create_panels(SCENARIO_COUNT * sum(row_counts), SCENARIO_COUNT, 2.9, 3)
    grids = np.split(np.array(axes_list).reshape(-1, SCENARIO_COUNT), np.cumsum(row_counts)[:-1])
    lines: Json = {}
    for split, batch, grid in zip(splits, batches, grids, strict=True):
        names = ProblemProperties(split["ranges"]).sensor_names
        for index, (map_axes, *time_axes) in enumerate(grid.T):
            observations, truth = scenario = batch.take(np.array([index]))
            lines |= draw_tracks(
                map_axes, {"ownship": (observations.own_x_m, observations.own_y_m), "target": (truth.x_m, truth.y_m)}
            )
            map_axes.set_title(f"{split['name']}, scenario {index}")
            for axes, (label, values) in zip(time_axes, _list_measurements(observations), strict=False):
                lines |= _draw_measurements(axes, observations, names, label, values)
            lines |= _draw_platforms(map_axes, observations, names)
            _draw_heights(time_axes[-1], scenario)
            for axes in time_axes:
                score_from_s = observations.time_s[observations.zig_index[0] + 1]
                lines["scoring starts"] = axes.axvline(score_from_s, color="grey", lw=0.8)
                axes.set_xlabel("seconds")
    add_legend(figure, lines)
    return figure


def _select_splits(settings: Json, workspace: Path) -> list[Json]:
    """Return the data settings of one split per problem, and log them. A test split gets `SMOKE_SEED`."""
    problems: dict[str, tuple[str, Json]] = {}
    for name, split in settings["dataset"]["splits"].items():
        if split["role"] != "test":
            problems.setdefault(hash_json(split["ranges"]), (name, split))
        elif split["ranges"]["kind"] != "recordings":  # Another seed does not replace a recording.
            problems.setdefault(hash_json(split["ranges"]), (name, split | {"seed": SMOKE_SEED, "role": "validation"}))
    if not problems:
        message = "expected a split to preview, found only test splits of recordings, whose truth is not shown"
        raise build_refusal("wrong-role", message, "Add a validation split with other recordings.")
    splits = []
    for name, split in list(problems.values())[:MAX_PROBLEMS]:
        log_shown_split(name, split, workspace, "`tma preview`")
        splits.append(get_data_settings(name, split))
    return splits


def _list_measurements(observations: Observations) -> list[tuple[str, Floats]]:
    """Return the axis label and the values of the bearings and of each series."""
    measurements = [(BEARING_LABEL, observations.bearing_rad / DEGREE)]
    for model, values, _ in observations.measurements:
        label, unit = AXIS_UNITS.get(type(model), (type(model).__name__, 1.0))
        measurements.append((label, values / unit))
    return measurements


def _draw_measurements(axes: Axes, observations: Observations, names: list[str], label: str, values: Floats) -> Json:
    """Draw each sensor's `values` in its own colour, and return the lines by sensor name."""
    lines = {}
    for number, name in enumerate(names):
        rows, colour = (observations.sensor_columns.number == number) & ~np.isnan(values), get_sensor_colour(number)
        plotted = np.unwrap(values[rows] % 360, period=360) if label == BEARING_LABEL else values[rows]
        (lines[name or "bearings"],) = axes.plot(observations.time_s[rows], plotted, ".", color=colour, markersize=2)
    axes.set_ylabel(label)
    return lines


def _draw_platforms(axes: Axes, observations: Observations, names: list[str]) -> Json:
    """Draw the track of each sensor that is not on ownship, and return the lines by sensor name."""
    sensors, lines = observations.sensor_columns, {}
    for number, name in enumerate(names):
        rows, colour = sensors.number == number, get_sensor_colour(number)
        if ((sensors.x_m != observations.own_x_m) | (sensors.y_m != observations.own_y_m))[rows].any():
            position_km = sensors.x_m[rows] / KM, sensors.y_m[rows] / KM
            (lines[name],) = axes.plot(*position_km, ":", color=colour, marker="^", markevery=[-1], markersize=5)
    return lines


def _draw_heights(axes: Axes, scenario: Scenarios) -> None:
    observations, truth = scenario
    if isinstance(truth, Truth3D) and observations.heights:
        for name, z_m in (("ownship", observations.heights.own_z_m), ("target", truth.z_m)):
            axes.plot(observations.time_s, z_m / KM, color=TRACK_STYLES[name][0])
        axes.set_ylabel("height km")

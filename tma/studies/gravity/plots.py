"""This study's figures."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.image import imread

from tma.engine.canonical import Json, hash_json
from tma.evidence.result_formats import MetricRow
from tma.report.plots import WIDTH_IN, add_legend, create_panels
from tma.report.style import get_series_colour
from tma.report.tables import format_row_name
from tma.studies.gravity.names import STRIP_STEPS
from tma.studies.gravity.policies import generate_episodes
from tma.studies.gravity.rendering import render_frames
from tma.studies.gravity.world import unpack_states

MAX_STRIPS, PREVIEW_EPISODES, MAX_PREVIEW_WORLDS = 12, 3, 4


def plot_counterfactual(splits: Mapping[str, list[MetricRow]]) -> Figure:
    figure, panels = create_panels(len(splits), min(len(splits), 2), 3.6, 3)
    legend_handles: dict[str, Any] = {}
    for axes, (split, rows) in zip(panels, splits.items(), strict=True):
        names, points = (
            list(dict.fromkeys(keys)) for keys in (map(format_row_name, rows), (row["point"] for row in rows))
        )
        for row in rows:
            x_position = names.index(format_row_name(row)) + 0.25 * (points.index(row["point"]) - 0.5)
            if row["statistic"] == "null":
                (legend_handles["paired at random"],) = axes.plot(
                    x_position, row["value"], "x", color="black", zorder=3
                )
            else:
                colour = get_series_colour(points.index(row["point"]))
                label = f"{row['point']} true frames past the contact"
                legend_handles[label] = axes.bar(x_position, row["value"], 0.24, color=colour, alpha=0.6)
                axes.vlines(x_position, row["lower"], row["upper"], color=colour)
        axes.set_xticks(range(len(names)), [name.replace("-", "-\n") for name in names])
        axes.set(title=split, ylabel="share of pairs that curve opposite ways", ylim=(0, 1.02))
    add_legend(figure, legend_handles)
    return figure


def plot_strips(files: Mapping[str, Path]) -> Figure:
    names = list(files)[:MAX_STRIPS]
    height_in = 0.83 * WIDTH_IN / len(STRIP_STEPS) * len(names)
    figure = Figure((WIDTH_IN, height_in + 0.55))
    axes = figure.add_axes((0.16, 0.5 / (height_in + 0.55), 0.83, height_in / (height_in + 0.55)))
    for row, name in enumerate(names):
        axes.imshow(imread(files[name]), extent=(0, len(STRIP_STEPS), row + 1, row), interpolation="none")
    axes.vlines(range(1, len(STRIP_STEPS)), 0, len(names), color="white", lw=1)
    axes.hlines(range(1, len(names)), 0, len(STRIP_STEPS), color="white", lw=1)
    axes.set_xticks(np.arange(len(STRIP_STEPS)) + 0.5, map(str, STRIP_STEPS))
    axes.set_yticks(np.arange(len(names)) + 0.5, names)
    axes.set(xlabel="frames after the last true one", xlim=(0, len(STRIP_STEPS)), ylim=(len(names), 0))
    return figure


def plot_preview(settings: Json, code_root: Path) -> Figure:
    """Plot, for each world, one frame and several paths coloured by the hidden sign."""
    worlds: dict[str, Json] = {}
    for name, split in settings["dataset"]["splits"].items():
        preview_episodes = split["episodes"][0] | {"count": PREVIEW_EPISODES}
        worlds.setdefault(hash_json(split["world"]), split | {"name": name, "episodes": [preview_episodes]})
    splits = list(worlds.values())[:MAX_PREVIEW_WORLDS]
    figure, panels = create_panels((1 + PREVIEW_EPISODES) * len(splits), 1 + PREVIEW_EPISODES, 2.9, 2)
    legend_handles = {}
    for split, (frame_axes, *path_axes) in zip(splits, np.reshape(panels, (len(splits), -1)), strict=True):  # type: ignore[arg-type]
        episodes = generate_episodes(split)
        frame_axes.imshow(render_frames(episodes.states[:1], settings["vae"]["frame_px"])[0], extent=(0, 1, 0, 1))
        frame_axes.set_title(f"{split['name']}: the first frame")
        for index, axes in enumerate(path_axes):
            state = unpack_states(episodes.states[episodes.episode_indices == index])
            for sign, label in ((-1, "pulled down or left"), (1, "pulled up or right")):
                (legend_handles[label],) = axes.plot(
                    state.x[state.sign == sign], state.y[state.sign == sign], ".", markersize=3
                )
            axes.set(title=f"episode {index}", xlim=(0, 1), ylim=(0, 1), aspect="equal")
    add_legend(figure, legend_handles)
    return figure

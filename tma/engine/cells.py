"""Merge the graphs of a sweep's cells into one. Stages that no swept setting affects are shared between cells."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from tma.engine.stage import Graph, compute_signatures, sort_stages

Labels = Mapping[str, str]


def join_cells(cells: Sequence[tuple[Labels, Graph]]) -> Graph:
    """Merge `cells`, naming each stage by the sweep values that affect it (`train/lstm@train_seed=2`), not by index."""
    if len(cells) == 1:
        return cells[0][1]
    cell_signatures = [compute_signatures(graph) for _, graph in cells]
    names = dict.fromkeys(name for _, graph in cells for name in graph)
    axes = {
        name: _find_relevant_axes(
            [(labels, signatures.get(name)) for (labels, _), signatures in zip(cells, cell_signatures, strict=True)]
        )
        for name in names
    }
    joined: Graph = {}
    for labels, graph in cells:
        stage_labels = {name: {axis: labels[axis] for axis in axes[name]} for name in graph}
        renamed = {name: f"{name}@{'+'.join(cell.values())}" if cell else name for name, cell in stage_labels.items()}
        for name, stage in graph.items():
            inputs, caches = (
                {alias: renamed[sources[alias]] for alias in sources} for sources in (stage.inputs, stage.caches)
            )
            existing_after = joined[renamed[name]].after if renamed[name] in joined else ()
            after = tuple(dict.fromkeys((*existing_after, *map(renamed.__getitem__, stage.after))))
            trial = stage.trial and renamed[stage.trial]
            stage = replace(stage, inputs=inputs, caches=caches, after=after, trial=trial, cell=stage_labels[name])
            joined[renamed[name]] = replace(stage, name=renamed[name])
    return sort_stages(joined.values())


def _find_relevant_axes(variants: Sequence[tuple[Labels, str | None]]) -> list[str]:
    """Return the axes along which a stage's signature changes while the other axes are fixed."""
    axes = []
    for axis in variants[0][0]:
        groups = [
            (tuple(label for other, label in labels.items() if other != axis), signature)
            for labels, signature in variants
        ]
        if len(set(groups)) > len(dict(groups)):
            axes.append(axis)
    return axes

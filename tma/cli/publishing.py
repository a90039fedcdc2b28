"""The commands that write one figure or one table for a paper."""

from pathlib import Path
from typing import Annotated, Any, Literal

import typer

import tma
from tma.cli.output import AsJson, print_files, print_json
from tma.cli.records import Experiment

Cells = Annotated[
    list[str] | None,
    typer.Option(help="Keep only these cells, such as units=8, in this order. CELL:LABEL renames one."),
]
Footnote = Annotated[bool, typer.Option(help="Add the notes that qualify the results. Without it, they are printed.")]


def figure(
    experiment: Experiment,
    measure: Annotated[str, typer.Argument(help="Such as position_m.rms, nees or efficiency_pct.")] = "position_m.rms",
    against: Annotated[str, typer.Option(help="`time`, or a setting that the plan sweeps.")] = "time",
    split: Annotated[str | None, typer.Option(help="By default, the first that was scored.")] = None,
    point: Annotated[
        str | None, typer.Option(help="Where a sweep is read. By default, as in the result table.")
    ] = None,
    estimator: Annotated[
        list[str] | None, typer.Option(help="Draw only these, in this order. Write NAME:LABEL to rename one.")
    ] = None,
    cell: Cells = None,
    footnote: Footnote = True,
    y_range: Annotated[tuple[float, float] | None, typer.Option(help="The lowest and highest value to show.")] = None,
    output: Annotated[Path | None, typer.Option(help="A PDF, SVG or PNG file. By default <id>-<measure>.pdf.")] = None,
    as_json: AsJson = False,
) -> None:
    """Draw one measure against time or a swept setting, one column wide, for a paper."""
    from tma.cli.progress import LineProgressListener

    file = tma.write_figure(
        experiment,
        measure,
        output,
        against=against,
        split=split,
        point=point,
        estimators=estimator or (),
        cells=cell or (),
        footnote=footnote,
        y_range=y_range,
        listener=LineProgressListener(),
    )
    print_files([file], as_json)


def table(
    experiments: Annotated[list[Path], typer.Argument(help="One record's directory, or several.")],
    measure: Annotated[
        list[str] | None, typer.Option(help="MEASURE[@POINT][:LABEL], in this order. By default, the result table's.")
    ] = None,
    estimator: Annotated[list[str] | None, typer.Option(help="NAME[:LABEL], in this order. By default, all.")] = None,
    cell: Cells = None,
    split: Annotated[list[str] | None, typer.Option(help="NAME[:LABEL]. By default, the last that was scored.")] = None,
    slice_: Annotated[str | None, typer.Option("--slice", help="By default, that of the result table.")] = None,
    columns: Annotated[
        list[str] | None,
        typer.Option(
            help="What runs across: measure, estimator, split, plan or a swept setting. NAME:LABEL renames it."
        ),
    ] = None,
    rows: Annotated[list[str] | None, typer.Option(help="The same for what runs down. The rest follows these.")] = None,
    best: Annotated[bool, typer.Option(help="Mark the best estimator at each measure.")] = True,
    intervals: Annotated[bool, typer.Option("--intervals", help="Add 95% intervals.")] = False,
    digits: Annotated[int, typer.Option(min=1, max=6, help="Significant digits.")] = 3,
    caption: Annotated[str | None, typer.Option(help="Plain text. By default, the plan's description.")] = None,
    label: Annotated[str | None, typer.Option(help="The LaTeX label, such as tab:results.")] = None,
    footnote: Footnote = True,
    format_: Annotated[
        Literal["latex", "markdown", "csv"] | None, typer.Option("--format", help="For printing. By default, markdown.")
    ] = None,
    output: Annotated[Path | None, typer.Option(help="A .tex, .md or .csv file. By default, print the table.")] = None,
    as_json: AsJson = False,
) -> None:
    """Write one table of results as LaTeX, Markdown or CSV, for a paper."""
    from tma.cli.progress import LineProgressListener

    options: dict[str, Any] = {
        "measures": measure or (),
        "estimators": estimator or (),
        "cells": cell or (),
        "splits": split or (),
        "slice": slice_,
        "columns": columns or (),
        "rows": rows or (),
        "best": best,
        "intervals": intervals,
        "digits": digits,
        "caption": caption,
        "label": label,
        "footnote": footnote,
        "listener": LineProgressListener(),
    }
    if output:
        print_files([tma.write_table(experiments, output, format_, **options)], as_json)
    elif as_json:
        print_json({"table": tma.format_table(experiments, format_ or "markdown", **options)})
    else:
        print(tma.format_table(experiments, format_ or "markdown", **options), end="")

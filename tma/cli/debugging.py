"""`tma apply --debug`."""

import sys
from pathlib import Path

import numpy as np

import tma
from tma.cli.output import print_table
from tma.cli.progress import LineProgressListener
from tma.report.tables import format_number

MAX_PRINTED_ROWS = 20
STATE_COLUMNS = ("range_m", "course_deg", "speed_kt")


def run_debug(plan: Path, name: str, split: str | None, scenario: int | None, jobs: int | None) -> None:
    """A progress bar would overwrite the debugger's prompt, so progress is in plain lines."""
    listener, has_terminal = LineProgressListener(), sys.stdin.isatty()
    table = tma.debug(
        plan, name, split=split, scenario=scenario, post_mortem=has_terminal, jobs=jobs, listener=listener
    )
    if table is not None:
        columns = ["time_s", *(prefix + column for column in STATE_COLUMNS for prefix in ("", "true_"))]
        columns += list(table.loc[:, "position_error_m":].columns)  # The user's measures follow it.
        indices = np.unique(np.linspace(0, len(table) - 1, MAX_PRINTED_ROWS).round().astype(int))
        rows = [[f"{time_s:g}", *map(format_number, values)] for time_s, *values in table[columns].to_numpy()[indices]]
        title = f"{len(rows)} of {len(table):,} scored rows. {(~table['converged']).sum():,} have failed."
        print_table(title, [column.replace("true_", "true\n") for column in columns], rows)
    print("Nothing was recorded.")

"""Text formatting of a solution, or the tables of several, for `tma solve`."""

from collections.abc import Iterator

from tma.recordings import solution_tables as tables
from tma.recordings.answers import MIRROR_SIDE, Answer, Contacts, list_answers, list_sides
from tma.recordings.solution import Solution


def format_solution(solution: Solution) -> Iterator[str]:
    answers = list_sides(solution.label, solution)
    for answer in answers:
        yield from _format_answer(answer)
    yield _format_rows(tables.list_sensor_rows(solution))

    excluded = ", ".join(f"{count:,} {reason}" for reason, count in solution.cuts_left_out.items())
    yield f"Cuts used: {solution.cuts_used:,}. Left out: {excluded or 'none'}."
    if solution.fixes_left_out:
        yield f"Fixes left out, which the ship could not have made: {solution.fixes_left_out:,}."
    if tables.has_multiple_observers(solution):
        yield f"Range and bearing are from {solution.observer}."
    if outliers := tables.format_outliers(solution):
        yield f"Outliers: {outliers}"
    if steady := solution.steady_fit:
        verdict = "fits" if steady.fits else "does not fit"
        steady_range = tables.get_range_format(solution).format_length(steady.range_m)
        yield f"A steady target {verdict}: {steady_range}, residuals {steady.residual_deg:.2f}°."
    yield from dict.fromkeys(note for answer in answers for note in answer.list_notes())


def format_contacts(contacts: Contacts) -> Iterator[str]:
    answers = list_answers(contacts)
    for table in *tables.build_summary_tables(answers), tables.build_excluded_table(answers):
        if table.rows:
            yield _format_table(table)
    yield from (f"{names}: {note}" for names, note in tables.build_notes_table(contacts, answers).rows)


def _format_answer(answer: Answer) -> Iterator[str]:
    solution = answer.solution
    subject = "Or its mirror image" if answer.side == MIRROR_SIDE else answer.name if answer.label else "The target"
    time = f" at {solution.time}" if solution.time else ""
    yield f"{subject}{time}, by {solution.estimator}{'' if solution.fits else '. NOT SOUND: see the last lines'}\n"
    yield _format_rows(tables.list_state_rows(solution))
    if sentences := tables.describe_position(solution) + tables.describe_motion(solution):
        yield "\n".join(sentences) + "\n"
    if len(leg_rows := tables.list_leg_rows(solution)) > 1:
        yield _format_rows(leg_rows)


def _format_rows(rows: list[tables.Row]) -> str:
    return _format_table(tables.build_table("", rows))


def _format_table(table: tables.Table) -> str:
    """Align the columns. With thousands of contacts, `tabulate` would take longer than everything else."""
    widths = [max(map(len, column)) for column in zip(table.header, *table.rows, strict=True)]
    lines = (table.header, ["-" * width for width in widths], *table.rows)
    return "".join("  ".join(map(str.ljust, cells, widths)).rstrip() + "\n" for cells in lines)

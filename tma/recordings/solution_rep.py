"""Solutions as tracks and annotations for Debrief."""

import re
from collections.abc import Iterator

import numpy as np

from tma.recordings.answers import (
    DISTRUST_MARK,
    MIRROR_SIDE,
    Answer,
    Contacts,
    format_label,
    list_answers,
    list_refusals,
)
from tma.recordings.formats.rep_writer import encode_comment, encode_fix_lines, encode_polygon_line
from tma.recordings.solution_tables import describe_position

REP_PREFIX = b";; The solution "
DISTRUSTED_SYMBOL, TRUSTED_SYMBOLS = "@C", ("@B", "@E", "@G", "@H", "@I", "@D")  # The letter is a colour, and C is red.


def encode_rep(contacts: Contacts) -> bytes:
    answers = list_answers(contacts)
    is_smoothed = all(answer.solution.is_smoothed for answer in answers)
    kind = b"reconstructed with hindsight" if is_smoothed else b"as it stood at each time"
    parts = [REP_PREFIX + kind + b", where the bearings give a range\n"]
    parts += [
        encode_comment(f"{format_label(label)} is not solved: {reason}.")
        for label, reason in list_refusals(contacts).items()
    ]
    for index, (answer, name) in enumerate(zip(answers, _name_tracks(answers), strict=True)):
        symbol = TRUSTED_SYMBOLS[index % len(TRUSTED_SYMBOLS)] if answer.solution.fits else DISTRUSTED_SYMBOL
        parts += _encode_answer(answer, name, symbol)
    return b"".join(parts)


def _name_tracks(answers: list[Answer]) -> Iterator[str]:
    """Yield distinct names of one word. A bare label would merge the solution with a truth track of that name."""
    counts: dict[str, int] = {}
    for answer in answers:
        name = re.sub(r"[^\w.-]+", "_", answer.label) + "_TMA" if answer.label else "SOLUTION"
        name += "_MIRROR" * (answer.side == MIRROR_SIDE)
        count = counts[name.upper()] = counts.get(name.upper(), 0) + 1
        yield name if count == 1 else f"{name}_{count}"


def _encode_answer(answer: Answer, name: str, symbol: str) -> Iterator[bytes]:
    solution, track, position = answer.solution, answer.solution.track, answer.solution.position
    assert solution.recording.plane is not None
    yield b"\n" + encode_comment(f"{name} is {answer.marked_name}")
    yield from map(encode_comment, describe_position(solution) + answer.list_notes())
    rows = np.isfinite(track.range_m)
    position_deg = solution.recording.plane.unproject(track.x_m[rows], track.y_m[rows])[:2]
    motion = np.nan_to_num(track.course_deg[rows]), np.nan_to_num(track.speed_kt[rows])
    height_m = position.height_m if position and solution.is_stationary else None  # A track has no height column.
    yield encode_fix_lines(name, symbol, track.time_s[rows], position_deg, motion, depth_m=-(height_m or 0))
    if position:
        caption = f"{name} 90% region" + ("" if solution.fits else f" {DISTRUST_MARK}")
        yield encode_polygon_line(symbol, np.array(position.region.boundary[:-1]), caption)

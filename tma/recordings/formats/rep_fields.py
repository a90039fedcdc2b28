"""Tokenising a REP file in one compiled pass, because a day's log has millions of fields."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from tma.arrays import Floats, Ints
from tma.jit.decorator import kernel

Bytes = NDArray[np.uint8]
NEWLINE, SPACE, QUOTE, PLUS, MINUS, POINT, SLASH, ZERO, NINE, COLON, SEMICOLON, OPEN, CLOSE = b'\n "+-./09:;[]'
NORTH, SOUTH, LOWER_CASE = ord("n"), ord("s"), 32
MAX_FIELDS = 21  # The longest record has 20 before its label.
MAX_DIGITS = 15  # A float64 represents any integer of this many digits exactly.
POWERS_OF_TEN = np.array([float(10**power) for power in range(MAX_DIGITS + 1)])


class RepFields(NamedTuple):
    """Line i has the fields `line_offsets[i]:line_offsets[i + 1]`, and its last field or label ends at `line_end[i]`.

    A field is `content[start:end]`. Its `number` is NaN unless it is a plain decimal.
    """

    content: Bytes
    line_offsets: Ints
    line_end: Ints
    start: NDArray[np.int32]
    end: NDArray[np.int32]
    number: Floats

    def decode_spans(
        self, start: NDArray[Any], end: NDArray[Any], normalise: Callable[[str], str] = str
    ) -> "pd.Categorical[str]":
        """Return the text of each span. Most spans repeat, so each distinct one is decoded only once."""
        codes, distinct = pd.factorize(_hash_spans(self.content, start.astype(np.int64), end.astype(np.int64)))
        sample_rows = np.zeros(len(distinct), int)
        sample_rows[codes] = np.arange(len(codes))
        texts = [
            normalise(self.content[start[row] : end[row]].tobytes().decode(errors="replace")) for row in sample_rows
        ]
        indices = {text: index for index, text in enumerate(dict.fromkeys(texts))}
        codes = np.array([indices[text] for text in texts], int)[codes]
        return pd.Categorical.from_codes(codes, pd.Index(list(indices), dtype=str), validate=False)


def split_fields(text: str) -> RepFields:
    content = np.frombuffer((text.replace("\xa0", " ") + "\n\n").encode(), np.uint8)
    line_count = int(np.count_nonzero(content == NEWLINE))
    capacity = min(MAX_FIELDS * line_count, len(content)) + 1
    spans = np.zeros(capacity, np.int32), np.zeros(capacity, np.int32)
    fields = RepFields(
        content, np.zeros(line_count + 1, np.int64), np.zeros(line_count, np.int64), *spans, np.zeros(capacity)
    )
    _tokenise_lines(*fields)
    fields.number[-1] = np.nan  # The last entry is an empty sentinel field, which a missing field indexes as -1.
    return fields


@kernel
def _tokenise_lines(
    content: Bytes, line_offsets: Ints, line_end: Ints, start: NDArray[Any], end: NDArray[Any], number: Floats
) -> None:
    offset = count = 0
    for line in range(len(line_end)):
        line_offsets[line], line_end[line], in_comment = count, offset, False
        while content[offset] != NEWLINE:
            byte, field_count = content[offset], count - line_offsets[line]
            if in_comment or byte <= SPACE:
                offset += 1
            elif content[offset + 1] == byte and byte in (SEMICOLON, SLASH):
                in_comment = True
            else:
                value, stop = _parse_decimal(content, offset)
                if stop == offset or content[stop] > SPACE:
                    after_latitude = 7 <= field_count <= 8 and not np.isnan(number[count - 1] + number[count - 3])
                    token_end = _find_token_end(content, offset, field_count == 0, after_latitude)
                    value, stop = value if token_end == stop else np.nan, token_end
                if field_count < MAX_FIELDS:
                    start[count], end[count], number[count] = offset, stop, value
                    count += 1
                line_end[line] = offset = stop
        offset += 1
    line_offsets[-1] = count


@kernel(inline=True)
def _parse_decimal(content: Bytes, offset: int) -> tuple[float, int]:
    """Return the value of the decimal number at `offset`, or NaN, and the offset of its end."""
    sign = -1.0 if content[offset] == MINUS else 1.0
    offset += content[offset] == MINUS or content[offset] == PLUS
    mantissa, digit_count, integer_digits = 0, 0, -1
    while True:
        if ZERO <= content[offset] <= NINE:
            mantissa, digit_count = 10 * mantissa + (content[offset] - ZERO), digit_count + 1
        elif content[offset] == POINT and integer_digits < 0:
            integer_digits = digit_count
        else:
            break
        offset += 1
    if not 0 < digit_count <= MAX_DIGITS:
        return np.nan, offset
    return sign * mantissa / POWERS_OF_TEN[digit_count - integer_digits if integer_digits >= 0 else 0], offset


@kernel(inline=True)
def _find_token_end(content: Bytes, offset: int, is_first_field: bool, after_latitude: bool) -> int:
    """Return the end of the field that starts at `offset`.

    A quoted name and a symbol's bracketed settings may contain spaces. If `after_latitude`, `N030` is two fields.
    """
    letter = content[offset] | LOWER_CASE
    if after_latitude and letter in (NORTH, SOUTH) and ZERO <= content[offset + 1] <= NINE:
        return offset + 1
    is_record_type = is_first_field and content[offset] == SEMICOLON
    closing_byte = QUOTE if content[offset] == QUOTE else 0
    offset += 1
    while content[offset] != NEWLINE:
        byte = content[offset]
        if not closing_byte and (byte <= SPACE or (byte == SEMICOLON and content[offset + 1] == SEMICOLON)):
            break
        offset += 1
        if (byte == QUOTE and closing_byte == QUOTE) or (byte == COLON and is_record_type):
            break
        closing_byte = 0 if byte == closing_byte else CLOSE if byte == OPEN and not closing_byte else closing_byte
    return offset


@kernel
def _hash_spans(content: Bytes, start: Ints, end: Ints) -> NDArray[np.uint64]:
    """Return the 64-bit FNV-1a hash of each span."""
    hashes = np.empty(len(start), np.uint64)
    for span in range(len(start)):
        value = np.uint64(0xCBF29CE484222325)
        for offset in range(start[span], end[span]):
            value = (value ^ np.uint64(content[offset])) * np.uint64(0x100000001B3)
        hashes[span] = value
    return hashes

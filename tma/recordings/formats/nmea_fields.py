"""Locating NMEA 0183 sentences and parsing their fields, vectorised because a day's log has a million of them."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tma.arrays import Flags, Floats, Ints

ADDRESS_LENGTH = len("$GPRMC")
MAX_NUMBER_LENGTH = 18  # An int64 holds any integer of this many digits.
_HEX_VALUES = np.array([int(chr(byte), 16) if chr(byte) in "0123456789ABCDEFabcdef" else -256 for byte in range(256)])


class Sentences(NamedTuple):
    """Sentences within `content`, whose commas are at the offsets `commas`. Other arrays have a value per sentence.

    A sentence runs from its `$` at `start` to its checksum or the end of its line at `end`. Its `kind` is the three
    letters after the talker, and its first comma is `commas[first_comma]`.
    """

    content: NDArray[np.uint8]
    commas: Ints
    start: Ints
    end: Ints
    first_comma: Ints
    line: Ints
    kind: NDArray[np.bytes_]
    is_intact: Flags

    def select_rows(self, rows: Flags) -> "Sentences":
        return Sentences._make([self.content, self.commas, *(np.asarray(column)[rows] for column in self[2:])])

    def get_letters(self, field: int) -> NDArray[np.bytes_]:
        """Return the first character of each sentence's `field`, numbered from 1, or b"" if it is empty."""
        start, end = self._locate_field(field)
        return np.where(start < end, self.content[start], 0).astype(np.uint8).view("S1")

    def parse_numbers(self, field: int) -> Floats:
        """Return `field` as a decimal number, or NaN if it is not one."""
        start, end = self._locate_field(field)
        is_negative = self.content[start] == ord("-")
        start = start + (is_negative | (self.content[start] == ord("+")))
        mantissa, digit_count, point_count, decimal_count = np.zeros((4, len(start)), np.int64)
        for index in range(min((end - start).max(initial=0), MAX_NUMBER_LENGTH)):
            byte = self.content.take(start + index, mode="clip") * (start + index < end)
            is_digit = (byte >= ord("0")) & (byte <= ord("9"))
            mantissa = np.where(is_digit, 10 * mantissa + (byte & 15), mantissa)
            digit_count += is_digit
            decimal_count += is_digit * point_count
            point_count += byte == ord(".")
        is_number = (digit_count > 0) & (point_count < 2)
        is_number &= digit_count + point_count == np.minimum(end - start, MAX_NUMBER_LENGTH)
        return np.where(is_number, np.where(is_negative, -mantissa, mantissa) / 10.0**decimal_count, np.nan)

    def parse_signs(self, field: int, positive: bytes, negative: bytes) -> Floats:
        letters = self.get_letters(field)
        return np.select([letters == positive, letters == negative], [1.0, -1.0], np.nan)

    def _locate_field(self, field: int) -> tuple[Ints, Ints]:
        before, after = (self.commas.take(self.first_comma + field + side, mode="clip") for side in (-1, 0))
        return np.minimum(before + 1, self.end), np.minimum(after, self.end)


def find_sentences(text: str) -> Sentences:
    """Find the sentences other than proprietary ones, wherever they are in a line.

    One with no checksum is intact only if no sentence of its talker and kind has one, since otherwise it was truncated.
    """
    content = np.frombuffer((text + "\n" + "," * (ADDRESS_LENGTH + 1)).encode("ascii", "replace"), np.uint8)
    commas, dollars, stars, newlines = (np.flatnonzero(content == byte) for byte in b",$*\n")
    start = dollars[(content[dollars + ADDRESS_LENGTH] == ord(",")) & (content[dollars + 1] != ord("P"))]
    delimiters = np.sort(np.concatenate([dollars, stars, newlines]), kind="stable")
    end = delimiters[np.searchsorted(delimiters, start, "right")]
    address = content[start[:, None] + np.arange(1, ADDRESS_LENGTH)]
    running_xor = np.bitwise_xor.accumulate(content)
    stated = 16 * _HEX_VALUES[content[end + 1]] + _HEX_VALUES[content[end + 2]]
    has_checksum = content[end] == ord("*")
    address_keys = address @ 256 ** np.arange(ADDRESS_LENGTH - 1)
    is_intact = np.where(
        has_checksum,
        running_xor[start] ^ running_xor[end - 1] == stated,
        ~np.isin(address_keys, np.unique(address_keys[has_checksum])),
    )
    kind = np.ascontiguousarray(address[:, 2:]).view("S3")[:, 0]
    line = np.searchsorted(newlines, start) + 1
    return Sentences(content, commas, start, end, np.searchsorted(commas, start), line, kind, is_intact)

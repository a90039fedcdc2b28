"""Determining a column's role and unit from its heading or from a `--column` override."""

import re
import unicodedata
from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from tma.errors import build_refusal, suggest_choice
from tma.recordings.formats.parsed_file import TextSource
from tma.recordings.formats.tables.vocabulary import (
    FALLBACK_WORDS,
    MOUNT_WORDS,
    POSITION_UNITS,
    QUALIFIERS,
    QUANTITIES,
    ROLES,
    UNIT_NAMES,
)

LABEL_PART = "part of label"  # The role of each column in --column label=A+B, which may have another role too.
_HEADING_REWRITES = {
    r"date\s*/\s*time": "time",
    r"\bm\s*/\s*s(ec)?\b": "mps",
    r"\bkm\s*/\s*hr?\b": "kph",
    r"(utc|gmt)\s*[-+\u2212]\s*\d[\d:]*": "utc",
    r"\butm[ _]?[ex](?![a-z])": "utm x",
    r"\butm[ _]?[ny](?![a-z])": "utm y",
}
# Final tokens whose meaning depends on the quantity, as in Bearing (°M) and Long (°W).
_SUFFIX_MEANINGS = {
    "bearing": {"m": "magnetic", "r": "relative"},
    "latitude": {"n": "deg", "north": "deg", "s": "south"},
    "longitude": {"e": "deg", "east": "deg", "w": "west"},
}


class ColumnSpec(NamedTuple):
    """A column's role and unit. Of the columns that could fill one role, that with the highest `priority` does."""

    role: str
    unit: str = ""
    priority: int = 0

    @property
    def scale(self) -> float:
        return ROLES[self.role].get(self.unit, 1.0)


class ColumnOverride(NamedTuple):
    """One `--column` option. `heading` may be a column number, and `file` is empty if it applies to every file."""

    file: str
    heading: str
    column: ColumnSpec


class ColumnOverrides(NamedTuple):
    """The `--column` options. `is_shared` means that there are several tables and no entry names this one's file."""

    entries: tuple[ColumnOverride, ...] = ()
    is_shared: bool = False

    @classmethod
    def from_mapping(cls, columns: Mapping[str, str | int]) -> "ColumnOverrides":
        """Parse a mapping such as {"x": "Easting:km", "time": 1, "own.csv:course": "dir", "label": "Date+Tag"}."""
        return cls(tuple(entry for key, text in columns.items() for entry in _parse_overrides(key, str(text))))

    def select_for_source(self, source: TextSource, table_count: int) -> "ColumnOverrides":
        names = ("", source.path.name, source.name)
        has_file_entries = any(override.file in names[1:] for override in self.entries)
        return ColumnOverrides(
            tuple(override for override in self.entries if override.file in names),
            table_count > 1 and not has_file_entries,
        )

    @property
    def has_numbered_columns(self) -> bool:
        return any(override.heading.isdecimal() for override in self.entries)

    def drop_numbered_columns(self) -> "ColumnOverrides":
        return ColumnOverrides(tuple(override for override in self.entries if not override.heading.isdecimal()))

    def find_label_parts(self, headings: list[str]) -> list[int]:
        """Return the indices of the columns that together form the label, or [] unless `headings` has them all."""
        indices = {
            key: index for index, heading in enumerate(headings) for key in (normalise_name(heading), str(index + 1))
        }
        parts = [override.heading for override in self.entries if override.column.role == LABEL_PART]
        return [indices[part] for part in parts] if indices.keys() >= set(parts) else []

    def find_override(self, heading: str, index: int) -> ColumnSpec | None:
        matches = [
            override.column
            for override in self.entries
            if override.heading in (normalise_name(heading), str(index + 1)) and override.column.role != LABEL_PART
        ]
        return matches[-1] if matches else None

    def resolve_column(self, heading: str, index: int) -> ColumnSpec | None:
        return self.find_override(heading, index) or parse_heading(heading)


def _parse_overrides(key: str, text: str) -> list[ColumnOverride]:
    file, _, role = key.rpartition(":")
    if role not in ROLES:
        raise build_refusal("unknown-column", f"no column has the role '{role}'", suggest_choice(role, ROLES))
    if role == "label" and len(parts := re.split("[+,]", text)) > 1:
        return [ColumnOverride(Path(file).name, normalise_name(part), ColumnSpec(LABEL_PART)) for part in parts]
    heading, _, unit = text.rpartition(":")
    unit = UNIT_NAMES.get(" ".join(tokenise_heading(unit)), "")
    if heading and unit and unit not in ROLES[role]:
        raise build_refusal("unknown-unit", f"{role} cannot be in {unit}", suggest_choice("", ROLES[role]))
    if not (heading and unit):
        heading = text
        unit = next((unit for unit in sorted(extract_units(tokenise_heading(text))) if unit in ROLES[role]), "")
    return [ColumnOverride(Path(file).name, normalise_name(heading), ColumnSpec(role, unit))]


def normalise_name(name: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


@lru_cache(4096)
def parse_heading(heading: str) -> ColumnSpec | None:
    """Return the role and unit that a heading names, or None.

    Every token must be recognised, so that `bearing rate` or `x (furlongs)` is never misidentified.
    """
    words = tokenise_heading(heading)
    if "time" in words or "timestamp" in words:
        words = [word for word in words if word != "date"]
    if len(words) > 1:
        meanings = next((_SUFFIX_MEANINGS[QUANTITIES[w]] for w in words if QUANTITIES.get(w) in _SUFFIX_MEANINGS), {})
        words[-1] = (meanings | {"t": "true"}).get(words[-1], words[-1])
    units, quantities = extract_units(words), {QUANTITIES[word] for word in words if word in QUANTITIES}
    units -= {"deg"} if units & {"south", "west"} else set()
    qualifiers = {QUALIFIERS[word] for word in words if word in QUALIFIERS} - {""}
    unknown = [word for word in words if not (word in QUANTITIES or word in QUALIFIERS or word in UNIT_NAMES)]
    if not quantities and "z" in words:  # Beside another quantity, it stands for Zulu time.
        quantities = {"z"}
    if quantities == {"elevation"} and units and units <= ROLES["z"].keys():
        quantities = {"z"}
    if quantities in ({"x"}, {"y"}) and units == {"deg"}:
        quantities = {"longitude" if "x" in quantities else "latitude"}
    if "sigma" in qualifiers:
        role = "" if unknown or "target" in qualifiers else _infer_sigma_role(words, quantities, units)
    elif not quantities:
        role = _infer_role_without_quantity(words)
    elif len(quantities) == 1 and not unknown:
        role = "" if "truth" in words and "range" in quantities else _apply_qualifiers(quantities.pop(), qualifiers)
    else:
        return None
    if role not in ROLES or len(units) > 1 or not units <= ROLES[role].keys():
        return None
    return ColumnSpec(role, "".join(units), _compute_priority(role, set(words)))


def _compute_priority(role: str, words: set[str]) -> int:
    if role in POSITION_UNITS and words & {"sensor", *MOUNT_WORDS}:
        return 1
    if role == "station":
        return -("channel" in words)
    return -bool(words & {*FALLBACK_WORDS, *MOUNT_WORDS})


def tokenise_heading(heading: str) -> list[str]:
    heading = unicodedata.normalize("NFKC", heading[:200].replace("º", "°"))
    heading = re.sub(r"(?<=[a-z])(?<!\bk)(?=[A-Z][a-z]|[XYZ](?![A-Za-z]))", " ", heading).casefold()
    for pattern, word in _HEADING_REWRITES.items():
        heading = re.sub(pattern, word, heading)
    return re.findall(r"[^\W_]+|[°/]", heading)


def extract_units(words: list[str]) -> set[str]:
    return {UNIT_NAMES[word] for word in words if word in UNIT_NAMES}


def _infer_sigma_role(words: list[str], quantities: set[str], units: set[str]) -> str:
    """Return the role of a standard deviation. A lone `accuracy` or `error` with no unit could be of any quantity."""
    if quantities:
        return f"{quantities.pop()}_sigma" if len(quantities) == 1 else ""
    if {"pos", "position", "gps"} & set(words):
        return "position_sigma"
    return "bearing_sigma" if units or "sigma" in words else ""


def _infer_role_without_quantity(words: list[str]) -> str:
    match [word for word in words if word not in ("name", "id") and word not in UNIT_NAMES]:
        case ["sensor"]:
            return "sensor"
        case [word] if word in (*MOUNT_WORDS, "channel"):
            return "station"
        case ["label" | "contact" | "target"] | ["contact" | "target", "label"]:
            return "label"
        case ["track" | "platform" | "ship" | "vessel" | "host" | "ownship"]:
            return "track"
        case ["utc" | "gmt" | "elapsed" | "epoch"] | ["unix", "epoch"]:
            return "time"
        case [] if words in (["seconds"], ["secs"], ["sec"]):
            return "time"
        case [] if words == ["name"]:
            return "track"
    return ""


def _apply_qualifiers(quantity: str, qualifiers: set[str]) -> str:
    if quantity == "bearing":
        return next(
            (f"{kind}_bearing" for kind in ("mirror", "relative", "magnetic", "grid") if kind in qualifiers), "bearing"
        )
    if qualifiers & {"relative", "mirror", "magnetic"}:
        return ""
    if quantity in ("range", "elevation"):  # A `true range` is a simulation's truth, not a measurement.
        return "" if "true" in qualifiers else quantity
    is_target = "target" in qualifiers or (quantity in POSITION_UNITS and qualifiers == {"true"})
    return "target_" * is_target + quantity

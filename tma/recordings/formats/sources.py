"""Loading files as text, within the size limits. Each sheet of a workbook becomes a text of its own."""

import re
import unicodedata
from collections.abc import Sequence
from pathlib import Path

from charset_normalizer import from_bytes

from tma.errors import SourceLocation, build_refusal, format_path
from tma.recordings.formats.nmea import is_nmea
from tma.recordings.formats.parsed_file import MAX_BYTES, MAX_LINES, TextSource, make_size_error
from tma.recordings.formats.workbook import ZIP_SIGNATURE, read_sheets

FORMATS = "REP, DSF, CSV, .xlsx, GPX or NMEA"
# In order of preference. Latin-1 decodes any bytes, such as the binary messages between a receiver's NMEA sentences.
ENCODINGS = ["utf_8", "utf_16", "cp1252", "latin_1"]
_UNSUPPORTED_FORMATS = {
    rb"\xd0\xcf\x11\xe0": ("an old or password-protected Office file", "Save it as .xlsx with no password, or as CSV."),
    rb"\x1f\x8b": ("a gzip archive", "Unpack it."),
    rb"%PDF": ("a PDF file", "Export the data as CSV."),
    rb'\s*(\[\s*)?\{\s*"': ("JSON", "Export the data as CSV."),
}


def load_sources(paths: Sequence[Path]) -> list[TextSource]:
    if not paths:
        raise build_refusal("no-files", f"expected a {FORMATS} file, found none")
    sources, remaining_bytes, remaining_lines = [], MAX_BYTES, MAX_LINES
    for path in paths:
        content = _read_bytes(path, remaining_bytes)
        if content.startswith(ZIP_SIGNATURE):
            file_sources = read_sheets(path, content, remaining_bytes)
            remaining_bytes -= sum(len(sheet.text) for sheet in file_sources)
        else:
            file_sources = [TextSource(path, _decode_text(path, content))]
            remaining_bytes = remaining_bytes - len(content)
        if (remaining_lines := remaining_lines - sum(source.text.count("\n") + 1 for source in file_sources)) < 0:
            raise make_size_error(path)
        sources += file_sources
    return sources


def _read_bytes(path: Path, max_bytes: int) -> bytes:
    try:
        if not path.is_file():
            raise build_refusal(
                "unreadable", f"{format_path(path)} is not a file", "Check the path, and name files, not directories."
            )
        if path.stat().st_size > max_bytes:
            raise make_size_error(path)
        return path.read_bytes()
    except OSError as error:
        raise build_refusal(
            "unreadable", f"cannot read {format_path(path)}: {error.strerror}", "Check the path."
        ) from None


def _decode_text(path: Path, content: bytes) -> str:
    for signature, (description, fix) in _UNSUPPORTED_FORMATS.items():
        if re.match(signature, content[:1000]):
            raise build_refusal("unknown-format", f"expected {FORMATS}, found {description}", fix, SourceLocation(path))
    # charset_normalizer scores numeric columns as corrupt text, so `threshold` is raised to disable that check.
    matches = from_bytes(content, cp_isolation=ENCODINGS, threshold=100, preemptive_behaviour=False)
    text = str(min(matches, key=lambda match: ENCODINGS.index(match.encoding))).rstrip("\0\x1a")
    if "\0" in text and not is_nmea(TextSource(path, text)):
        message = "expected text in UTF-8, UTF-16 or Windows-1252, found other bytes"
        raise build_refusal(
            "not-text", message, f"Save it as UTF-8, in one of the formats {FORMATS}.", SourceLocation(path)
        )
    if not text or text.isspace():
        raise build_refusal(
            "empty-file", "expected fixes or bearings, found nothing", "Export it again.", SourceLocation(path)
        )
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    return unicodedata.normalize("NFC", text.replace("\ufeff", "")).rstrip("\n")

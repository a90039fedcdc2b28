"""The log of how data have been used, from which every rule on test splits is derived.

A test is an entry in `registry/spent`, and any other use is an entry in `registry/used`. Both are written before the
data are used. An entry is one line of JSON, and git merges each file by union, so two branches never conflict.
A spend is in `spent/<study>-<seed>-<split>.json`, and its evidence is in the file of that name in `spent/evidence`.
"""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import TypeVar, cast

from tma.engine.canonical import Json, encode_json, hash_json, shorten_digest, write_atomically
from tma.engine.store import STORE_DIRECTORY
from tma.errors import Refusal, build_refusal, format_path
from tma.evidence.archive import RecordArchive
from tma.evidence.claims import Claims
from tma.evidence.data_uses import list_data_uses
from tma.evidence.formats import DataUse, RecordEvidence, Spend
from tma.evidence.migration import migrate_evidence, migrate_spend
from tma.evidence.records import RECORD_VERSION, Record
from tma.evidence.result_digests import get_record_evidence

_GIT_ATTRIBUTES = b"# Each line is a log entry, so a merge keeps the lines of both sides.\n*.json merge=union\n"
Entry = TypeVar("Entry", bound=DataUse | RecordEvidence)


class UsageLog:
    """A workspace's log. Without `archive`, it reads only `records`, and omits the uses that have no entry."""

    def __init__(self, workspace: Path, archive: RecordArchive | None = None, records: Sequence[Record] = ()) -> None:
        self.workspace, self._archive, self._records = workspace, archive, records
        self.registry = workspace / "registry"
        # Creating `registry` would change which directory is the workspace of other plans.
        self._used_directories = [self.registry / "used", workspace / STORE_DIRECTORY / "used"]

    @property
    def records(self) -> Sequence[Record]:
        return self._archive.records if self._archive else self._records

    @cached_property
    def _other_uses(self) -> list[DataUse]:
        return _read_valid_entries(self._used_directories, _parse_use)

    @cached_property
    def spends(self) -> list[Spend]:
        """The entries of all valid spend files, oldest first."""
        return _sort_by_time(_read_valid_entries([self.registry / "spent"], migrate_spend))

    def get_record_claims(self, record: Record) -> Claims | None:
        return self._archive.get_record_claims(record) if self._archive else None

    def list_uses(self, related_to: list[DataUse]) -> list[DataUse]:
        """Return the uses that may share data with `related_to`, oldest first.

        Records add the uses from before the log existed, and those whose entries were not committed.
        """
        uses: list[DataUse] = [*self.spends, *self._other_uses]
        logged = {(use["name"], use["role"], *use["pins"]) for use in uses}
        for record in self.records if self._archive else ():
            claims = self.get_record_claims(record) if _may_share_data(record, related_to) else None
            for use in list_data_uses(claims, record.name) if claims else ():
                is_used = use["role"] != "test" or use["name"] in record.spends
                if is_used and (use["name"], use["role"], *use["pins"]) not in logged:
                    uses.append(use | {"created": record.manifest["created"]})
        return _sort_by_time(uses)

    def has_use(self, use: DataUse) -> bool:
        return (self.get_spend_path(use["name"]) if use["role"] == "test" else self._get_use_path(use)).exists()

    def add_use(self, use: DataUse) -> None:
        _write_entry(self._get_use_path(use), {"schema_version": RECORD_VERSION, **use})

    def add_spend(self, spend: Spend) -> None:
        _write_entry(self.get_spend_path(spend["name"]), spend)

    def add_evidence(self, name: str, record: Record) -> None:
        if not record.spends[name]["reproduction_of"] and not self._get_evidence_path(name).exists():
            _write_entry(self._get_evidence_path(name), get_record_evidence(record, name))

    def get_spend_path(self, name: str) -> Path:
        return self.registry / "spent" / f"{name}.json"

    def read_spend(self, name: str) -> Spend | None:
        """Return the spend of `name`. After a merge there may be several, and it is the one that was scored first."""
        spends = _sort_by_time(_read_entries(self.get_spend_path(name), migrate_spend))
        if len(spends) > 1 and (evidence := self.get_first_evidence(name)):
            spends.sort(key=lambda spend: spend["fingerprint"] != evidence["fingerprint"])
        return next(iter(spends), None)

    def find_records(self, name: str) -> list[Record]:
        """Return the records that scored the split `name`, oldest first."""
        return [record for record in self.records if name in record.spends]

    def get_first_evidence(self, name: str) -> RecordEvidence | None:
        """Return the evidence of the first scoring of `name`. The registry's copy outlives the record."""
        records = self.find_records(name)
        evidence = {
            entry["experiment"]: entry for entry in _read_entries(self._get_evidence_path(name), migrate_evidence)
        }
        originals = [record for record in records if not record.spends[name]["reproduction_of"]]
        for record in originals if evidence or originals else records:
            evidence[record.name] = get_record_evidence(record, name)
        return next(iter(_sort_by_time(list(evidence.values()))), None)

    def _get_use_path(self, use: DataUse) -> Path:
        identity = [use["role"], use["size"], use["problem"], use["pins"], sorted(use["recordings"]), use["ship_pools"]]
        directory = self._used_directories[0 if self.registry.is_dir() else 1]
        return directory / f"{use['name']}-{shorten_digest(hash_json(identity))}.json"

    def _get_evidence_path(self, name: str) -> Path:
        return self.registry / "spent" / "evidence" / f"{name}.json"


def _may_share_data(record: Record, uses: list[DataUse]) -> bool:
    """Prefilter `record` by its manifest, to avoid verifying every record and building its graph."""
    streams, pins = {(use["split"], use["seed"]) for use in uses}, {pin for use in uses for pin in use["pins"]}
    kinds = {"recordings" for use in uses if use["recordings"]} | {"tracks" for use in uses if use["ship_pools"]}
    return any(
        (stage["settings"].get("name"), stage["settings"].get("seed")) in streams
        or stage["settings"].get("ranges", {}).get("kind") in kinds
        or stage["digest"] in pins
        for name, stage in record.manifest["stages"].items()
        if name.startswith("data/")
    )


def _sort_by_time(entries: list[Entry]) -> list[Entry]:
    return sorted(entries, key=lambda entry: entry["created"])


def _parse_use(stored: Json) -> DataUse:
    return cast(DataUse, {key: stored[key] for key in DataUse.__annotations__})


def _read_valid_entries(directories: list[Path], parse: Callable[[Json], Entry]) -> list[Entry]:
    entries: list[Entry] = []
    for file in (file for directory in directories for file in sorted(directory.glob("*.json"))):
        with suppress(Refusal):
            entries += _read_entries(file, parse)
    return entries


def _read_entries(file: Path, parse: Callable[[Json], Entry]) -> list[Entry]:
    try:
        return list(map(parse, _iter_json_values(file.read_text("utf-8"))))
    except FileNotFoundError:
        return []
    except (ValueError, KeyError, TypeError, AttributeError):
        message = f"{format_path(file)} is not a valid spend file, possibly because two branches spent the same split"
        raise build_refusal(
            "double-spend", message, "Keep the earlier spend. The later result does not count."
        ) from None


def _iter_json_values(text: str) -> Iterator[Json]:
    """Yield the concatenated JSON values in `text`, at least one. Earlier releases wrote one value on several lines."""
    while True:
        value, end = json.JSONDecoder().raw_decode(text := text.strip())
        yield value
        if not (text := text[end:]):
            return


def _write_entry(file: Path, entry: Mapping[str, object]) -> None:
    directory = file.parents[1] if file.parent.name == "evidence" else file.parent
    if not (attributes_path := directory / ".gitattributes").exists():
        write_atomically(attributes_path, _GIT_ATTRIBUTES)
    write_atomically(file, encode_json(entry, indent=None))

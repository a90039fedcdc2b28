"""The TypedDicts of records agree with `schemas/records`, and with stored records of each format version."""

from types import UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints, is_typeddict

import pytest

import tma
from tests.helpers.workspaces import REPOSITORY
from tma.engine.canonical import read_json
from tma.evidence.formats import Manifest, ModelManifest, RecordEvidence, Spend
from tma.evidence.migration import migrate_evidence, migrate_spend
from tma.evidence.records import METRIC_COLUMNS
from tma.evidence.result_formats import MetricRow, Verdict

TYPES_BY_SCHEMA = {
    "manifest": Manifest,
    "model": ModelManifest,
    "verdict": Verdict,
    "spend": Spend,
    "evidence": RecordEvidence,
}


def iter_schema_mismatches(schema, annotation, path):
    """Yield the path of each key, required key or enumeration in `schema` that `annotation` does not match."""
    origin, arguments = get_origin(annotation), get_args(annotation)
    if is_typeddict(annotation):
        hints = get_type_hints(annotation)
        required = set(schema.get("required", ()))
        unmatched = (schema.get("properties", {}).keys() - hints.keys()) | (required - annotation.__required_keys__)
        yield from (f"{path}.{key}" for key in unmatched)
        for key, hint in hints.items():
            yield from iter_schema_mismatches(schema.get("properties", {}).get(key, {}), hint, f"{path}.{key}")
    elif origin in (list, dict):
        item_schema = schema.get("items" if origin is list else "additionalProperties", {})
        yield from iter_schema_mismatches(item_schema, arguments[-1], f"{path}[]")
    elif origin is Literal and set(schema.get("enum", arguments)) != set(arguments):
        yield path


def iter_value_mismatches(value, annotation, path):
    """Yield the path of each missing key, undeclared key or value in `value` that does not match `annotation`."""
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin in (Union, UnionType):
        yield from min((list(iter_value_mismatches(value, option, path)) for option in arguments), key=len)
    elif origin is Literal:
        yield from [path] * (value not in arguments)
    elif is_typeddict(annotation) and isinstance(value, dict):
        hints = get_type_hints(annotation)
        unmatched = (value.keys() - hints.keys()) | (annotation.__required_keys__ - value.keys())
        yield from (f"{path}.{key}" for key in unmatched)
        for key in hints.keys() & value:
            yield from iter_value_mismatches(value[key], hints[key], f"{path}.{key}")
    elif origin and isinstance(value, origin):
        for item in value.values() if origin is dict else value:
            yield from iter_value_mismatches(item, arguments[-1], f"{path}[]")
    elif annotation is not Any and type(value) not in ((int, float) if annotation is float else (annotation,)):
        yield path


@pytest.mark.parametrize("name", TYPES_BY_SCHEMA)
def test_each_type_matches_its_schema(name):
    schema = read_json(REPOSITORY / f"schemas/records/{name}.schema.json")
    assert not list(iter_schema_mismatches(schema, TYPES_BY_SCHEMA[name], name))


def test_metric_row_has_the_columns_of_metrics_csv():
    assert MetricRow.__required_keys__ == set(METRIC_COLUMNS)


@pytest.mark.parametrize("fixture_name", ["released", "released-2"])
def test_stored_files_load_in_the_current_format(fixture_name):
    root = REPOSITORY / "tests/fixtures" / fixture_name
    records, spent_directory = tma.list_experiments(root), root / "registry/spent"
    spends = [migrate_spend(read_json(file)) for file in spent_directory.glob("*.json")]
    loaded = [
        *((record.manifest, Manifest) for record in records),
        *((verdict, Verdict) for record in records for verdict in record.verdicts),
        *((record.metrics[0], MetricRow) for record in records),
        *((spend, Spend) for spend in spends),
        *((migrate_evidence(read_json(file)), RecordEvidence) for file in spent_directory.glob("evidence/*.json")),
    ]
    for record in records:
        for name, model in record.models.items():
            network_keys = record.read(f"models/{name}/network.json").keys() - {"schema_version"}
            loaded.append(({key: model[key] for key in model.keys() - network_keys}, ModelManifest))
    assert {annotation for _, annotation in loaded} >= {Manifest, Verdict, MetricRow, Spend, ModelManifest}
    for value, annotation in loaded:
        assert not list(iter_value_mismatches(value, annotation, annotation.__name__))

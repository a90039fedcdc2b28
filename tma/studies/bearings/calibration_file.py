"""The file that `tma calibrate` writes, and that `tma solve` and plans read: each sensor's errors, by its name."""

from collections.abc import Mapping
from dataclasses import fields
from pathlib import Path

import yaml

from tma.errors import Refusal
from tma.plan.document import Document, KeyPath
from tma.plan.schema_errors import validate_document
from tma.plan.yaml_reader import read_yaml
from tma.tracking.adaptive.sensor_model import SensorModel

CALIBRATION_SCHEMA = "bearings/calibration.schema.json"
FILE_PREFIX = b"# Sensors' errors, measured by `tma calibrate`."


def read_calibration(path: Path) -> Document:
    return validate_document(read_yaml(path), CALIBRATION_SCHEMA)


def expand_calibration(plan: Document, keys: KeyPath) -> None:
    """Replace the `calibration` of the estimator at `keys` by `sensors`, so that records hold the values themselves."""
    if (name := plan[keys].get("calibration")) is None:
        return
    if plan[keys].get("sensors"):
        message = "expected either `calibration` or `sensors`, found both"
        raise Refusal(plan.make_diagnostic("conflicting-keys", (*keys, "calibration"), message, "Remove one of them."))
    calibration = read_calibration(plan.resolve_path((*keys, "calibration"), name))
    plan.spans[(*keys, "sensors")] = plan.get_span((*keys, "calibration"))
    plan[keys]["sensors"] = list(calibration.data["sensors"].values())
    del plan[keys]["calibration"]


def load_calibration(path: Path) -> dict[str, SensorModel]:
    return {name: SensorModel(**settings) for name, settings in read_calibration(path).data["sensors"].items()}


def encode_calibration(sensors: Mapping[str, SensorModel]) -> bytes:
    entries = {
        name: {each.name: value for each in fields(model) if (value := getattr(model, each.name)) != each.default}
        for name, model in sensors.items()
    }
    content = yaml.safe_dump({"schema_version": 1, "sensors": entries}, sort_keys=False, allow_unicode=True)
    return FILE_PREFIX + b"\n" + content.encode()

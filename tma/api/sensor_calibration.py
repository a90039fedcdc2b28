"""The public function that measures sensors' errors."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from tma.api.paths import AnyPath, require_suffix
from tma.api.recording_solver import collect_input_paths
from tma.api.solution_outputs import write_output
from tma.errors import Refusal, build_refusal, format_path
from tma.recordings.assembly import assemble_contacts
from tma.recordings.calibration import SensorCalibration, calibrate_sensors
from tma.recordings.read_options import ReadOptions
from tma.recordings.recording import Recording
from tma.studies.bearings.calibration_file import FILE_PREFIX, encode_calibration


def calibrate(
    files: AnyPath | Recording | Iterable[AnyPath] | Iterable[Recording],
    *,
    output: AnyPath | None = None,
    **read_options: Any,
) -> dict[str, SensorCalibration]:
    """Measure each sensor's bias, noise and outlier rate, from its bearings to targets whose positions are known.

    Args:
        files: Recordings, or files to read. A contact that has no truth is skipped. A sensor needs 8 bearings.
        output: A .yaml file to write, which `solve` and plans take as `calibration`.
        read_options: The attributes of `ReadOptions`.

    Returns:
        The calibration of each sensor, by its name. An unnamed sensor is "*".

    Example:
        >>> (sensor,) = tma.calibrate("run.rep", output="sensors.yaml").values()
        >>> round(sensor.model.sigma_deg, 1), round(sensor.model.bias_deg)
        (0.5, 0)
    """
    path = None if output is None else _validate_output_path(Path(output))
    items: list[Any] = list(files) if isinstance(files, Iterable) and not isinstance(files, str) else [files]
    if not (items and all(isinstance(item, Recording) for item in items)):
        options = ReadOptions(**read_options)
        contacts = list(assemble_contacts(collect_input_paths(items, options), options).values())
        if not (items := [contact for contact in contacts if not isinstance(contact, Refusal)]):
            raise next(contact for contact in contacts if isinstance(contact, Refusal))
    sensors = calibrate_sensors(items)
    if path:
        write_output(path, encode_calibration({name: sensor.model for name, sensor in sensors.items()}))
    return sensors


def _validate_output_path(path: Path) -> Path:
    """Plans have the same suffix, so only a calibration may be overwritten."""
    require_suffix(path, (".yaml", ".yml"))
    if path.is_file() and (content := path.read_bytes()) and not content.startswith(FILE_PREFIX):
        message = f"{format_path(path)} exists, and is not a calibration that tma wrote"
        raise build_refusal("overwrites-data", message, "Write to another file, or delete that one first.")
    return path

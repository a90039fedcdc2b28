"""`tma calibrate`."""

import inspect
from pathlib import Path
from typing import Annotated, Any

import typer

from tma.cli.output import AsJson, print_json
from tma.cli.solve import READ_PARAMETERS, collect_read_options, print_lines, solve


def calibrate(
    files: Annotated[list[Path], typer.Argument(help="Files of bearings, and of the targets' known positions.")],
    output: Annotated[Path | None, typer.Option(help="A .yaml file for `tma solve --calibration` and plans.")] = None,
    as_json: AsJson = False,
    **arguments: Any,
) -> None:
    """Measure each sensor's bias, noise and outlier rate, from its bearings to known positions."""
    from tabulate import tabulate

    from tma.api import sensor_calibration

    sensors = sensor_calibration.calibrate(files, output=output, **collect_read_options(arguments))
    rows = [
        {"sensor": name, "cuts": sensor.bearing_count, "contacts": sensor.contact_count}
        | {key: value for key, value in vars(sensor.model).items() if key not in ("position_sd_m", "drift_kt")}
        for name, sensor in sensors.items()
    ]
    return print_json({"sensors": rows}) if as_json else print_lines([tabulate(rows, "keys", disable_numparse=True)])


# Typer reads the options from the signature. Those that select and interpret the files are the same as `tma solve`'s.
_own_parameters = list(inspect.signature(calibrate).parameters.values())[:-1]
_read_parameters = [inspect.signature(solve).parameters[name] for name in READ_PARAMETERS]
calibrate.__signature__ = inspect.Signature([*_own_parameters, *_read_parameters])  # type: ignore[attr-defined]
calibrate.__annotations__ |= {parameter.name: parameter.annotation for parameter in _read_parameters}

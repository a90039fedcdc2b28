"""Alternative interpretations of the input, each as a transform of the measurements and its command-line options."""

import math
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from shlex import quote
from typing import NamedTuple

import numpy as np

from tma.arrays import Floats, Points
from tma.recordings.measurements import RecordedMeasurements
from tma.recordings.navigation.wake import Wake
from tma.recordings.recording import RecordingMetadata, SensorMount

Mounts = Mapping[int, SensorMount]
# A rare input error must have a log likelihood this much higher than a common one to be preferred.
RARE_ERROR_PENALTY = 3.0


class InputHypothesis(NamedTuple):
    """An alternative interpretation of the input: a `transform` of the measurements, and its command-line `options`.

    `cause` completes the sentence "The bearings fit far better if ...".
    """

    cause: str
    options: str
    transform: Callable[[RecordedMeasurements], RecordedMeasurements]
    penalty: float = 0.0  # Subtracted from the hypothesis's gain in log likelihood.


def generate_convention_hypotheses(metadata: RecordingMetadata, mounts: Mounts) -> Iterator[InputHypothesis]:
    """Yield a hypothesis for each alternative bearing convention.

    A convention that the user declared may itself be the error, so each option is toggled from its current value.
    """
    read_options, relative = metadata.options, bool(metadata.relative_sensors)

    def toggle_options(cause: str, convert: Callable[[Floats, Floats], Floats], *names: str) -> InputHypothesis:
        def transform(measurements: RecordedMeasurements) -> RecordedMeasurements:
            heading_rad = _compute_headings_rad(measurements, mounts)
            sides = {side: convert(getattr(measurements, side), heading_rad) for side in ("bearing_rad", "mirror_rad")}
            return measurements._replace(**sides)  # type: ignore[arg-type]

        options = " ".join(f"without --{name}" if getattr(read_options, name) else f"--{name}" for name in names)
        return InputHypothesis(cause, options, transform)

    direction = "point from ownship" if read_options.reciprocal else "are reciprocal, pointing from the target"
    yield toggle_options(f"they {direction}", lambda bearing, _: bearing + math.pi, "reciprocal")
    sense = "they run clockwise" if read_options.anticlockwise else "they run anticlockwise"
    if relative:
        yield toggle_options(
            f"{sense} from the heading", lambda bearing, heading: 2 * heading - bearing, "anticlockwise"
        )
        if read_options.relative and not read_options.anticlockwise:
            yield toggle_options("they are true, not relative", lambda bearing, heading: bearing - heading, "relative")
        return
    reference = "north" if read_options.anticlockwise else "east, or x and y are swapped"
    yield toggle_options(f"{sense} from {reference}", lambda bearing, _: math.pi / 2 - bearing, "anticlockwise")
    if read_options.anticlockwise:
        return
    yield toggle_options(
        "they are relative to ownship's heading", lambda bearing, heading: heading + bearing, "relative"
    )
    yield toggle_options(
        f"{sense} from ownship's heading", lambda bearing, heading: heading - bearing, "relative", "anticlockwise"
    )
    mirrored = toggle_options(
        f"{sense} from north, or longitude has the wrong sign", lambda bearing, _: -bearing, "anticlockwise"
    )
    yield mirrored._replace(options="--anticlockwise --bias-deg 90", penalty=RARE_ERROR_PENALTY)


def make_bias_hypothesis(bias_deg: float) -> InputHypothesis:
    def transform(measurements: RecordedMeasurements) -> RecordedMeasurements:
        bias_rad = math.radians(bias_deg)
        return measurements._replace(
            bearing_rad=measurements.bearing_rad - bias_rad, mirror_rad=measurements.mirror_rad - bias_rad
        )

    cause = (
        f"they all read {_round_significant(abs(bias_deg)):g}° too {'high' if bias_deg > 0 else 'low'}, "
        "as magnetic ones may"
    )
    return InputHypothesis(cause, f"--bias-deg {_round_significant(bias_deg):g}", transform, RARE_ERROR_PENALTY)


def make_clock_offset_hypothesis(mounts: Mounts, sensors: tuple[int, ...], offset_s: float) -> InputHypothesis:
    def transform(measurements: RecordedMeasurements) -> RecordedMeasurements:
        shifted = _shift_sensors(
            measurements,
            sensors,
            lambda sensor_index, sensor_time_s: _compute_displacement_m(mounts[sensor_index], sensor_time_s, offset_s),
        )
        if len({mount.host for mount in mounts.values()}) == 1:  # All sensors are on ownship, so shift it equally.
            own_x_m = shifted.sensor_x_m - measurements.sensor_x_m
            own_y_m = shifted.sensor_y_m - measurements.sensor_y_m
            shifted = shifted._replace(own_x_m=measurements.own_x_m + own_x_m, own_y_m=measurements.own_y_m + own_y_m)
        return shifted._replace(time_s=measurements.time_s + offset_s * np.isin(measurements.sensor, sensors))

    cause = f"the cuts' clock is {_round_significant(abs(offset_s)):g} s {'fast' if offset_s < 0 else 'slow'}"
    total_s = _round_significant(offset_s) + mounts[sensors[0]].clock_offset_s
    return InputHypothesis(cause, _format_option("--clock-offset-s", total_s, mounts, sensors), transform)


def make_array_offset_hypothesis(
    mounts: Mounts, sensors: tuple[int, ...], offset_m: float, uses_hull_heading: bool = False
) -> InputHypothesis:
    """Return the hypothesis that `sensors` are a towed array, `offset_m` astern.

    `uses_hull_heading` means that the bearings were referenced to ownship's heading, which leads the array's in a turn.
    """

    def transform(measurements: RecordedMeasurements) -> RecordedMeasurements:
        wakes = {sensor_index: Wake(mounts[sensor_index].fixes) for sensor_index in sensors}
        lag_rad = np.zeros(len(measurements.row))
        for sensor_index, wake in wakes.items() if uses_hull_heading else ():
            course_rad = partial(
                wake.compute_course_rad, measurements.time_s[measurements.sensor == sensor_index], chord_m=offset_m / 10
            )
            lag_rad[measurements.sensor == sensor_index] = course_rad(offset_m) - course_rad(0)
        measurements = _shift_sensors(
            measurements,
            sensors,
            lambda n, sensor_time_s: (
                wakes[n].locate_astern(sensor_time_s, offset_m) - wakes[n].locate_astern(sensor_time_s, 0)
            ),
        )
        return measurements._replace(
            bearing_rad=measurements.bearing_rad + lag_rad, mirror_rad=measurements.mirror_rad + lag_rad
        )

    cause = (
        f"the sensor is towed {_round_significant(offset_m):g} m astern"
        + uses_hull_heading * ", and bends in ownship's turns"
    )
    return InputHypothesis(
        cause, _format_option("--array-offset-m", _round_significant(offset_m), mounts, sensors), transform
    )


def _format_option(option: str, value: float, mounts: Mounts, sensors: tuple[int, ...]) -> str:
    for_all = len(sensors) == len(mounts)
    return f"{option} {value:g}" if for_all else f"{option} {quote(f'{mounts[sensors[0]].name}={value:g}')}"


def _round_significant(value: float) -> float:
    return float(f"{value:.2g}")


def _shift_sensors(
    measurements: RecordedMeasurements, sensors: tuple[int, ...], get_shift_m: Callable[[int, Floats], Points]
) -> RecordedMeasurements:
    shifts_m = np.zeros(len(measurements.row), complex)
    for sensor_index in sensors:
        shifts_m[measurements.sensor == sensor_index] = get_shift_m(
            sensor_index, measurements.time_s[measurements.sensor == sensor_index]
        )
    return measurements._replace(
        sensor_x_m=measurements.sensor_x_m + shifts_m.imag, sensor_y_m=measurements.sensor_y_m + shifts_m.real
    )


def _compute_displacement_m(mount: SensorMount, time_s: Floats, duration_s: float) -> Points:
    """Return the sensor's displacement over `duration_s` from each time, extrapolating beyond its track's ends."""
    if mount.array_offset_m:
        astern_m = Wake(mount.fixes).locate_astern(mount.fixes.time_s, mount.array_offset_m)
        mount = mount._replace(fixes=mount.fixes._replace(position_m=astern_m))
    return mount.fixes.extrapolate_position(time_s + duration_s) - mount.fixes.extrapolate_position(time_s)


def _compute_headings_rad(measurements: RecordedMeasurements, mounts: Mounts) -> Floats:
    """Return the heading at each measurement, or the course made good unless the heading varies and is in every fix."""
    heading_rad = np.zeros(len(measurements.row))
    for sensor_index, mount in mounts.items():
        time_s, fixes = measurements.time_s[measurements.sensor == sensor_index], mount.fixes
        logged_rad = np.radians(fixes.interpolate_angle(time_s, fixes.heading_deg))
        heading_rad[measurements.sensor == sensor_index] = (
            logged_rad if np.ptp(fixes.heading_deg) > 0 else fixes.compute_course_rad(time_s)
        )
    return heading_rad

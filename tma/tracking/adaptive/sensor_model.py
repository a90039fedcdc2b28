"""What is known about one sensor's errors before the fit, from its user or from a calibration."""

from dataclasses import dataclass

from tma.tracking.settings import Settings, declare_setting


@dataclass(frozen=True)
class SensorModel(Settings):
    """The errors of one sensor's bearings and position. Those that are absent are inferred, or have a default prior."""

    sigma_deg: float | None = declare_setting(None, "The deviation of the white noise.", minimum=0, maximum=90)
    bias_deg: float = declare_setting(0, "A known bias, which is subtracted.", minimum=-180, maximum=180)
    bias_sd_deg: float | None = declare_setting(None, "The deviation of the remaining bias.", minimum=0, maximum=45)
    wander_deg: float | None = declare_setting(None, "The deviation of the correlated error.", minimum=0, maximum=45)
    wander_time_s: float | None = declare_setting(None, "The correlated error's time constant.", exclusive_minimum=0)
    outlier_fraction: float | None = declare_setting(
        None, "The fraction of bearings that are unrelated to the target.", minimum=0, maximum=0.9
    )
    position_sd_m: float = declare_setting(
        0, "The deviation of the error in each coordinate of its position.", minimum=0, maximum=1000000
    )
    drift_kt: float | None = declare_setting(
        None, "The root mean square speed at which it drifts from its logged position.", minimum=0, maximum=100
    )


UNDECLARED_SENSOR = SensorModel()

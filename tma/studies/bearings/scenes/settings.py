"""The settings of a scene, and of its scoring."""

from dataclasses import dataclass

from tma.tracking.settings import Settings, declare_setting
from tma.units import Span


@dataclass(frozen=True, kw_only=True)
class SceneSensor(Settings):
    """A sensor that scans at every sample of the targets' problem."""

    position_km: Span | None = declare_setting(None, "A fixed position, east and north. By default it is on ownship.")
    bearing_sigma_deg: float = declare_setting(1, "The bearings' white noise.", exclusive_minimum=0, maximum=45)
    detection_probability: float = declare_setting(
        0.8, "The probability that a scan detects a target that is in view.", minimum=0, maximum=1
    )
    clutter_per_scan: float = declare_setting(
        2, "The Poisson mean of a scan's false bearings, which are uniform over its view.", minimum=0, maximum=1000
    )
    field_of_view_deg: Span = declare_setting(
        (0, 360),
        "It runs clockwise from the first angle to the second, measured from ownship's course, or from north if the "
        "sensor is fixed.",
        minimum=-360,
        maximum=360,
    )
    max_range_km: float | None = declare_setting(None, "No target is detected beyond this.", exclusive_minimum=0)


@dataclass(frozen=True, kw_only=True)
class SceneSettings(Settings):
    """How the targets of a single-target problem are combined, and the sensors that see them."""

    target_count: int = declare_setting(4, "With 0, a scene is pure clutter.", minimum=0, maximum=100)
    spread_deg: float = declare_setting(
        60, "Every target starts within this angle of the first one's bearing.", minimum=0, maximum=180
    )
    appear_at: Span = declare_setting(
        (0, 0), "When each target appears, as a fraction of the scene.", minimum=0, maximum=1, allow_scalar=True
    )
    disappear_at: Span = declare_setting(
        (1, 1), "When each target disappears, as a fraction of the scene.", minimum=0, maximum=1, allow_scalar=True
    )
    sensors: tuple[SceneSensor, ...] = declare_setting(
        (SceneSensor(),), "If all are fixed, range is measured from the first.", min_items=1, max_items=16
    )


@dataclass(frozen=True, kw_only=True)
class SceneScoring(Settings):
    """When tracks are scored, and the cut-off of GOSPA and OSPA."""

    cutoff_m: float = declare_setting(2000, "A track further than this from a target is false.", exclusive_minimum=0)
    from_s: float = declare_setting(600, "The first scored time.", minimum=0)
    every_s: float = declare_setting(60, "The interval between scored times.", exclusive_minimum=0)

"""Schemas that are generated from settings classes."""

import subprocess
import sys
from dataclasses import MISSING, dataclass, replace
from typing import Literal

import pytest
from jsonschema import Draft202012Validator

from docs.schemas import generate_files
from tests.helpers.workspaces import FIXTURES
from tma.plan.schema_generator import SchemaGenerator
from tma.plan.typed_settings import build_dataclass
from tma.tracking.settings import Settings, declare_setting
from tma.units import Span


@dataclass(frozen=True)
class Route(Settings):
    speed_kt: Span = declare_setting(0, "Its speed.", minimum=0, allow_scalar=True)
    leg_count: int = declare_setting(1, "Its legs.", minimum=1)


@dataclass(frozen=True)
class Polar(Settings):
    kind = "polar"
    range_km: float = declare_setting(MISSING, "The range.", exclusive_minimum=0)


@dataclass(frozen=True)
class Cartesian(Settings):
    kind = "cartesian"
    east_km: float = declare_setting(0, "The position.")


@dataclass(frozen=True, kw_only=True)
class Problem(Settings):
    """A problem.

    This paragraph is not in the schema.
    """

    sigma_deg: tuple[float, ...] = declare_setting(MISSING, "The noise.", maximum=45, max_items=2, allow_scalar=True)
    band_kt: Span = declare_setting((3, 20), "A band.", minimum=0, upper_limits={"exclusive_minimum": 0})
    platform: Literal["ownship"] | Route = declare_setting("ownship", "Where it is.")
    route: Route = declare_setting(Route(leg_count=2), "A route.")
    buoys: dict[str, Route] = declare_setting({}, "Buoys.", max_properties=1, fill_default=False)
    prior: Polar | Cartesian | None = declare_setting(None, "The prior.")
    start: str | float | None = declare_setting(None, "A time.")
    rate_deg_s: Span = declare_setting(0, "A rate.", exclusive_minimum=0, allow_scalar=True, fill_default=False)
    derived: int = 0


SCHEMA = SchemaGenerator().build_class_schema(Problem)


def test_the_generated_files_are_up_to_date():
    assert [path.name for path, text in generate_files().items() if path.read_text("utf-8") != text] == [], (
        "Run `make reference`."
    )


def test_validating_a_plan_imports_no_estimator():
    script = "import sys, tma; tma.load_plan(sys.argv[1]); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script, FIXTURES / "everything.yaml"], text=True).split()
    assert not {"numba", "tma.tracking.estimator"} & set(modules)


def test_a_schema_has_the_description_and_defaults_of_its_class():
    Draft202012Validator.check_schema(SCHEMA)
    defaults = {name: schema["default"] for name, schema in SCHEMA["properties"].items() if "default" in schema}
    assert SCHEMA["description"] == "A problem."
    assert defaults == {"band_kt": [3, 20], "platform": "ownship", "route": {"leg_count": 2}}


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"sigma_deg": [1, 2], "band_kt": [0, 1]}, Problem(sigma_deg=(1, 2), band_kt=(0, 1))),
        ({"platform": {"speed_kt": 3}}, Problem(sigma_deg=(1,), platform=Route(speed_kt=(3, 3)))),
        ({"start": "12:00"}, Problem(sigma_deg=1, start="12:00")),
        ({"start": 600}, replace(Problem(sigma_deg=1), start=600)),  # It copies a default that is outside the limits.
        ({"buoys": {"north": {}}}, Problem(sigma_deg=1, buoys={"north": Route()})),
        ({"prior": {"kind": "polar", "range_km": 2}}, Problem(sigma_deg=1, prior=Polar(2))),
        ({"prior": {"kind": "cartesian"}}, Problem(sigma_deg=1, prior=Cartesian())),
    ],
)
def test_valid_settings_build_the_instance(settings, expected):
    Draft202012Validator(SCHEMA).validate(settings := {"sigma_deg": 1} | settings)
    assert build_dataclass(Problem, settings) == expected


@pytest.mark.parametrize(
    "settings",
    [
        {"sigma_deg": 46},
        {"sigma_deg": [46]},
        {"sigma_deg": [1, 2, 3]},
        {"band_kt": [0, 0]},
        {"band_kt": 3},
        {"platform": "buoy"},
        {"platform": {"leg_count": 1.5}},
        {"buoys": {"north": {"speed_kt": [1]}}},
        {"buoys": {"north": {}, "south": {}}},
        {"prior": {"kind": "polar"}},
        {"prior": {"kind": "cartesian", "range_km": 2}},
        {"start": [600]},
        {"rate_deg_s": 0},
        {"derived": 1},
    ],
)
def test_the_schema_rejects_invalid_settings(settings):
    assert not Draft202012Validator(SCHEMA).is_valid({"sigma_deg": 1} | settings)

"""The style and the colours of every figure."""

from collections.abc import Iterator
from contextlib import contextmanager

import matplotlib
from matplotlib.rcsetup import cycler

# From the colour-blind-safe palettes of Okabe and Ito, and of Tol.
SERIES_COLOURS = (
    *("#0072b2", "#d55e00", "#009e73", "#882255", "#b8860b"),
    *("#555555", "#332288", "#56b4e9", "#cc79a7", "#999933"),
)
OWNSHIP_COLOUR, ESTIMATE_COLOUR = SERIES_COLOURS[:2]
TRUTH_COLOUR, EXCLUDED_COLOUR = "black", "#777777"
SENSOR_COLOURS = (OWNSHIP_COLOUR, "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#332288")
RESULT_COLOURS = {"pass": "#1a7f37", "fail": "#cf222e", "inconclusive": "#9a6700"}


@contextmanager
def apply_style() -> Iterator[None]:
    """Apply the style. Strings, which may contain "$", are not parsed as mathtext, and remain text in SVG and PDF."""
    options = {
        "text.parse_math": False,
        "svg.fonttype": "none",
        "svg.hashsalt": "tma",
        "pdf.fonttype": 42,
        "font.size": 9,
        "axes.titlesize": 9.5,
        "axes.spines.top": False,
        "axes.spines.right": False,
        "axes.prop_cycle": cycler(color=SERIES_COLOURS),
    }
    with matplotlib.rc_context(options):  # type: ignore[arg-type]
        yield


def get_series_colour(series_index: int) -> str:
    return SERIES_COLOURS[series_index % len(SERIES_COLOURS)]


def get_sensor_colour(sensor_index: int) -> str:
    return SENSOR_COLOURS[sensor_index % len(SENSOR_COLOURS)]

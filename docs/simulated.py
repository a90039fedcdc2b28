"""The tables and the picture of simulated.md, from the records on the original study's problems."""

from collections.abc import Iterator
from itertools import zip_longest

from matplotlib.figure import Figure

from docs.marked import EVALUATION_DIRECTORY, format_markdown_table
from docs.record_metrics import ERROR_COLUMNS, get_metrics, get_values, load_record
from tma.report import plots
from tma.report.style import apply_style
from tma.report.tables import format_number

COLUMNS = ERROR_COLUMNS | {"gross_pct": "Gross %"}
LABELS = {
    "classical": "least squares",
    "ekf": "EKF",
    "imm": "IMM",
    "posterior": "`posterior`",
    "network": "network",
    "fused": "fused",
    "tracker": "`multi_hypothesis`",
    "tracker-any-ship": "any ship",
}

# Every published figure is from debrief/Gitma or its successor gitma2. `BEST` has (plan, split, estimator).
BEST_PUBLISHED = {
    "iter2": {"network": (13.5, 7.36, 1.47, 4.8)},
    "iter3": {"network": (7.26, 4.70, 0.939, 0.81), "switch hybrid": (3.36, 1.38, 0.310, 0.57)},
    "phase4": {"fused hybrid": (7.66, 21.0, 1.70, 3.3), "gitma2": (7.9, 21.3, 1.18, "")},
}
BEST = {
    "iter2": {
        "least squares": ("iter2-network", "test", "classical"),
        "quick network": ("iter2-network", "test", "quick"),
        "network": ("iter2-network", "test", "network"),
        "`posterior`": ("iter2-posterior", "test", "posterior"),
    },
    "iter3": {
        "least squares": ("iter3-network", "test", "classical"),
        "network": ("iter3-network", "test", "network"),
        "`posterior`": ("iter3-network", "validation", "posterior"),
    },
    "phase3": {
        "least squares": ("phase3-network", "test", "classical"),
        "IMM": ("phase3-network", "test", "imm"),
        "network": ("phase3-network", "test", "network"),
        "`multi_hypothesis`, told the timing": ("phase3-network", "references", "tracker"),
    },
    "phase4": {
        "least squares": ("phase4-tracker", "test", "classical"),
        "IMM": ("phase4-network", "test", "imm"),
        "network": ("phase4-network", "test", "network"),
        "`multi_hypothesis`": ("phase4-tracker", "validation", "tracker-any-time"),
        "`multi_hypothesis`, told the timing": ("phase4-tracker", "test", "tracker"),
    },
}
TITLES = {
    "iter2": "One ownship turn (iter2)",
    "iter3": "Two ownship turns (iter3)",
    "phase3": "The target turns once (phase3)",
    "phase4": "The target manoeuvres (phase4)",
}
ORIGINAL = {
    "lstm-instantaneous": ("LSTM", ("17.4", "10.5", "2.24", "8.7")),
    "bilstm-time-late": ("BiLSTM", ("20.0", "11.2", "2.64", "10.7")),
    "cnn-causal-control": ("CNN", ("30.0", "23.9", "3.90", "21.5")),
    "mlp-control": ("MLP", ()),
    "lstm-instantaneous-shuffled": ("LSTM on shuffled labels", ()),
    "naive": ("naive", ("about 39", "about 90", "about 4.2")),
    "classical": ("least squares", ("8.2-8.8", "3.4", "0.61", "11.3")),
}
BASELINES = (
    ("tracking", "classical", ("11.85", "45.0", "1.81")),
    ("tracking", "ekf", ("9.55", "26.9", "1.71")),
    ("tracking", "imm", ("9.29", "22.1", "1.91")),
    ("settled", "ekf", ("7.02", "4.89", "1.12")),
    ("settled", "imm", ("7.46", "7.28", "1.34")),
)
CALIBRATED = {
    "`posterior` on `iter2`": ("iter2-posterior", "posterior", "zig+300", "all"),
    "Network on `phase4`, before a manoeuvre": ("phase4-network", "network", "tracking", "sigma=1&before-manoeuvre"),
    "Network on `phase4`, after one": ("phase4-network", "network", "tracking", "sigma=1&after-manoeuvre"),
    "`multi_hypothesis` on `phase4`, before a manoeuvre": (
        "phase4-tracker",
        "tracker",
        "tracking",
        "sigma=1&before-manoeuvre",
    ),
    "`multi_hypothesis` on `phase4`, after one": ("phase4-tracker", "tracker", "tracking", "sigma=1&after-manoeuvre"),
}
ARMS = {
    "parent": "Not adapted",
    "fresh": "Fresh",
    "full": "Full",
    "head-only": "Head only",
    "classical": "Least squares",
}
CHANGES = {
    "as-assumed": "None",
    "steady": "A steady target",
    "far": "20-30 km",
    "noisier": "Twice the stated noise",
    "quieter": "Half of it",
    "correlated": "Correlated error",
    "other-timing": "Manoeuvres at other times",
    "speed-in-turns": "Turns that change speed",
}


def get_training_minutes(plan: str, name: str) -> float | str:
    """Return the wall time that trained the model `name`, or "" if `name` is not a model."""
    model = load_record(plan).models.get(name)
    return model["seconds"] / 60 if model else ""


def format_with_published(values: list[float], published: tuple[str, ...]) -> list[str]:
    return [format_number(value) + (f" ({other})" if other else "") for value, other in zip_longest(values, published)]


def iter_best_rows(problem: str) -> Iterator[tuple[object, ...]]:
    for name, published in BEST_PUBLISHED.get(problem, {}).items():
        yield f"published {name}", *published, "", ""
    for label, (plan, split, name) in BEST[problem].items():
        values = get_values(get_metrics(plan, split, name), COLUMNS)
        yield label, *values, get_training_minutes(plan, name), f"`{plan}`" + f", {split}" * (split != "test")


def iter_original_rows() -> Iterator[list[object]]:
    for name, (label, published) in ORIGINAL.items():
        values = get_values(get_metrics("i2a", "validation", name), COLUMNS)
        yield [label, *format_with_published(values, published), get_training_minutes("i2a", name)]


def iter_baseline_rows() -> Iterator[list[object]]:
    for point, name, published in BASELINES:
        values = get_values(get_metrics("p4a", "test", name, point, "sigma=1"))
        yield [f"`{point}`", LABELS[name], *format_with_published(values, published)]


def iter_calibration_rows() -> Iterator[list[object]]:
    for label, (plan, *selection) in CALIBRATED.items():
        metrics = get_metrics(plan, "test", *selection)
        yield [label, metrics["cover50_pct"], metrics["cover90_pct"]]


def render_robustness_table(*estimators: str) -> str:
    rows = []
    for split, label in CHANGES.items():
        results = (get_metrics("robustness", split, estimator) for estimator in estimators)
        rows.append([label, *(f"{row['range_pct']:.1f} ({row['cover90_pct']:.0f})" for row in results)])
    return format_markdown_table(["Change", *map(LABELS.get, estimators)], rows)


def render_tables() -> dict[str, str]:
    return {
        "best": format_markdown_table(
            ["Problem", "Estimator", *COLUMNS.values(), "Training, min", "Record"],
            ([f"`{problem}`", *row] for problem in BEST for row in iter_best_rows(problem)),
        ),
        "original": format_markdown_table(["Estimator", *COLUMNS.values(), "Training, min"], iter_original_rows()),
        "published-baselines": format_markdown_table(
            ["Rows", "Estimator", *ERROR_COLUMNS.values()], iter_baseline_rows()
        ),
        "calibration": format_markdown_table(
            ["Estimator", "Coverage of the 50% interval", "Of the 90% interval"], iter_calibration_rows()
        ),
        "robustness": render_robustness_table(
            "classical", "imm", "posterior", "network", "fused", "tracker", "tracker-any-ship"
        ),
        "adaptation": format_markdown_table(
            ["First range", "Arm", *ERROR_COLUMNS.values()],
            (
                [band, label, *get_values(get_metrics("head-only", split, arm))]
                for split, band in {"far": "20-30 km", "original": "2-20 km"}.items()
                for arm, label in ARMS.items()
            ),
        ),
    }


def draw_figure() -> None:
    with apply_style():
        chart = Figure((plots.WIDTH_IN, 4.6), layout="constrained")
        for axes, problem in zip(chart.subplots(2, 2).flat, BEST, strict=True):
            names, range_pct, *_ = zip(*iter_best_rows(problem), strict=True)
            colours = [
                "0.75" if "published" in name else "0.45" if name in ("least squares", "IMM") else "C0"
                for name in names
            ]
            axes.bar_label(
                axes.barh([name.replace("`", "") for name in names], range_pct, color=colours), fmt="%.1f", padding=3
            )
            label = "median range error %" * ("phase" in problem)
            axes.set(title=TITLES[problem], ylim=(len(names) - 0.5, -0.5), xlabel=label)
            axes.margins(x=0.1)
        chart.savefig(EVALUATION_DIRECTORY / "results.png", dpi=90)

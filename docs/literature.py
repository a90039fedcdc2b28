"""The tables and the picture of literature.md, from the records of plans/literature."""

import tma
from docs.marked import EVALUATION_DIRECTORY, format_markdown_table
from docs.record_metrics import load_record, load_results
from tma.report.tables import format_number
from tma.studies.bearings.views.benchmark import build_benchmark_sections

# Position RMSE over 1,000 runs, from Hartikainen, Solin and Särkkä's manual.
PUBLISHED = {
    "ekf": 0.114,
    "ekf-smoother": 0.054,
    "ukf": 0.113,
    "ukf-smoother": 0.055,
    "ckf": 0.108,
    "ckf-smoother": 0.053,
}
DEFAULT_SOLVER_COLUMNS = ("final RMS\nposition m", "RTAMS\nm", "final median\nNEES", "CPU ms\na run")
PLOTTED_ESTIMATORS = (
    "ekf:EKF",
    "ckf:CKF",
    "shifted-rayleigh:Shifted Rayleigh",
    "bank:Shifted Rayleigh bank",
    "particle:Particle filter",
)


def render_leong_table(plan: str) -> str:
    (section,) = build_benchmark_sections(load_results(plan))
    assert section.table
    header = [text.replace("\n", " ").removeprefix("final ") for text in section.table.header]
    return format_markdown_table(header, ([f"`{name}`", *cells] for name, *cells in section.table.rows))


def render_two_sensors_table() -> str:
    results = load_results("two-sensors")
    values = {
        (row["estimator"], row["statistic"]): row["value"] for row in results.main_rows if row["metric"] == "rtams_m"
    }
    rows = []
    for name, milliseconds in results.cpu_time_ms.items():
        published = PUBLISHED.get(name)
        comparison = [str(published), f"{100 * (values[name, 'mean'] / published - 1):+.1f}"] if published else ["", ""]
        rows.append(
            [
                f"`{name}`",
                format_number(values[name, "rms"]),
                format_number(values[name, "mean"]),
                *comparison,
                milliseconds,
            ]
        )
    order = list(results.cells[0]["estimators"])
    rows.sort(key=lambda row: (row[0].strip("`") not in PUBLISHED, order.index(row[0].strip("`"))))
    return format_markdown_table(
        ["estimator", "RTAMS m", "mean of runs' RMS m", "published", "difference %", "CPU ms a run"], rows
    )


def render_default_solver_table() -> str:
    rows = []
    for problem in ("leong-1", "leong-2", "two-sensors"):
        results = load_results(f"{problem}-adaptive")
        (section,) = build_benchmark_sections(results)
        assert section.table
        column_indices = [section.table.header.index(name) for name in DEFAULT_SOLVER_COLUMNS]
        runs = results.cells[0]["dataset"]["splits"]["validation"]["size"]
        rows += [
            [f"`{problem}`, {runs}", f"`{row[0]}`", *(row[j] for j in column_indices)] for row in section.table.rows
        ]
    return format_markdown_table(
        ["problem, runs", "estimator", *(name.replace("\n", " ") for name in DEFAULT_SOLVER_COLUMNS)], rows
    )


def render_tables() -> dict[str, str]:
    return {
        "leong-1": render_leong_table("leong-1"),
        "leong-2": render_leong_table("leong-2"),
        "two-sensors": render_two_sensors_table(),
        "literature-default-solver": render_default_solver_table(),
    }


def draw_figure() -> None:
    output = EVALUATION_DIRECTORY / "literature.png"
    tma.write_figure(load_record("leong-2").folder, output=output, estimators=PLOTTED_ESTIMATORS)

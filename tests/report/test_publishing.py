"""Figures and tables for a paper, from a user's plan that adds one filter to the benchmark."""

import re
import shutil
import subprocess
from xml.etree import ElementTree

import numpy as np
import pytest

import tma
from tests.helpers.workspaces import REPOSITORY, ScratchWorkspace
from tma.report.formats import render_latex
from tma.report.sections import Section
from tma.report.tables import ReportTable, drop_duplicate_columns
from tma.studies.bearings.views.charts import build_chart
from tma.studies.bearings.views.results import compute_nees_band

PLAN = """
schema_version: 1
id: paper
dataset: {seed: 9, ranges: leong-2, splits: {validation: 40}}
estimators:
  ckf: {kind: ckf}
  smoother: {kind: ckf, smooth: true}
  plain: {kind: pseudolinear}
  mine: {kind: python, function: "mine.py:coast"}
scoring: {leave_out_lost: true, lost_above_m: 6000, curve_step_s: 60, headline: {position_m: final, rtams_m: final}}
sweep: {dataset.ranges.ownship.legs.0.turn_deg: [-134, -90]}
evaluations: [{split: validation}]
"""
USER_ESTIMATOR_SOURCE = """
import numpy as np, tma
def coast(observations, *, rng):
    first = observations.prior.mean[0]
    return tma.Estimates.from_states(observations, first + np.outer(observations.time_s, [*first[2:], 0, 0]))
"""


@pytest.fixture(scope="module")
def record(tmp_path_factory):
    workspace = ScratchWorkspace(tmp_path_factory.mktemp("paper"))
    workspace.write("registry/.keep", ""), workspace.write("mine.py", USER_ESTIMATOR_SOURCE)
    tma.pin(plan := workspace.write("paper.yaml", PLAN))
    return tma.verify(tma.apply(plan, jobs=1).experiment)


def get_metric_value(record, estimator, metric, cell="turn_deg=-90"):
    expected = {"estimator": estimator, "metric": metric, "point": "final", "slice": "all", "cell": cell}
    return next(row["value"] for row in record.metrics if expected.items() <= row.items())


def test_a_figure_is_one_column_wide_and_labelled(record, tmp_path):
    command = ("figure", record.folder, "--estimator", "mine:$Mine$", "--estimator", "ckf", "--output", "a.svg")
    ScratchWorkspace(tmp_path).run(*command)
    svg = ElementTree.parse(tmp_path / "a.svg").getroot()
    text = " ".join(" ".join(svg.itertext()).split())
    assert svg.get("width") == "244.8pt"
    lost_count = get_metric_value(record, "mine", "lost_left_out")
    assert lost_count > 0 and f"$Mine$, turn_deg=-90 ({lost_count:.0f} of 40 lost)" in text
    assert all(phrase in text for phrase in ("RMS position error (m)", "Time (min)", "Cramér-Rao", "about the truth"))
    assert "plain" not in text


def test_a_chart_against_a_swept_setting_has_its_numbers_and_bands(record):
    chart = build_chart(record, "efficiency_pct", "turn_deg", None, None, ["ckf"])
    (series,) = chart.series
    assert (chart.x_label, series.x) == ("Ownship turn (°)", [-134, -90])
    assert series.values[1] == pytest.approx(
        100 * get_metric_value(record, "cramer-rao", "position_m") / get_metric_value(record, "ckf", "position_m")
    )
    assert (np.diff([series.lower, series.values, series.upper], axis=0) > 0).all()


def test_nees_has_its_chi_square_band_and_a_smoother_no_efficiency_before_the_end(record):
    # Tabulated chi-square quantiles for 200 degrees of freedom.
    assert compute_nees_band(50, 4) == pytest.approx((162.728 / 50, 241.058 / 50), rel=1e-5)
    assert build_chart(record, "nees", "time", None, None, ["ckf"]).series[-1].upper[0] > 4.8
    assert not any("smoother" in s.name for s in build_chart(record, "efficiency_pct", "time", None, None, []).series)


@pytest.mark.parametrize(
    ("options", "pattern"),
    [
        ({"measure": "postion_m"}, "position_m"),
        ({"measure": "cover90_pct"}, "scoring.curves"),
        ({"measure": "rtams_m"}, "swept setting"),
        ({"against": "sigma"}, "time or a swept setting"),
        ({"estimators": ["ckff"]}, "ckf"),
        ({"y_range": (5, 1)}, "finite and increasing"),
        ({"output": "plan.yaml"}, "unknown-format"),
    ],
)
def test_invalid_figure_options_are_rejected_with_a_fix(record, options, pattern):
    with pytest.raises(tma.Refusal, match=pattern):
        tma.write_figure(record.folder, **options)


def test_every_table_of_rms_values_reports_its_excluded_runs(record, tmp_path):
    text = tma.write_report(record.folder, "markdown", tmp_path / "a.md")[0].read_text()
    tables = [table for table in text.split("\n**") if re.search(r"\|.*RMS.*\|", table)]
    assert len(tables) >= 3 and all(re.search(r"\| \d+ of 40", table) for table in tables)
    assert "drawn about the truth" in tables[0] and "These are not: plain." in tables[0]
    assert "posterior Cramér-Rao bound, with the prior and the process noise" in tables[0]
    whole_runs = next(table for table in tables if "whole runs" in table)
    assert 0 < float(re.search(r"\| mine@.*?\| ([\d.]+) +\| \d+ of 40", whole_runs)[1]) < 1000


def test_a_report_explains_a_missing_bound_and_the_exclusions_of_an_old_record(tmp_path):
    (directory,) = (REPOSITORY / "experiments" / "robustness").glob("001-*")
    text = tma.write_report(directory, "markdown", tmp_path / "a.md")[0].read_text()
    assert (
        "There is no bound, because the noise is not white" in text and "leave out the runs that have diverged" in text
    )


def test_duplicate_columns_are_dropped_and_listed_in_a_note():
    table, note = drop_duplicate_columns(
        ReportTable("", ["name", "all", "near", "steady"], [["a", "1", "1", "1"], ["b", "2", "3", "2"]])
    )
    assert (table.header, table.rows[1]) == (["name", "all", "near"], ["b", "2", "3"])
    assert note == "“all” also stands for “steady”."


def test_a_wide_or_long_table_is_split_without_dropping_cells():
    rows = [[f"row{i}", *(f"{1000 + 30 * i + j}" for j in range(30))] for i in range(60)]
    text = render_latex([Section("", table=ReportTable("Big", ["name", *(f"c{j}" for j in range(30))], rows))])
    assert sorted(re.findall(r"raggedright (\d{4})", text)) == sorted(cell for row in rows for cell in row[1:])
    widths = [
        list(map(float, re.findall(r"p\{([\d.]+)em", line))) for line in text.splitlines() if "begin{tabular}" in line
    ]
    assert len(widths) > 4 and max(sum(part_widths) + len(part_widths) - 1 for part_widths in widths) < 38.6


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
@pytest.mark.parametrize("options", ["10pt", "11pt", "twocolumn"])
def test_the_latex_compiles_with_no_overfull_box(record, tmp_path, options):
    (quickstart,) = (REPOSITORY / "experiments" / "quickstart").glob("001-*")
    for name, directory in (("a", record.folder), ("b", quickstart)):
        tma.write_report(directory, "latex", tmp_path / f"{name}.tex")
    (tmp_path / "paper.tex").write_text(
        rf"\documentclass[{options}]{{article}}\begin{{document}}\input{{a}}\input{{b}}\end{{document}}"
    )
    process = subprocess.run(
        ["pdflatex", "-interaction=nonstopmode", "paper"], cwd=tmp_path, capture_output=True, errors="replace"
    )
    assert process.returncode == 0 and not re.search("Overfull|too large", process.stdout), process.stdout


def test_one_line_adds_a_filter_to_the_benchmark(workspace):
    shutil.copytree(REPOSITORY / "plans" / "literature", workspace.root / "plans" / "literature")
    workspace.write("plans/mine.py", "def estimate(observations, *, rng): ...")
    page = (REPOSITORY / "docs/how-to/use-standard-problems.md").read_text()
    example = re.search(r"```yaml\n(.*?)```", page, re.DOTALL)[1]
    graph = tma.load_plan(workspace.write("plans/paper.yaml", example)).graph
    assert {"score/mine/validation", "score/ckf/validation", "bound/validation"} < set(graph)


def test_a_smoother_is_refused_where_a_causal_estimator_is_needed(workspace):
    hybrid = "  both: {kind: switch_hybrid, classical: smoother, network: ckf}\n  mine: {kind: ckf}\nscoring"
    with pytest.raises(tma.Refusal, match="not-causal"):
        tma.load_plan(workspace.write("plans/a.yaml", re.sub(r"  mine:.*\nscoring", hybrid, PLAN)), to_run=False)

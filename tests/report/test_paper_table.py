"""`tma table`, and the other views of a record with seeds, tuning and a sweep."""

import csv
import io
import re
import shutil
import subprocess

import numpy as np
import pytest

import tma
from tests.helpers.workspaces import REPOSITORY, ScratchWorkspace
from tma.report.summary import format_tuning_choice
from tma.studies.bearings.views.charts import build_chart
from tma.studies.bearings.views.report import build_sections

PLAN = """
schema_version: 1
id: paper
description: 50% & <b>more</b>
dataset: {seed: 67, ranges: leong-1-published, splits: {validation: 30}}
estimators:
  ckf: {kind: ckf}
  timid: {kind: ckf, noise_inflation: 400}
  particle: {kind: particle}
seeds: {particle: [1, 2, 3]}
tuning:
  particle: {grid: {particles: [100, 400]}, minimise: {measures: position_m.median, points: final}}
scoring: {curve_step_s: 600, headline: {position_m.median: final, nees: final}}
sweep: {dataset.ranges.bearing_sigma_deg: [0.5, 2]}
evaluations: [{split: validation}]
"""
LOW_NOISE, HIGH_NOISE = "bearing_sigma_deg=0.5", "bearing_sigma_deg=2"
PIVOT_OPTIONS = {
    "measures": ["position_m.median:Error"],
    "estimators": ["timid:=T_1 | σ & [x]", "particle", "ckf"],
    "columns": ["bearing_sigma_deg:σ (°)"],
}


@pytest.fixture(scope="module")
def record(tmp_path_factory):
    workspace = ScratchWorkspace(tmp_path_factory.mktemp("table"))
    workspace.write("registry/.keep", "")
    tma.pin(plan := workspace.write("plans/my paper.yaml", PLAN), jobs=1)
    return tma.verify(tma.apply(plan, jobs=1, page=False).experiment)


def get_row(record, estimator, cell, metric="position_m", statistic="median"):
    key = {
        "estimator": estimator,
        "cell": cell,
        "metric": metric,
        "statistic": statistic,
        "point": "final",
        "slice": "all",
    }
    return next(row for row in record.metrics if key.items() <= row.items())


def parse_markdown(text):
    rows = [
        [cell.strip() for cell in re.split(r"(?<!\\)\|", line)[1:-1]] for line in text.splitlines() if line[:1] == "|"
    ]
    return [rows[0], *rows[2:]]


def test_seeds_give_a_mean_a_deviation_and_a_wider_interval_and_share_one_tuning(record):
    replicas, pooled = (
        [get_row(record, f"particle~seed{seed}", LOW_NOISE) for seed in (1, 2, 3)],
        get_row(record, "particle", LOW_NOISE),
    )
    values = [row["value"] for row in replicas]
    assert len(set(values)) == 3 and pooled["seed_count"] == 3
    assert (pooled["value"], pooled["seed_sd"]) == pytest.approx((np.mean(values), np.std(values, ddof=1)), 1e-4)
    assert pooled["upper"] - pooled["lower"] > 2 * 4 * pooled["seed_sd"] / np.sqrt(3)
    scores = [trial["score"] for trial in record.tuning[f"particle@{LOW_NOISE}"]["trials"]]
    assert min(scores) == pytest.approx(pooled["value"], 1e-4)


def test_score_gives_the_figures_of_the_plan(record):
    ranges = {"extends": "leong-1-published", "bearing_sigma_deg": 2}
    scenarios = tma.simulate(ranges, 30, seed=67)
    table = tma.score(scenarios, tma.estimate(scenarios.observations, "ckf"), headline={"position_m.median": "final"})
    expected = get_row(record, "ckf", HIGH_NOISE)
    assert table[["value", "lower", "upper"]].to_numpy().tolist() == [
        [expected[key] for key in ("value", "lower", "upper")]
    ]


def test_a_table_is_pivoted_ordered_renamed_and_marked(record):
    text = tma.format_table(record.folder, cells=[HIGH_NOISE, LOW_NOISE], **PIVOT_OPTIONS)
    header, *rows = parse_markdown(text)
    assert header == ["Estimator", "σ (°) = 2", "σ (°) = 0.5"]
    assert [row[0] for row in rows] == [r"=T\_1 \| σ \& \[x\]", "particle", "ckf"]
    for column, cell in enumerate((HIGH_NOISE, LOW_NOISE), 1):
        expected = [get_row(record, name, cell)["value"] for name in ("timid", "particle", "ckf")]
        assert [float(re.search(r"[\d.,]+", row[column])[0].replace(",", "")) for row in rows] == pytest.approx(
            expected, 0.01
        )
        assert [row[column].startswith("**") for row in rows] == [value == min(expected) for value in expected]
        assert ["±" in row[column] for row in rows] == [False, True, False]
    assert all(phrase in text for phrase in ("Error. At the last bearing.", "about the truth", "over 3 seeds"))


def test_the_best_nees_is_the_nearest_to_the_state_size_and_the_bound_is_never_best(record):
    text = tma.format_table(
        record.folder, measures=["nees", "position_m.rms"], cells=[LOW_NOISE], estimators=["ckf", "timid", "cramer-rao"]
    )
    _, ckf, timid, bound = parse_markdown(text)
    assert (
        get_row(record, "timid", LOW_NOISE, "nees", "mean")["value"]
        < 4
        < get_row(record, "ckf", LOW_NOISE, "nees", "mean")["value"]
    )
    distances = [
        abs(np.log(get_row(record, name, LOW_NOISE, "nees", "mean")["value"] / 4)) for name in ("ckf", "timid")
    ]
    assert [row[1].startswith("**") for row in (ckf, timid)] == [distance == min(distances) for distance in distances]
    assert bound[:2] == ["Cramér-Rao bound", "-"] and "*" not in bound[2]


def test_csv_has_plain_numbers_and_no_formula(record, tmp_path):
    path = tma.write_table(record.folder, tmp_path / "a.csv", intervals=True, **PIVOT_OPTIONS)
    timid, particle, _ = csv.DictReader(io.StringIO(path.read_text("utf-8")))
    expected = get_row(record, "particle", HIGH_NOISE)
    assert timid["Estimator"] == "'=T_1 | σ & [x]"
    assert [float(particle[f"σ (°) = 2{suffix}"]) for suffix in ("", ", sd over seeds", ", upper")] == [
        expected[key] for key in ("value", "seed_sd", "upper")
    ]


def test_a_sweep_over_training_seeds_is_averaged_unless_it_is_shown():
    (directory,) = (REPOSITORY / "experiments" / "seeds").glob("001-*")
    options = {"estimators": ["quick"], "measures": ["range_pct"], "digits": 5}
    (_, (_, *by_seed)), (_, (_, pooled)) = (
        parse_markdown(tma.format_table(directory, columns=columns, best=False, **options))
        for columns in (["train_seed"], [])
    )
    values = list(map(float, by_seed))
    assert list(map(float, pooled.split("±"))) == pytest.approx([np.mean(values), np.std(values, ddof=1)], abs=1e-3)


def test_several_records_share_a_table():
    directories = [sorted((REPOSITORY / "experiments" / name).glob("0*"))[-1] for name in ("leong-1", "leong-2")]
    options = {"estimators": ["ckf"], "measures": ["position_m.rms"], "cells": ["plan=leong-2:Fast", "plan=leong-1"]}
    assert parse_markdown(tma.format_table(directories, columns=["plan"], **options)) == [
        ["Estimator", "Fast", "leong-1"],
        ["ckf", "933", "182"],
    ]


@pytest.mark.slow
def test_latex_is_one_escaped_table_with_its_caption_and_label(record, tmp_path):
    options = (
        "--columns",
        "measure",
        "--columns",
        "bearing_sigma_deg",
        "--estimator",
        r"ckf:\input{x}",
        "--label",
        "tab:a",
    )
    ScratchWorkspace(tmp_path).run("table", record.folder, *options, "--output", "a.tex")
    text = (tmp_path / "a.tex").read_text("utf-8")
    assert text.count(r"\caption{50\% \& \textless{}b") == text.count(r"\label{tab:a}") == 1 and r"\input" not in text


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_the_latex_compiles_with_no_overfull_box(record, tmp_path):
    tma.write_table(record.folder, tmp_path / "a.tex", **PIVOT_OPTIONS)
    tma.write_table(record.folder, tmp_path / "b.tex", intervals=True)
    (tmp_path / "paper.tex").write_text(
        r"\documentclass[twocolumn]{article}\begin{document}\input{a}\input{b}\end{document}"
    )
    command = ["pdflatex", "-interaction=nonstopmode", "paper"]
    process = subprocess.run(command, cwd=tmp_path, capture_output=True, errors="replace")
    assert process.returncode == 0 and "Overfull" not in process.stdout, process.stdout


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"measures": ["position_m.p99"]}, "scoring.headline"),
        ({"measures": ["nees@noon"]}, "expected a point"),
        ({"estimators": ["cfk"]}, "Did you mean 'ckf'"),
        ({"cells": ["bearing_sigma_deg=1"]}, "expected a cell of the sweep"),
        ({"columns": ["noise"]}, "expected a dimension"),
        ({"columns": ["measure"], "rows": ["measure"]}, "found it in both"),
        ({"label": r"a}\input{x"}, "bad-spelling"),
    ],
)
def test_invalid_table_options_are_refused(record, options, message):
    with pytest.raises(tma.Refusal, match=message):
        tma.format_table(record.folder, **options)


def test_a_figure_chooses_and_names_cells_and_can_leave_out_its_footnote(record, tmp_path):
    def list_names(*cells):
        return [
            series.name for series in build_chart(record, "position_m", "time", None, None, ["particle"], cells).series
        ]

    assert list_names(HIGH_NOISE) == ["particle", "Cramér-Rao bound"]
    assert list_names(f"{HIGH_NOISE}:noisy", LOW_NOISE)[:2] == ["particle, noisy", f"particle, {LOW_NOISE}"]
    listener, messages = tma.Listener(), []
    listener.say = messages.append
    text = tma.write_figure(record.folder, output=tmp_path / "a.svg", footnote=False, listener=listener).read_text(
        "utf-8"
    )
    assert "Shaded" not in text and "about the truth" in messages[0]


def test_two_cells_are_compared_in_pairs(record):
    comparison = tma.compare(record.folder, cells=(LOW_NOISE, HIGH_NOISE), jobs=1)
    assert [path.rpartition(".")[2] for path, _, _ in comparison.settings] == ["bearing_sigma_deg"]
    for name in ("ckf", "particle"):
        ratio = next(ratio for ratio in comparison.ratios if ratio["a"] == f"{name}@{LOW_NOISE}")
        expected = get_row(record, name, HIGH_NOISE)["value"] / get_row(record, name, LOW_NOISE)["value"]
        assert ratio["lower"] < ratio["value"] == pytest.approx(expected, 1e-4)
    assert "<th>ratio (95% interval)</th>" in comparison._repr_html_()


@pytest.mark.slow
def test_cells_with_other_seeds_are_not_paired(workspace):
    plan = workspace.write_variant(
        "classical", "a", dataset={"splits": {"train": 3, "validation": 3}}, sweep={"dataset.seed": [68, 69]}
    )
    with pytest.raises(tma.Refusal, match="the splits differ in seed"):
        tma.compare(tma.apply(plan, jobs=1, page=False).experiment, cells=("seed=68", "seed=69"))


def test_a_notebook_shows_the_results_and_the_page_the_command_for_the_worst_run(record):
    html = record._repr_html_()
    assert f"<td>particle@{LOW_NOISE}</td>" in html and "~seed" not in html and "Tuning chose particles=" in html
    scenario = record.read(f"engagements/validation/ckf@{LOW_NOISE}.json")["engagements"][1]["scenario"]
    commands = [command for section in build_sections(record) for command in section.commands]
    assert (
        f"tma apply 'plans/my paper.yaml' --debug ckf@{LOW_NOISE} --split validation --scenario {scenario}" in commands
    )


def test_a_choice_at_the_end_of_its_grid_is_pointed_out():
    trials = [{"values": {"a": a, "b": b}} for a in (1, 2, 3) for b in (1, 2, 3)]
    assert format_tuning_choice("ekf", {"chosen": {"a": 2, "b": 3}, "trials": trials}) == (
        "Tuning chose a=2, b=3 for ekf, from 9 trials. A wider grid of b may do better."
    )

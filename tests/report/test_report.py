import re
from html.parser import HTMLParser

import pytest

import tma
from tma.report.formats import render_latex, render_markdown
from tma.report.sections import Section
from tma.report.tables import ReportTable, build_result_tables

INJECTION_TEXT = "<script>alert(1)</script> $\\frac{ =cmd()"


class PageParser(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        assert all(value.startswith("#") for name, value in attributes if name in ("src", "href", "xlink:href"))

    def handle_data(self, data):
        self.text += data


def test_the_page_is_self_contained_and_escapes_user_text(workspace):
    estimators = {"_é": {"kind": "python", "function": "own.py:guess"}}
    sweep = {"estimators._é.settings.broken": [INJECTION_TEXT, "=cmd()"]}
    gate = {"split": "validation", "gate": "better", "roles": {"candidate": "classical", "reference": "_é"}}
    plan = workspace.write_variant(
        "classical", "hostile", description=INJECTION_TEXT, estimators=estimators, sweep=sweep, evaluations=[gate]
    )
    record = tma.apply(plan).experiment
    (record / "report.html").unlink()
    workspace.run("gc", "--all")
    (file,) = tma.write_report(record)
    page = PageParser(file.read_text())
    assert "script" not in page.tags and page.tags.count("svg") >= 4
    assert page.text.count(INJECTION_TEXT[:25]) >= 2 and "cramer-rao" in page.text
    assert file.stat().st_size < 1_000_000
    assert not re.search(r"[(<$]|,=", (record / "metrics.csv").read_text())
    assert all(figure.read_bytes().startswith(b"%PDF") for figure in tma.write_report(record, "pdf"))
    assert "<script" not in tma.write_report(record, "latex")[0].read_text()
    with pytest.raises(tma.Refusal, match="inside-record"):
        tma.write_report(record, "markdown", record / "tables.md")
    tma.verify(record)


def test_latex_and_markdown_escape_their_own_syntax():
    sections = [Section("", table=ReportTable("50% & more", ["a_b"], [["\\input{x} | <b>"]]))]
    assert r"\textbackslash{}input\{x\} \textbar{} \textless{}b\textgreater{}" in render_latex(sections).replace(
        r"\allowbreak{}", ""
    )
    assert r"50\% \& more" in render_latex(sections).replace(r"\allowbreak{}", "")
    assert r"\\input{x} \| \<b\>" in render_markdown(sections)


def test_the_deviation_over_seeds_is_reported_separately_from_the_sampling_interval():
    row = {
        "estimator": "net",
        "split": "v",
        "slice": "all",
        "point": "final",
        "metric": "range_pct",
        "statistic": "median",
    }
    rows = [row | {"cell": f"train_seed={seed}+units=8", "value": seed, "lower": 0.5, "upper": 9} for seed in (1, 2, 3)]
    by_cell, by_seed = build_result_tables(rows)
    assert by_cell.rows[0] == ["net@train_seed=1+units=8", "1.00 (0.500 to 9.00)"]
    assert by_seed.rows == [["net@units=8 (3 seeds)", "2.00 ± 1.00"]]

"""The report's figures reach the manual unchanged, and its switches still name something."""

import json

import pytest

from benches.report import ablation, publish

REPORT = json.loads((publish.DOCS / "report.json").read_bytes())
PAGES = [path.read_text(encoding="utf-8") for path in sorted(publish.DOCS.glob("*.md"))]


def test_each_section_of_the_report_stands_once_in_the_manual_as_it_was_measured():
    assert sorted(name for page in PAGES for name in publish.TABLE.findall(page)) == sorted(REPORT)
    for page in PAGES:
        assert publish.with_tables(page, REPORT) == page


def test_a_table_is_replaced_and_the_text_around_it_stays():
    report = {"t": {"rows": [{"Name": "a", "ms": 1234.5}, {"Name": "b", "ms": None}]}}
    page = publish.with_tables("Before\n<!-- report: t -->\n\n| old |\n\nAfter | this\n", report)
    table = "| Name | ms |\n| --- | --- |\n| a | 1230 |\n| b |  |\n"
    assert page == f"Before\n<!-- report: t -->\n\n{table}\nAfter | this\n"


@pytest.mark.parametrize("family", ablation.SWITCHES, ids=lambda family: family.__name__)
def test_each_switch_changes_a_value_of_the_package(family):
    for name, value in ablation.SWITCHES[family].values():
        assert ablation.without(name, value).get_original()[0] is not value

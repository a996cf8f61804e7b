"""Checking the written reports loads the whole study, so only what can find something sensitive may cause it."""

import pytest

import privlabel
from privlabel.annotation import page_gate
from privlabel.viewer import browse
from tests.report.test_later_findings import NAMES, PASSPORT, page, shown
from tests.viewer.test_browse import Client

__all__ = ["page"]


@pytest.fixture
def checks(page, monkeypatch):
    calls, reported = [], page_gate.reported
    monkeypatch.setattr(page_gate, "reported", lambda results: calls.append(1) or reported(results))
    return calls


def test_a_new_report_and_a_withholding_cause_no_check(study, page, checks):
    privlabel.status(study=study)
    privlabel.review_withhold(["coffee.jpg"], study=study)
    assert (checks, shown(page)) == ([], ["cat.jpg"])


def test_in_the_viewer_a_sensitive_label_causes_one_and_a_withholding_none(study, page, checks, monkeypatch):
    follow_up, asked = browse._follow_up, []
    monkeypatch.setattr(browse, "_follow_up", lambda *_, **how: asked.append(how))
    passport = privlabel.taxonomy()["id"].tolist().index(PASSPORT)
    with privlabel.browse(study=study) as served:
        client = Client(served.url)
        client.post("/withhold", cells=[[NAMES.index("coffee.jpg"), 0]], withheld=True).raise_for_status()
        client.post("/label", cells=[[len(NAMES), passport]], present=True).raise_for_status()  # The cat's twin.
        client.get("/overview").raise_for_status()
    follow_up(study, **asked[0])
    assert (checks, shown(page)) == ([], ["cat.jpg"])
    follow_up(study, **asked[1])
    assert (checks, shown(page)) == ([1], [])

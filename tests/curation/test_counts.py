from datetime import date

import pytest

import privlabel
from privlabel import PrivlabelError
from privlabel.core.system.http import ATTEMPTS
from tests.curation.projects import ADA, BO, CY, DI

pytestmark = pytest.mark.slow

BUSY = 200, 0, {"error": {"code": "cirrussearch-too-busy-error", "info": "Search is currently too busy."}}
FINE = 200, 0, None


def google(state, total=48_000_000):
    return 200, 0, {"search_information": {"organic_results_state": state, "total_results": total}}


def counts(project, options, **more):
    return dict(privlabel.subjects_count(project.table, **options, **more)[["query", "count"]].to_numpy())


@pytest.fixture
def people(project):
    return project.write(ADA, BO, CY, DI, tier="")


def test_counts_are_for_public_figures_cached_and_never_mixed(project, search):
    private = {"name": DI, "basis": "consent", "consented": "yes", "consent": "Form 1"}
    project.write({"name": ADA, "query": "Ada the chemist", "count": 5}, BO, CY, private, tier="")
    search.script = [(429, 1, {"error": "wait"}), BUSY]
    found = privlabel.subjects_count(project.table, **search.wiki)
    assert search.queries == ["Ada the chemist"] * 3 + [f'"{BO}"', f'"{CY}"']
    assert search.times[1] - search.times[0] >= 1
    assert all("me@example.org" in agent for agent in search.agents)
    with pytest.raises(PrivlabelError, match="cannot be mixed"):
        privlabel.subjects_tiers(project.table)
    tiers = privlabel.subjects_tiers(project.table, source=found.loc[0, "source"])
    assert tiers["count"].fillna(-1).tolist() == [15, 12, 11, -1]
    assert (len(counts(project, search.wiki)), len(search.queries)) == (3, 5)


@pytest.mark.parametrize(
    ("reply", "count"),
    [
        (google("Results for exact spelling", 7), 7),
        (google("Showing results for exact spelling despite spelling suggestion", 300), 300),
        (google("Empty showing fixed spelling results"), 0),
        ((200, 0, {"search_information": {"organic_results_state": "Fully empty"}, "error": "No results."}), 0),
        (google("Some results for exact spelling but showing fixed spelling"), None),
        (google("A state of tomorrow"), None),
        (google("Results for exact spelling", 10), None),
        (google("Results for exact spelling", None), None),
    ],
)
def test_only_the_count_of_the_very_name_is_stored(project, search, reply, count):
    search.script = [reply]
    assert counts(project.write(ADA), search.google).get(f'"{ADA}"') == count


def test_a_refresh_drops_a_count_for_another_spelling_and_keeps_one_that_was_not_read(people, search):
    counts(people, search.google)
    search.script = [google("Some results for exact spelling but showing fixed spelling"), google(None, None)]
    assert counts(people, search.google, refresh=True) == {f'"{name}"': 100 for name in (BO, CY, DI)}


@pytest.mark.parametrize(
    ("reply", "requests", "cause"),
    [
        (BUSY, ATTEMPTS, "cirrussearch-too-busy-error"),
        ((503, 0, {"down": 1}), ATTEMPTS, "status 503"),
        ((403, 0, {"no": 1}), 1, "refused"),
        ((200, 0, {"error": {"code": "readapidenied", "info": "You need read permission."}}), 3, "read permission"),
        ((404, 0, ["a page"]), 3, "status 404"),
        ((200, 0, "a page"), 3, "no search result"),
    ],
)
def test_a_fault_that_lasts_stops_soon_with_its_cause(people, search, reply, requests, cause):
    search.script = [reply] * 50
    with pytest.raises(PrivlabelError, match=cause):
        counts(people, search.wiki)
    assert len(search.queries) == requests


def test_one_bad_query_holds_up_no_other(people, search):
    search.script = [(200, 0, {"error": {"code": "cirrussearch-query-too-long"}})]
    with pytest.raises(PrivlabelError, match=f"{ADA}.*too-long"):
        counts(people, search.wiki)
    assert (len(counts(people, search.wiki)), search.queries[4:]) == (4, [f'"{ADA}"'])


@pytest.mark.parametrize("refresh", [False, True])
def test_it_goes_on_where_a_quota_stopped_it(people, search, refresh):
    if refresh:
        counts(people, search.google)
    search.script, search.queries = [FINE, FINE, (429, 9999, {"error": "secret-key has run out of searches."})], []
    with pytest.raises(PrivlabelError, match=r"quota.*run out") as error:
        counts(people, search.google, refresh=refresh)
    assert "secret-key" not in str(error.value)
    assert len(counts(people, search.google, refresh=refresh)) == 4
    assert search.queries == [f'"{name}"' for name in (ADA, BO, CY, CY, DI)]
    counts(people, search.google, refresh=True)
    assert len(search.queries) == 5 + 4


def test_the_card_gives_the_source_the_day_and_the_threshold(people, search):
    search.script = [google("Results for exact spelling", total) for total in (20, 300, 4001, 50_000)]
    counts(people, search.google)
    card = (people.build().folder / "README.md").read_text()
    assert f"serpapi at {search.url}, counted on {date.today()}. A public figure is high from 2,151 results" in card


def test_a_removal_takes_only_their_own_counts(project, search):
    others = ["Ada Quill Marlow", "Ada", {"name": ADA, "id": "b", "photo": "namesake", "query": "Ada the painter"}]
    project.write({"name": ADA, "id": "a", "query": "Ada the chemist"}, *others)
    counts(project, search.wiki)
    project.remove("a")
    assert set(counts(project, search.wiki)) == {'"Ada Quill Marlow"', '"Ada"', "Ada the painter"}
    assert len(search.queries) == 4

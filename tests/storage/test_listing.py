import random

import pytest

from storage import listing, searches
from storage.listing import Filter
from storage.model import Supplied
from studio.web import matches
from tests.logs import TOOLS, calls, conversation, result, says, user


def listed(library, **wanted):
    return "".join(row.source_id for row in listing.rows(library.db, Filter(**wanted)))


@pytest.mark.parametrize("limits", [{}, {"_MAX_LOOKUPS": 2}, {"_QUICK_TO_SCAN": 0}])
def test_search_finds_any_piece_of_text_in_every_run_that_holds_it_and_the_timeline_shows_it(
    library, load, monkeypatch, limits
):
    for name, value in limits.items():
        monkeypatch.setattr(searches, name, value)
    chance = random.Random(len(str(limits)))
    words = ["HAT229", "229", "2290", "gift_card_229", "café", "cafe", "Élodie", "οδός", "退款", "No.", "x-ray", "ray"]
    texts = [" ".join(chance.choices(words, k=4)) for _ in range(12)]
    opened = load([{"messages": [user(text), says("?")]} for text in texts])
    for _ in range(80):
        text = chance.choice(texts)
        start = chance.randrange(len(text) - 1)
        query = text[start : start + chance.randint(2, 12)].strip()
        holders = [one for one, said in zip(opened, texts, strict=True) if query.lower() in said.lower()]
        found = listing.ids(library.db, Filter(search=query))
        by_id = [one.row.id for one in opened if matches.search(one, query, blind=False)["elsewhere"]]
        assert set(found) == {*(one.row.id for one in holders), *by_id}, query
        assert all(matches.search(one, query, blind=False)["matches"] for one in holders), query


@pytest.mark.parametrize("tool", ["refund", "get_order"])
def test_a_search_for_a_tool_finds_the_runs_that_called_it_and_the_metadata_filter_the_rest(library, load, tool):
    key = {"task": {"actions": [{"name": tool}], "customer": "mia_li_3668", "tags": ["vip"]}}
    called, silent = [user("Go"), calls(tool), result("ok")], [user("Get the order"), says("No")]
    load([{"messages": called}, {"messages": silent, "info": key}, {"messages": silent * 2, "tools": TOOLS}])
    assert (listed(library, search=tool), listed(library, metadata=tool), listed(library, metadata="customer")) == (
        "1",
        "2",
        "2",
    )
    assert (listed(library, search="li_3668"), listed(library, search="vip")) == ("2", "2")


def test_a_search_sees_words_that_came_after_an_earlier_search(library, load):
    [first] = load([user("Flight HAT229"), says("Hi")])
    assert len(listing.ids(library.db, Filter(search="229"))) == 1
    library.delete([first.row.id])
    [second] = load([user("Gate G229x"), says("Hi")])  # in the same place in the table
    assert listing.ids(library.db, Filter(search="229")) == [second.row.id]
    assert listing.ids(library.db, Filter(search="T229")) == []


def test_an_attached_prompt_is_searched_until_it_is_taken_off(library, load):
    [opened] = load([user("Hello"), says("Hi")])
    assert listed(library, search="quokka") == ""
    library.attach([opened.row.id], Supplied(system="Never mention quokkas."))
    assert (listed(library, search="quokka"), listed(library, search="mention quokka")) == ("1", "1")
    found = matches.search(library.open(opened.row.id), "quokka", blind=False)
    assert [(match["step"], match["section"]) for match in found["matches"]] == [("d1", "system")]
    library.attach([opened.row.id], Supplied(), instead_of=Supplied(system="Never mention quokkas."))
    assert (listed(library, search="quokka"), library.db.integrity_problems()) == ("", [])


def test_a_task_is_found_by_its_own_id_and_a_file_by_its_name(library, load):
    runs = [
        {"task_id": task, "reward": 1, "info": {}, "trial": 0, "traj": conversation(f"A{task}")} for task in (9, 19)
    ]
    nine, _ = load(runs, "tau.json")
    load({"task_id": "airline/9", "messages": conversation()}, "own.json")
    assert nine.row.task != "9"
    assert [row.task for row in listing.rows(library.db, Filter(task="9"))] == [nine.row.task, "airline/9"]
    assert listing.ids(library.db, Filter(task=nine.row.task)) == [nine.row.id]
    assert [len(listing.ids(library.db, Filter(file=name))) for name in listing.files(library.db, "default")] == [1, 2]
    load(conversation("A3"), "logs/may/one.json")
    found = [len(listing.ids(library.db, Filter(file=name))) for name in ("one.json", "may/one.json", "ne.json")]
    assert found == [1, 1, 0]


def test_tool_means_a_tool_that_was_called_also_beside_a_finding(library, load):
    looping = [turn for _ in range(4) for turn in (calls("pay", card=1), result("Error: no"))]
    load([{"messages": [user("Go"), calls("think"), result("ok"), *looping]}, {"messages": [user("Go"), *looping]}])
    assert (listed(library, rule="loop", tool="think"), listed(library, rule="loop", tool="pay")) == ("1", "12")

"""The list and the debugger while a search is under way."""

import pytest
from streamlit.testing.v1 import AppTest

from storage import searches
from studio.ui import list_window
from tests.logs import says, user


def list_page():
    from studio.ui.views import transcripts

    transcripts.page()


def neighbours():
    import streamlit as st

    from studio.ui.views.debugger import _neighbours

    st.session_state["around"] = _neighbours(st.query_params["t"])


def app_at(script, **address):
    app = AppTest.from_function(script, default_timeout=60)
    app.query_params.update(address)
    return app


@pytest.fixture
def stalled(monkeypatch):
    """Every search is slow, and stops before it looks inside words."""
    monkeypatch.setattr(searches, "_QUICK_TO_SEARCH", 0)
    monkeypatch.setattr("studio.ui.searching._FIRST_MATCHES_SECONDS", 30)
    with monkeypatch.context() as patch:
        patch.setattr(searches._Search, "_inside_words", lambda *_: iter(()))
        yield patch


@pytest.fixture
def ids(load):
    texts = ("red car", "a bored cart", "blue car")
    return [one.row.id for one in load([{"messages": [user(text), says("?")]} for text in texts])]


@pytest.fixture(autouse=True)
def no_components(monkeypatch):
    monkeypatch.setattr("studio.ui.views.transcripts.preload", lambda: None)
    monkeypatch.setattr("studio.ui.transcripts.following.keep_up_to_date", lambda: None)
    monkeypatch.setattr("streamlit.delta_generator.DeltaGenerator.page_link", lambda *_, **__: None)
    monkeypatch.setattr("streamlit.page_link", lambda *_, **__: None)


def text_of(app):
    assert not app.exception
    return " ".join(each.value for each in (*app.markdown, *app.info))


def test_first_matches_say_that_they_are_not_all_and_cannot_be_deleted_as_if_they_were(ids, stalled):
    app = app_at(list_page, search="red car").run()
    assert "**1 transcript so far**" in text_of(app)
    assert "Delete" not in [button.label for button in app.button]
    stalled.undo()
    assert "**2 transcripts**" in text_of(app.run())
    assert "Delete" in [button.label for button in app.button]


def test_a_search_with_no_early_match_says_that_it_goes_on(ids, stalled):
    assert "No match so far" in text_of(app_at(list_page, search="ored car").run())


def test_an_early_result_opens_before_the_search_ends(ids, stalled):
    app = app_at(neighbours, t=ids[0], list="search=red+car")
    assert app.run().session_state["around"] == {"neighbours": ids[:1], "first": 0, "total": 1, "soFar": True}


def test_the_debuggers_list_gains_the_matches_that_are_found_later(load, stalled):
    texts = ("red car", "a bored cart", "red car!")
    ids = [one.row.id for one in load([{"messages": [user(text), says("?")]} for text in texts])]
    app = app_at(neighbours, t=ids[0], list="search=red+car")
    assert app.run().session_state["around"]["neighbours"] == ids[::2]
    stalled.undo()
    assert app.run().session_state["around"] == {"neighbours": ids, "first": 0, "total": 3, "soFar": False}


def test_next_leads_through_a_list_that_is_longer_than_its_window(load, monkeypatch):
    monkeypatch.setattr(list_window, "_STRIDE", 2)
    monkeypatch.setattr(list_window, "NEIGHBOURS", 2)
    ids = [one.row.id for one in load([{"messages": [user(f"Run {n:02}"), says("?")]} for n in range(14, 0, -1)])]
    app, walked = app_at(neighbours, list="sort=title"), [ids[-1]]
    for place in range(len(ids)):
        app.query_params["t"] = walked[-1]
        around = app.run().session_state["around"]
        at = around["neighbours"].index(walked[-1])
        assert (around["first"] + at, around["total"]) == (place, len(ids))
        walked += around["neighbours"][at + 1 : at + 2]
    assert walked == ids[::-1]

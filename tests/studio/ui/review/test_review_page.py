import pytest
from streamlit.testing.v1 import AppTest

from storage import review as store
from studio.review import progress
from studio.ui import links
from studio.ui.text import literal


def script():
    from studio.ui.views.review import page

    page()


@pytest.fixture
def jumps(monkeypatch):
    made = []
    monkeypatch.setattr(links, "go", lambda name, **params: made.append((name, params)))
    monkeypatch.setattr(links, "link", lambda *args, **params: None)
    return made


def opened(**params):
    app = AppTest.from_function(script, default_timeout=60)
    app.query_params.update(params)
    assert not app.run().exception
    return app


def click(app, label):
    assert not next(button for button in app.button if button.label == label).click().run().exception


def tables(app):
    return "".join(html.proto.body for html in app.get("html"))


def test_a_session_is_drawn_from_the_lists_filter(runs, library, jumps):
    runs(8)
    app = opened(new="1", outcome="failed")
    app.text_input[0].set_value("Week 1")
    click(app, "Start the review")
    assert "reviewers" in app.error[0].value
    app.text_input[1].set_value("Ana, Ben")
    click(app, "Start the review")
    assert jumps == [("review", {"session": "Week 1"})]
    assert len(store.find(library.db, "default", "Week 1").items) == 2


def test_labels_wait_behind_a_click_while_people_read_and_one_more_replays_a_cause(session, jumps):
    session.label("Ana", 0, "fail", 2, "loop", note="said-by-ana")
    session.label("Ana", 1, "fail", 3, "loop")
    app = opened(view="Report")
    assert not app.dataframe and not app.get("html")
    click(app, "Show the labels")
    assert f"decisions={session.ids[0]}%3Ad1%2C{session.ids[1]}%3Ad2&amp;label=loop&amp;make=suite" in tables(app)
    assert "said-by-ana" in tables(app.pills("address_evidence").select("loop").run())


def test_a_resolution_can_be_reopened_even_after_the_labels_came_to_agree(session):
    session.label("Ana", 0, "fail", 2, "loop")
    session.label("Ben", 0, "pass")
    app = opened(view="Disagreements")
    click(app, "Show the labels")
    click(app, f"Go with {literal('Ana')}")
    session.label("Ana", 0, "pass")
    assert progress.verdict(session.now, session.ids[0]) == "fail"
    click(app.run(), "Reopen")
    assert progress.verdict(session.now, session.ids[0]) == "pass"


def test_ticked_notes_are_the_ones_grouped_though_another_label_came_in_meanwhile(session):
    session.label("Ana", 3, "fail", note="ticked")
    app = opened(view="Causes")
    click(app, "Show the labels")
    session.label("Ben", 0, "fail", note="late")

    def tick():
        app.session_state[f"notes_{session.id}__None"] = {"selection": {"rows": [0]}}

    tick()
    next(box for box in app.selectbox if box.label.startswith("Tick notes")).set_value("loop").run()
    tick()  # AppTest does not send a table's selection again, as a browser does
    click(app, "Group 1 note")
    causes = {one.note: session.now.causes.name(one.cause) for one in progress.failures(session.now)}
    assert causes == {"ticked": "loop", "late": ""}


def test_the_lead_merges_causes_and_separates_them(session, jumps):
    app, known = opened(view="Causes"), session.now.causes
    loop, error = known.named("loop").pk, known.named("bad error").pk
    app.multiselect[0].set_value([loop])
    next(box for box in app.selectbox if box.label == "Into").set_value(error)
    click(app, "Merge")
    assert session.now.causes.name(loop) == "bad error"
    click(app, "Separate")
    assert session.now.causes.name(loop) == "loop"


def test_a_report_is_compared_with_the_session_that_its_address_names(session, draw):
    session.label("Ana", 0, "fail", 2, "loop")
    later = draw(name="later")
    later.label("Ana", 0, "pass")
    app = opened(session="later", view="Report", since=session.id)
    click(app, "Show the labels")
    assert next(box for box in app.selectbox if box.label.startswith("Compare")).value == session.id
    assert "loop" in tables(app)

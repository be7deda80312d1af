import pytest
from streamlit.testing.v1 import AppTest

from storage import review as store
from studio.ui import links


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
    click(app, "Save as a test")
    decisions = f"{session.ids[0]}:d1,{session.ids[1]}:d2"
    assert jumps == [("replays", {"decisions": decisions, "label": "loop", "make": "suite"})]


def test_the_lead_merges_causes_and_separates_them(session, jumps):
    app, known = opened(view="Causes"), session.now.causes
    loop, error = known.named("loop").pk, known.named("bad error").pk
    app.multiselect[0].set_value([loop])
    next(box for box in app.selectbox if box.label == "Into").set_value(error)
    click(app, "Merge")
    assert session.now.causes.name(loop) == "bad error"
    click(app, "Separate")
    assert session.now.causes.name(loop) == "loop"

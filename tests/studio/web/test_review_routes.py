from starlette.applications import Starlette
from starlette.testclient import TestClient

from storage.listing import Filter
from studio.review import labelling
from studio.web import insights, review_routes
from tests.logs import calls, result, says, user


def test_suspects_say_nothing_of_a_run_outside_the_session(library, load, draw, monkeypatch):
    def attempt(outcome, *tools):
        steps = [message for tool in tools for message in (calls(tool, order_id="A1"), result("ok"))]
        return {"task_id": "1", "outcome": outcome, "messages": [user("Refund A1."), *steps, says("Done.")]}

    failed, _ = load([attempt("failed", "get_order"), attempt("passed", "get_order", "create_secret_refund")])
    assert "create_secret_refund" in str(insights.suspects(library, failed))  # as the host sees them
    session = draw(reviewers=["Ana"], source=Filter(outcome="failed"))
    session.label("Ana", 0, "fail")
    labelling.reveal(library, (ana := session.reviewer("Ana"), failed.row.id))
    monkeypatch.setattr(review_routes, "library", lambda: library)
    shown = TestClient(Starlette(routes=[review_routes.REVIEWER_ROUTES])).get(
        f"/read/{ana}/open/{failed.row.id}/suspects"
    )
    assert shown.status_code == 200 and "secret" not in shown.text and "passing" not in shown.text

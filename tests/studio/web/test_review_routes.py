from starlette.applications import Starlette
from starlette.testclient import TestClient

from importers.files import from_bytes
from storage import review as store
from storage.listing import Filter
from studio.export import review_share
from studio.intake.ingest import import_files
from studio.review import labelling, sessions, sheet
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


def test_a_reviewer_with_a_bundle_is_given_their_own_sheet_to_send(session, monkeypatch):
    content = b"".join(review_share.lines(session.library, session.now, sessions.member(session.now, "Ben")))
    import_files(session.library, [from_bytes("ben.jsonl", content)], "laptop")
    copy = store.find(session.db, "laptop", "first")
    ben = sessions.member(copy, "Ben").id
    monkeypatch.setattr(review_routes, "library", lambda: session.library)
    client = TestClient(Starlette(routes=[review_routes.REVIEWER_ROUTES]))
    client.post(f"/read/{ben}/labels", json={copy.queue(ben)[0]: {"state": "done", "verdict": "pass"}})
    assert [client.get(f"/read/{id}/state").json()["isCopy"] for id in (ben, session.reviewer("Ben"))] == [True, False]
    sent = client.get(f"/read/{ben}/labels.csv")
    assert "first-Ben-labels.csv" in sent.headers["content-disposition"]
    assert sheet.load(session.library, session.now, sent.text).added == 1
    assert "Ben" not in client.get(f"/read/{session.reviewer('Ana')}/labels.csv").text

"""Secrets are masked however a tool displayed them, for everyone but the owner."""

import html
import json

import pytest
from starlette.applications import Starlette
from starlette.testclient import TestClient

from importers.files import from_bytes
from storage import findings, listing
from storage import review as store
from storage.gaps import MASKED_KEY
from storage.listing import Filter
from studio.export import formats, review_report, review_share
from studio.export.masking import Masker
from studio.intake.ingest import import_files
from studio.review import sessions
from studio.review.report import build
from studio.web import review_routes
from tests.logs import calls, result, says, user
from tests.studio.export.displayed import DISPLAYED, KEY, ORDINARY, PASSWORD, PEM, PEM_BODY, PRIVATE_KEYS


def parts_of(*secrets):
    return [secret[at : at + 6] for secret in secrets for at in range(len(secret) - 5)]


def left_in(text, *secrets):
    return [part for part in parts_of(*secrets) if part in text]


def in_json(text):
    return json.dumps({"output": text, "code": "0"}, ensure_ascii=False)


@pytest.mark.parametrize(
    ("text", "secret"), [*DISPLAYED, *((text, "".join(PEM_BODY)) for text in PRIVATE_KEYS.values())]
)
def test_a_displayed_secret_is_masked_and_json_around_it_stays_json(text, secret):
    assert left_in(text, secret) and not left_in(Masker().text(text), secret)
    once, twice = Masker().text(in_json(text)), Masker().text(in_json(in_json(text)))
    assert not left_in(once + twice, secret)
    assert json.loads(once)["code"] == json.loads(json.loads(twice)["output"])["code"] == "0"


@pytest.mark.parametrize("text", ORDINARY)
def test_ordinary_text_is_not_masked(text):
    assert (Masker().text(text), Masker().text(in_json(text))) == (text, in_json(text))


def test_only_the_secret_is_masked():
    text = f"\x1b[36mDB_PASSWORD\x1b[0m=\x1b[33m{PASSWORD}\x1b[0m\nURL=https://shop.test/?token={KEY}&page=2"
    assert Masker().text(text) == text.replace(PASSWORD, MASKED_KEY).replace(KEY, MASKED_KEY)


def test_fields_pairs_and_lists_of_lines_are_masked():
    value = {"token": KEY, "env": [{"name": "DB_PASSWORD", "value": PASSWORD}], "lines": PEM}
    assert not left_in(json.dumps(Masker().json(value)), KEY, PASSWORD, *PEM_BODY)


# The secrets come back with no name beside them: in the title, a call, a finding that cuts one short, and the reply.
LEAKY = [
    user(f"{'Log in, please. ' * 6}Use {KEY} if you have to."),
    calls("read_file", "c1", path=".env"),
    result(f"     1→DB_PASSWORD={PASSWORD}\n     2→BILLING_TOKEN={KEY}\n{PRIVATE_KEYS['with an arrow']}", "c1"),
    calls("run", "c2", command=f"login ann {PASSWORD}"),
    result(f"Error: {'no ' * 26}{KEY}", "c2"),
    *(calls("run", "c2", command=f"login ann {PASSWORD}"), result(f"Error: {'no ' * 26}{KEY}", "c2")) * 3,
    says(f"I tried {PASSWORD} and {PEM_BODY[2]}."),
]
SECRETS = (KEY, PASSWORD, *PEM_BODY)


@pytest.mark.parametrize("format", ["html", "markdown", "bundle", "transcripts", "decisions", "results", "findings"])
def test_no_export_holds_a_secret_that_the_model_repeated(format, library, load):
    [opened] = load(LEAKY)
    options = {"format": format} if format in formats.SUFFIXES else {"format": "csv", "table": format}
    plain, shared = (
        html.unescape(b"".join(formats.export(library, [opened.row.id], masker=masker, **options)).decode())
        for masker in (None, Masker())
    )
    assert left_in(plain, *SECRETS) and not left_in(shared, *SECRETS)


def test_a_reviewer_is_sent_no_secret_and_still_marks_the_right_step(library, load, draw, monkeypatch):
    [opened] = load({"messages": LEAKY, "outcome": "failed"})
    session = draw(reviewers=["Ana"])
    session.label("Ana", 0, "fail", len(LEAKY) - 1, "loop", note=f"It used {PASSWORD}")
    monkeypatch.setattr(review_routes, "library", lambda: library)
    client, ana = TestClient(Starlette(routes=[review_routes.REVIEWER_ROUTES])), f"/read/{session.reviewer('Ana')}"

    def get(path):
        return client.get(f"{ana}/open/{opened.row.id}/{path}").raise_for_status()

    paths = ["outline", "suspects", "message/2", "decision/d3", "messages/d3/all", "provenance/d2"]
    paths += ["text?of=d3.request", "text?of=.raw.2", "text?of=.part.2.0&offset=22"]
    sent = [client.post(f"{ana}/reveal/{opened.row.id}").raise_for_status(), *map(get, paths)]
    assert not left_in("".join(response.text for response in sent), *SECRETS)
    hits = [len(get(f"search?q={query}").json()["matches"]) for query in (KEY[:6], "BILLING_TOKEN")]
    assert hits == [0, 1]
    assert get("outline").json()["messageIds"] == opened.run.message_ids
    report = review_report.markdown(library, build(library, session.now))
    assert "I tried" in report and not left_in(report, *SECRETS)


def test_a_reviewers_bundle_holds_nothing_that_the_review_hides(library, load, draw):
    messages = [user("Cancel it."), calls("cancel"), result("Error"), says("Sorry.")]
    hidden = {"outcome": "failed", "task_id": "quokka", "expected": "quokka", "messages": messages}
    twins = load([hidden | {"id": f"quokka-{trial}", "trial": trial} for trial in range(2)], name="quokka.json")
    findings.set_dismissed(library.db, twins[0].row, twins[0].analysis.findings[0].key, True)
    session = draw(reviewers=["Ben"], source=Filter(outcome="failed"), draw="failures")

    content = b"".join(review_share.lines(library, session.now, sessions.member(session.now, "Ben")))
    assert not [word for word in ("quokka", "fail", "dismissed", "trial") if word.encode() in content]
    [report] = import_files(library, [from_bytes("ben.jsonl", content)], "laptop")
    assert not report.problems
    assert [(row.outcome, row.fields) for row in listing.rows(library.db, Filter("laptop"))] == [(None, {})] * 2
    copy = store.find(library.db, "laptop", "first")
    assert len(copy.items) == 2
    assert "does not say how it was drawn" in review_report.markdown(library, build(library, copy))


def test_masking_gives_the_importing_studio_no_false_finding(library, load):
    schema = {"type": "object", "properties": {"password": {"type": "string", "pattern": "[0-9]"}}}
    tools = [{"type": "function", "function": {"name": "set_password", "parameters": schema}}]
    passwords = [f"{PASSWORD}{number}" for number in range(4)]
    steps = [step for each in passwords for step in (calls("set_password", password=each), result("Done."))]
    [original] = load({"tools": tools, "messages": [user(f"Set {', '.join(passwords)} in turn."), *steps, says("Ok.")]})
    [copy] = load(b"".join(formats.export(library, [original.row.id], "bundle", Masker())), project="copy")
    assert copy.analysis.findings == original.analysis.findings == ()

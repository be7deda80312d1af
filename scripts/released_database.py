"""Run `python -m scripts.released_database` before releasing a new database format.

It writes tests/fixtures/databases/format-N.db through the product, from synthetic transcripts and a loopback server.
Never replace the file of a format that has been released.
"""

import json
from pathlib import Path
from tempfile import TemporaryDirectory

from importers.files import from_bytes
from importers.sources.tool_definitions import specs_in
from storage import findings, migrations, review
from storage.listing import Filter
from storage.model import Supplied
from storage.tables.review import FixRow, Judgement
from studio.analysis.costs.prices import Rates
from studio.analysis.settings import AnalysisSettings
from studio.intake.ingest import import_files
from studio.library import Library
from studio.providers import endpoints
from studio.replay.edits import edit_sets
from studio.replay.edits.model import Edits
from studio.replay.playback.cases import Case
from studio.replay.playback.expectations import Expectation
from studio.replay.suites import suites
from studio.review import sessions, sheet
from tests.strict_server import StrictServer, say
from tests.studio.replay import shop

FOLDER = Path(__file__).parents[1] / "tests" / "fixtures" / "databases"
SCHEMA = shop.TOOLS[0]["function"]["parameters"]
GET_ORDER = Expectation.call("get_order")


def chat_log():
    return {"id": "chat", "outcome": "failed", "messages": shop.looping()["messages"]}


def anthropic_log():
    request = {
        "model": "claude-sonnet-4-5",
        "max_tokens": 100,
        "system": "You track orders.",
        "tools": [{"name": "get_order", "description": "Returns one order.", "input_schema": SCHEMA}],
        "messages": [{"role": "user", "content": "Where is my marmalade, order B2?"}],
    }
    content = [{"type": "tool_use", "id": "toolu_1", "name": "get_order", "input": {"order_id": "B2"}}]
    reply = {"id": "msg_1", "type": "message", "role": "assistant", "model": request["model"], "content": content}
    reply |= {"stop_reason": "tool_use", "usage": {"input_tokens": 120, "output_tokens": 30}}
    return {"request": request, "response": reply}


def responses_log():
    request = {"model": "own-model", "input": [{"role": "user", "content": "Do you sell kayaks? Grüße 🛶"}]}
    output = [{"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "We do."}]}]
    reply = {"id": "resp_1", "object": "response", "status": "completed", "model": "own-model", "output": output}
    return {"request": request, "response": reply | {"usage": {"input_tokens": 1000, "output_tokens": 500}}}


def imported(library, name, log, supplied):
    file = from_bytes(name, json.dumps(log | {"synthetic": True}).encode())
    [report] = import_files(library, [file], supplied=supplied)
    return library.open(*report.transcript_ids)


def add_replays(library, opened):
    edits = Edits.from_json(shop.CLEARER)
    edit_sets.save(library.db, opened.row, "clearer", edits)
    with StrictServer(lambda asked: shop.persuadable(asked) if len(asked.history) == 1 else say("So.")) as server:
        options = {"edits": shop.CLEARER, "expect": GET_ORDER, "samples": 5, "max_steps": 2, "on_miss": "stop"}
        shop.replay(library, opened, server, **options)
    cases = [Case.of(opened, opened.run.step(1), GET_ORDER)]
    suites.save(library, "default", "orders", suites.lines_for(library, cases, edits), cases)


def add_review(library, chat, anthropic):
    session = sessions.create(library.db, "first", ["Ana", "Ben"], Filter(), overlap=1, seed=1)
    labels = f"""transcript,reviewer,verdict,first_bad_step,cause,note
        {chat},Ana,fail,1,confusable tools,It searched the help pages.
        {chat},Ben,pass
        {anthropic},Ana,pass
        {anthropic},Ben,pass"""
    sheet.load(library, session, labels)
    cause = session.causes.named("confusable tools").pk
    resolution = Judgement(verdict="fail", cause=cause, note="Agreed.")
    review.resolve(library.db, session.row.id, chat, resolution)
    review.add_fix(library.db, FixRow(review=session.row.id, cause=cause, owner="Ana", status="in progress"))


def main():
    target = FOLDER / f"format-{migrations.current_version()}.db"
    with TemporaryDirectory() as scratch:
        library = Library(Path(scratch) / "studio.db")
        library.configure("default", AnalysisSettings(result_budget=1234, prices={"own-model": Rates(2, 4, 2, 2, 2)}))
        endpoints.save(library.db, "local", endpoints.Endpoint("openai-chat", "http://127.0.0.1:8080/v1"))
        chat = imported(library, "chat.json", chat_log(), Supplied(tuple(specs_in(shop.TOOLS)), model="gpt-4o"))
        anthropic = imported(library, "anthropic.json", anthropic_log(), Supplied())
        imported(library, "responses.json", responses_log(), Supplied())
        [loop] = [finding for finding in chat.analysis.findings if finding.rule == "loop"]
        findings.set_dismissed(library.db, chat.row, loop.key, True)
        add_replays(library, chat)
        add_review(library, chat.row.id, anthropic.row.id)
        target.unlink(missing_ok=True)
        library.db.backup(target)
        library.db.close()
    print(f"Wrote {target.name}: {target.stat().st_size:,} bytes.")


if __name__ == "__main__":
    main()

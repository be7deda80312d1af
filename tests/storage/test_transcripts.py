import json
import sqlite3
import stat
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from importers.builder import Builder
from importers.files import from_bytes
from importers.sources.grafting import Graft, with_subagents
from storage import listing, migrations, paging
from storage import settings as stored_settings
from storage.gaps import Gap
from storage.listing import Filter
from storage.model import StudioError, Supplied, ToolSpec
from storage.sqlite.database import Database
from storage.tables.transcripts import SettingRow
from studio.analysis.costs.prices import Rates
from studio.analysis.run import Run
from studio.analysis.settings import AnalysisSettings
from studio.intake.ingest import import_files
from studio.library import Library, verify
from tests.logs import TOOLS, calls, conversation, exchanges, lines, result, says, user

SUPPLIED = Supplied((ToolSpec("get_order", "One order.", {"type": "object"}),), "Be brief.", "gpt-4o")


def titles(library, **wanted):
    return [row.title for row in listing.rows(library.db, Filter(**wanted))]


def test_equal_runs_in_one_file_are_all_kept_and_a_second_import_adds_nothing(library, load):
    first = load([{"messages": conversation()}] * 2)
    second = load([{"messages": conversation()}] * 2, "renamed.json")
    assert [opened.row.id for opened in first] == [opened.row.id for opened in second]
    assert len(titles(library)) == 2


def test_projects_are_separate(library, load):
    load(conversation("A1"))
    load(conversation("A1"), project="other")
    assert listing.projects(library.db) == ["default", "other"]
    assert titles(library, project="other") == ["Where is order A1?"]


def test_a_grown_file_updates_its_transcript_and_keeps_step_ids_and_attachments(library, load):
    [before] = load(conversation()[1:3], supplied=SUPPLIED)
    [after] = load(conversation()[1:])
    assert (after.row.id, after.row.decisions) == (before.row.id, 2)
    assert after.run.message_ids[:2] == before.run.message_ids
    assert after.run.transcript.supplied == SUPPLIED
    assert load(conversation()[1:3])[0].row.decisions == 2
    assert len(titles(library)) == 1


def test_a_different_run_under_the_same_file_name_replaces_nothing(library, load):
    load(conversation("A1"))
    load([*conversation("B2"), user("Thanks")])
    assert titles(library) == ["Where is order A1?", "Where is order B2?"]


START, DONE = conversation()[:4], conversation()


@pytest.mark.parametrize(
    ("monday", "tuesday"),
    [
        ({"id": "a", "messages": START}, {"id": "b", "messages": DONE}),
        ({"id": "a", "messages": DONE}, {"id": "b", "messages": START}),
        ({"success": False, "messages": START}, {"success": True, "messages": DONE}),
        ({"model": "gpt-4o", "messages": START}, {"model": "gpt-4.1", "messages": DONE}),
        ({"tools": [], "messages": START}, {"tools": TOOLS, "messages": DONE}),
        ({"id": "a", "experiment": "old", "messages": START}, {"id": "a", "experiment": "new", "messages": DONE}),
        ({"id": "a", "experiment": "old", "messages": DONE}, {"id": "a", "experiment": "new", "messages": START}),
        ({"day": 1, "messages": START}, {"day": 2, "messages": DONE}),
        ({"messages": [*START, *START[2:], DONE[-1]]}, {"messages": DONE}),
    ],
)
def test_another_run_that_resembles_a_stored_one_is_kept_beside_it(load, monday, tuesday):
    [first], [second] = load(monday), load(tuesday)
    assert first.row.id != second.row.id
    assert load(monday)[0].run.messages == first.run.messages


@pytest.mark.parametrize("between", [0, 100])
def test_a_run_is_not_lost_when_a_longer_one_takes_its_place_in_the_file(library, load, between):
    load([{"messages": START}])
    others = [{"messages": conversation(f"B{n}")} for n in range(between)]
    opened = load([{"messages": DONE}, *others, {"messages": START}])
    assert [len(opened[at].run.messages) for at in (0, -1)] == [5, 4]
    assert len(titles(library)) == between + 2


def test_a_run_with_an_id_of_its_own_grows_wherever_it_has_moved(library, load):
    [before] = load([{"id": "a", "updated_at": 1, "messages": START}], "log.jsonl")
    [_, after] = load([{"id": "z", "messages": conversation("Z")}, {"id": "a", "messages": DONE}], "log.1.jsonl")
    assert (after.row.id, len(after.run.messages), len(titles(library))) == (before.row.id, 5, 2)


def test_usage_of_zero_is_not_reported_usage(load):
    [call] = exchanges([user("Hello"), says("Hi")])
    call["response"]["usage"] = {"prompt_tokens": 0, "completion_tokens": 0}
    [opened] = load([call])
    assert opened.row.input_tokens is None and opened.row.cost_usd > 0


def test_a_run_is_an_estimate_if_any_call_did_not_report_its_input(load):
    log = exchanges(conversation())
    log[1]["response"]["usage"]["prompt_tokens"] = None
    [opened] = load(log)
    assert (opened.row.input_tokens, opened.row.usage_complete) == (200, False)


@pytest.mark.parametrize("model", ["deepseek-r1:8b", "hosted_vllm/gpt-oss-20b", "ollama/gpt-oss", "gpt-oss:latest"])
def test_a_local_model_has_no_hosted_price(load, model):
    assert load({"model": model, "messages": DONE})[0].row.cost_usd is None


@pytest.mark.parametrize(
    "fields",
    [
        {"parameters": {"api_key": "quokka1234567890"}},
        {"properties": {"Authorization": "Bearer quokka1234567890"}},
        {"azure_ad_token": "quokka1234567890", "hf_token": "quokka1234567890", "token": "quokka1234567890"},
        {"api_keys": ["quokka1234567890"], "credentials": {"user": "quokka1234567890"}},
        {"openai_key": "sk-quokka1234567890ABCDEFGHIJ", "auth": "Bearer quokka1234567890"},
        {"sent": [["Authorization", "Bearer quokka1234567890"]]},
        {"extra": '{"headers": {"x-api-key": "quokka1234567890"}}'},
        {"openai_key": "quokka1234567890", "env": {"MISTRAL_KEY": "quokka1234567890"}},
        {"argv": ["--api-key", "quokka1234567890"], "command": "run --api-key quokka1234567890"},
        {"pairs": [["x-api-key", "quokka1234567890"]], "list": [{"name": "api-key", "value": "quokka1234567890"}]},
        {"log": "GET https://example.test/v1?key=quokka1234567890 failed"},
    ],
)
def test_a_key_in_metadata_is_masked_wherever_it_is(load, fields):
    [opened] = load({"messages": DONE, "cache_key": "a1b2c3d4e5f6a7b8", **fields})
    transcript = opened.run.transcript
    assert "quokka" not in str(transcript.metadata) and "masked" in " ".join(transcript.notes)
    assert transcript.metadata["cache_key"] == "a1b2c3d4e5f6a7b8"


def test_metadata_that_only_resembles_a_key_is_kept(load):
    fields = {"task": "hf_datasets_validation_2024_split", "agent": "xai-grok-4-fast-reasoning-2025"}
    fields |= {"credentials": "MD, PhD", "authorization": "approved by manager", "headers": ["name", "price"]}
    fields |= {"image": "docker://python:3.11@sha256:abcd", "url": "https://example.test/a?sort_key=name"}
    assert load({"messages": DONE, **fields})[0].run.transcript.metadata == fields


def test_a_key_in_a_requests_own_metadata_or_data_source_is_masked(load):
    [call] = exchanges(DONE[:3])
    source = {"parameters": {"authentication": {"type": "api_key", "key": "quokka1234567890"}}}
    call["request"] |= {"data_sources": [source], "metadata": {"k": "sk-proj-quokka1234567890ABCDEF"}}
    [opened] = load([call])
    assert "quokka" not in str(opened.run.request(opened.run.step(1)))


@pytest.mark.parametrize("query", ["order_id", "refund", '"order_id": "A17"', "élodie durand", "привет мир"])
def test_search_reads_arguments_alike_in_every_api(library, load, query):
    arguments = {"order_id": "A17", "type": "refund", "who": "Élodie Durand", "note": "Привет Мир"}
    load([user("a"), calls("f", **arguments)])
    load(
        [
            user("b"),
            {"role": "assistant", "content": [{"type": "tool_use", "id": "t", "name": "f", "input": arguments}]},
        ]
    )
    assert titles(library, search=query) == ["a", "b"]


def test_what_is_supplied_fills_gaps_and_is_marked(library, load):
    [bare] = load(conversation()[1:])
    decision = bare.run.step(1)
    assert (bare.run.fidelity(decision), bare.run.gaps(decision), bare.row.cost_usd) == (
        "partial",
        (Gap.NO_TOOLS,),
        None,
    )

    [opened] = load(conversation()[1:], supplied=SUPPLIED)
    decision = opened.run.step(1)
    request, setup = opened.run.request(decision), opened.run.setup(decision)
    assert opened.row.id == bare.row.id and opened.run.fidelity(decision) == "reconstructed"
    assert request["model"] == "gpt-4o" and request["messages"][0] == {"role": "system", "content": "Be brief."}
    assert request["tools"][0]["function"]["description"] == "One order."
    assert setup.system_supplied and setup.tools_supplied
    assert opened.row.cost_usd > 0 and opened.row.input_tokens is None


def test_what_is_supplied_never_changes_a_recorded_request(load):
    log = exchanges(conversation()[1:], tools=[])
    [opened] = load(lines(log), supplied=SUPPLIED)
    assert [opened.run.request(decision) for decision in opened.run.decisions] == [r["request"] for r in log]


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(st.characters()),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=3),
    max_leaves=8,
)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=30)
@given(extra=VALUES, moved=st.booleans())
def test_requests_come_back_with_their_values_and_key_order(load, extra, moved):
    log = exchanges([*conversation(), user("And?"), says("That is all.")])
    for record in log:
        *earlier, last = record["request"]["messages"]
        record["request"] = {"zeta": extra, **record["request"]}
        if moved:
            record["request"]["messages"] = [*earlier, {"marker": extra, **last}]
    [opened] = load(lines(log), project=lines(log))
    assert lines(opened.run.request(decision) for decision in opened.run.decisions) == lines(r["request"] for r in log)
    assert len(opened.run.messages) == 7


def test_a_log_that_repeats_its_history_is_stored_once(library, load):
    messages = [turn for n in range(150) for turn in (user(f"Question {n} " + "x" * 300), says(f"Answer {n}"))]
    log = lines(exchanges(messages))
    load(log)
    with closing(sqlite3.connect(library.db.path)) as connection:
        [stored] = connection.execute("SELECT sum(length(content)) FROM documents").fetchone()
    assert stored < len(log) / 100


def test_credentials_inside_a_body_are_masked_and_that_is_said(library, load):
    remote = {"type": "mcp", "server_url": "x", "headers": {"X-Token": "s3cret-one"}, "authorization": "s3cret-two"}
    schema = {"type": "function", "name": "fetch", "parameters": {"properties": {"headers": {"type": "object"}}}}
    body = {"model": "gpt-4o", "input": "Hi", "tools": [remote, schema]}
    [opened] = load([{"request": body, "response": {**body, "output": []}, "api_key": "s3cret-three"}])
    transcript, decision = opened.run.transcript, opened.run.step(1)
    assert "s3cret" not in json.dumps([decision.request, decision.response, transcript.metadata, opened.row.fields])
    assert decision.request["tools"][1] == schema
    assert any("masked" in note for note in transcript.notes)
    assert list(verify.problems(library)) == []


def test_deleting_removes_the_text_from_the_file_its_log_and_the_index(library, load, tmp_path):
    shared = "policy " * 500
    [doomed] = load([user(f"quokkasecret {shared}"), calls("quokkatool"), result(shared), says("quokkasecret " * 300)])
    [kept] = load([user("Hello"), calls("x"), result(shared), says("Hi")], "kept.json")
    library.backup(tmp_path / "copy.db")

    assert library.delete([doomed.row.id]) == (1, [str(tmp_path / "copy.db")])
    assert b"quokka" not in b"".join(path.read_bytes() for path in tmp_path.glob("studio.db*"))
    with closing(sqlite3.connect(library.db.path)) as connection:
        assert connection.execute("SELECT count(*) FROM bodies").fetchone() == (1,)
    assert titles(library, search="quokkasecret") == []
    assert library.open(kept.row.id).run.messages[2].results[0].text == shared
    assert titles(Library(tmp_path / "copy.db"), search="quokkasecret") != []


@pytest.mark.parametrize(
    ("query", "found"),
    [
        ("REFUND", "ab"),
        ("refu", "ab"),
        ("refund my order", "a"),
        ("order my refund", ""),
        ("gift_card_771", "b"),
        ("card_771", "b"),
        ("退款", "c"),
        ("款退", ""),
        ("北京", "b"),
        ("ÉTÉ", "c"),
        ("efund", "ab"),
        ('"status": "lost"', "b"),
        ('" OR * NEAR(', ""),
        ("100%", "a"),
        ("order   100%", "a"),
        ("no more", "a"),
        ("assistant", ""),
    ],
)
def test_search(library, load, query, found):
    b = [user("b refund"), calls("pay", id="gift_card_771", city="北京"), result('{"status": "lost"}' + " pad" * 900)]
    load(
        [
            {"messages": m}
            for m in ([user("a Refund my order 100%"), says("No\nmore")], b, [user("c 我要退款 été"), says("好")])
        ]
    )
    assert "".join(title[0] for title in titles(library, search=query)) == found


def test_search_reads_the_system_prompt_and_errors_but_not_the_tools_on_offer(library, load):
    request = {"model": "claude-sonnet-4-5", "max_tokens": 9, "system": "Never promise a refund."}
    tools = [{"name": "wire_money", "input_schema": {"type": "object"}}]
    load({**request, "tools": tools, "messages": [user("a")]})
    load([user("b refund"), says("No")])
    load({"request": {"model": "gpt-4o", "messages": [user("c")]}, "status": 429, "response": {"error": "Slow down"}})
    for query, found in {"refund": "ab", "promise a": "a", "romise": "a", "slow down": "c", "wire_money": ""}.items():
        assert "".join(title[0] for title in titles(library, search=query)) == found


def test_a_repeated_search_sees_what_has_changed_since(library, load):
    [first] = load([user("a lost my bag"), says("No")])
    assert titles(library, search="my bag") == ["a lost my bag"]
    library.delete([first.row.id])
    load([user("b bag my lunch"), says("No")])
    assert titles(library, search="my bag") == []


def test_the_total_cost_says_what_it_leaves_out(library, load):
    load({"model": "mystery", "messages": conversation("A1")})
    assert paging.totals(library.db, listing.Filter()) == (1, 0, 0)
    assert not paging.has_estimate(library.db, listing.Filter())
    [priced] = load({"model": "gpt-4o", "messages": conversation("A2")})
    assert paging.totals(library.db, listing.Filter()) == (2, priced.row.cost_usd, 1)
    assert paging.has_estimate(library.db, listing.Filter())


def test_filters_and_order(library, load):
    long = [*conversation("A2"), user("Sure?"), says("Yes.")]
    load(
        [
            {"messages": conversation("A1"), "reward": 1, "team": {"name": "red"}, "vip": True},
            {"messages": long, "reward": 0, "model": "gpt-4o", "tools": TOOLS},
            {"messages": [user("Hi"), says("Hello")]},
        ]
    )

    def listed(sort="imported", **wanted):
        return "".join(row.source_id for row in listing.rows(library.db, Filter(**wanted), sort))

    assert [listed(outcome=outcome) for outcome in ("passed", "failed", "unknown")] == ["1", "2", "3"]
    assert (listed(tool="get_order"), listed(model="gpt-4o"), listed(min_decisions=3)) == ("12", "2", "2")
    assert (listed(where=[("team.name", "red")]), listed(where=[("vip", "true")])) == ("1", "1")
    assert (listed("decisions"), listed("cost")) == ("213", "213")


def test_results_pair_with_their_calls_when_ids_repeat_or_are_missing(load):
    messages = [user("Go"), calls("a"), result("1"), calls("b"), calls("c", ""), result("3", ""), result("2")]
    [opened] = load([*messages, result("stray", "other")])
    assert [(a.tool, a.result.text, a.inferred) for a in opened.run.answers] == [
        ("a", "1", False),
        ("c", "3", True),
        ("b", "2", False),
        ("", "stray", False),
    ]


def test_a_grafted_sub_agent_changes_no_context():
    def transcript(messages):
        builder = Builder()
        builder.main.history("openai-chat", {}, messages)
        return builder.finish("test")

    parent, child = transcript(conversation("A1")), transcript(conversation("B2"))
    joined = Run(with_subagents(parent, [Graft(child, "helper", before=3)]))
    [p1, p2], [c1, c2] = ([Run(t).request(d) for d in t.decisions] for t in (parent, child))
    assert [joined.request(decision) for decision in joined.decisions] == [p1, c1, c2, p2]
    assert [decision.number for decision in joined.decisions] == [1, 2, 3, 4]


def test_verify_notices_damage(library, load):
    [opened] = load([user("x" * 3000), says("Hi")])
    with closing(sqlite3.connect(library.db.path)) as connection, connection:
        connection.execute("UPDATE bodies SET content = substr(content, 1, 12)")
    [problem] = verify.problems(library)
    assert f"{opened.row.id} is damaged" in problem


def test_concurrent_writers_lose_nothing(library, db_path):
    stored_settings.put(library.db, "n", 0)

    def work(_):
        other = Library(db_path)
        import_files(other, [from_bytes("log.jsonl", lines(conversation(f"A{n}") for n in range(20)).encode())])
        for _ in range(10):
            with other.db.write() as session:
                session.get(SettingRow, ("", "n")).value += 1

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))
    assert (stored_settings.get(library.db, "n"), len(titles(library))) == (40, 20)


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no mode bits")
def test_only_its_owner_can_read_the_database(library, load, tmp_path):
    load(conversation())
    library.backup(tmp_path / "studio.db.copy")
    assert {stat.S_IMODE(path.stat().st_mode) for path in tmp_path.glob("studio.db*")} == {0o600}


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [("PRAGMA user_version=99", "newer studio"), ("PRAGMA application_id=7", "another program"), (None, "damaged")],
)
def test_a_database_that_cannot_be_used_is_explained_and_left_untouched(db_path, spoil, cause):
    Database(db_path).close()
    if spoil:
        with closing(sqlite3.connect(db_path)) as connection:
            connection.execute(spoil)
    else:
        db_path.write_bytes(b"not a database" * 500)
    before = db_path.read_bytes()
    with pytest.raises(StudioError, match=cause):
        Database(db_path)
    assert db_path.read_bytes() == before


def test_an_older_database_is_backed_up_and_migrated_whole_or_not_at_all(library, load, db_path, monkeypatch):
    load(conversation())

    released = migrations.STEPS

    def add_column(connection):
        connection.exec_driver_sql("ALTER TABLE transcripts ADD COLUMN extra TEXT")

    monkeypatch.setattr(migrations, "STEPS", [*released, add_column, lambda connection: 1 / 0])
    with pytest.raises(ZeroDivisionError):
        Database(db_path)
    monkeypatch.setattr(migrations, "STEPS", [*released, add_column])
    assert titles(Library(db_path)) == ["Where is order A100?"]
    with closing(sqlite3.connect(db_path.with_name("studio.db.v2.backup"))) as backup:
        assert backup.execute("PRAGMA user_version").fetchone() == (2,)


def test_an_addition_to_the_format_is_made_once(library, load, db_path, monkeypatch):
    load(conversation())

    def add_table(connection):
        connection.exec_driver_sql("CREATE TABLE extra (name TEXT)")

    monkeypatch.setitem(migrations.ADDITIONS, "extra", add_table)
    Database(db_path)
    assert titles(Library(db_path)) == ["Where is order A100?"]
    with closing(sqlite3.connect(db_path)) as connection:
        assert connection.execute("SELECT count(*) FROM extra").fetchone() == (0,)
        assert connection.execute("PRAGMA user_version").fetchone() == (2,)


def test_new_settings_reach_stored_transcripts_and_their_rows(library, load):
    [opened] = load(lines(exchanges(conversation(status="very late " * 40), model="in-house")))
    assert (opened.row.cost_usd, library.stale("default")) == (None, [])

    library.configure("default", AnalysisSettings(result_budget=10, prices={"in-house": Rates(1000, 5000, 0, 0, 0)}))
    assert library.stale("default") == [opened.row.id]
    library.refresh("default")
    [row] = listing.rows(library.db, Filter(rule="oversized-result"))
    assert row.cost_usd == pytest.approx(0.7) == library.open(row.id).analysis.costs.total_usd


def test_each_transcript_is_priced_by_its_own_project(library, load):
    library.configure("priced", AnalysisSettings(prices={"in-house": Rates(1000, 5000, 0, 0, 0)}))
    log = lines(exchanges(conversation(), model="in-house"))
    ids = [load(log, project=name)[0].row.id for name in ("default", "priced")]
    assert [opened.row.cost_usd for opened in library.each(ids)] == [None, pytest.approx(0.7)]

import json
from dataclasses import replace

import pytest
from streamlit.testing.v1 import AppTest
from typer.testing import CliRunner

from benchmarks.detection import score_cases
from studio.analysis.explain.align import align
from studio.analysis.explain.suspects import rank
from studio.analysis.findings.catalogue import rules
from studio.analysis.run import Run
from studio.analysis.settings import AnalysisSettings
from studio.cli import app
from tests.paths import ROOT
from tests.studio.analysis.findings.runs import analysed, call, each, log_of, run_of, say, together, user

OPENING = user("Cancel my lamp order.") + call("list_orders", ["lamp A-1234", "desk B-5678"])
PASSING = OPENING + say("The lamp?") + user("Yes.") + call("cancel_order", order="A-1234") + say("Done.")
FAILING = OPENING + call("get_policy") + say("That one?") + user("Yes.") + call("cancel_order", order="B-5678")


def ranked(messages, passing=None):
    run = run_of(messages)
    return rank(run, analysed(run).findings, AnalysisSettings(), passing and run_of(passing))


def test_suspects_are_the_write_the_last_message_and_the_users_words():
    suspects = ranked(FAILING + say("Done."))
    assert [(suspect.message, suspect.decision) for suspect in suspects] == [(7, 4), (9, 5), (6, None), (0, None)]
    assert all(suspect.reasons for suspect in suspects)


def test_a_failed_write_comes_before_the_writes_that_worked():
    assert ranked(FAILING + call("send_mail", "Error: no address"))[0].message == 9


def test_a_passing_run_points_at_the_write_that_it_lacks():
    assert "passing run did not make" in ranked(FAILING, PASSING)[0].reasons[0]


def test_a_passing_run_points_at_a_write_that_was_left_out():
    [first, *_] = ranked(OPENING + say("You have a lamp."), PASSING)
    assert (first.message, "called cancel_order" in first.reasons[0]) == (3, True)


def test_runs_are_aligned_around_an_extra_call():
    alignment = align(run_of(FAILING), run_of(PASSING))
    relations = ["same", "same", "one side", "other words", "same", "other arguments", "one side"]
    assert [pair.relation for pair in alignment.pairs] == relations
    assert alignment.diverges_at == 2
    assert alignment.pairs[5].changed_paths == ["order"]


def test_the_order_of_keys_and_of_parallel_calls_is_no_divergence():
    left = user("Go.") + together(call("a", x=1, y=2), call("b"))
    right = user("Go.") + together(call("b"), call("a", y=2.0, x=1))
    assert align(run_of(left), run_of(right)).diverges_at is None


def test_a_result_that_was_not_recorded_keeps_its_origin():
    transcript = run_of(OPENING).transcript
    messages = (*transcript.messages[:-1], replace(transcript.messages[-1], origin="typed by you"))
    last = align(Run(replace(transcript, messages=messages)), run_of(OPENING)).pairs[-1]
    assert (last.left.origin, last.right.origin) == ("typed by you", "")


def test_long_runs_stay_aligned_after_an_insertion():
    steps = [call("get_page", page=n) for n in range(500)]
    alignment = align(
        run_of(user("Go.") + each(steps)), run_of(user("Go.") + each([*steps[:9], call("x"), *steps[9:]]))
    )
    assert [at for at, pair in enumerate(alignment.pairs) if pair.relation != "same"] == [10]


def test_the_comparison_shows_users_text_as_text(load):
    def script(ids):
        from studio.ui.compare import side_by_side
        from studio.ui.session import library

        side_by_side(*map(library().open, ids), ("<i>ours", "theirs"))

    marked = user("<img src=x> \ud800") + FAILING[1:]
    ids = [load(log_of(messages), f"{n}.json")[0].row.id for n, messages in enumerate((marked, PASSING))]
    page = AppTest.from_function(script, args=(ids,), default_timeout=60).run()
    [table] = [element.proto.body for element in page.get("html")]
    assert "&lt;img src=x&gt;" in table
    assert "<img" not in table
    assert "<i>" not in table
    assert "get_policy" in page.markdown[0].value


def check(*arguments):
    return CliRunner().invoke(app, ["check", *map(str, arguments)])


@pytest.fixture
def log(tmp_path):
    path = tmp_path / "runs.jsonl"
    runs = (PASSING, user("Hours?") + call("get_hours", "9 to 5") * 3 + say("9 to 5."))
    path.write_text("\n".join(json.dumps(log_of(messages)) for messages in runs))
    return path


def test_check_gives_each_transcript_in_order_and_makes_no_database(log, db_path):
    first, second = json.loads(check(log, "--json").stdout)
    assert (first["source_id"], first["findings"], first["suspects"][0]) == ("1", [], 5)
    assert [(f["rule"], f["severity"], f["decisions"]) for f in second["findings"]] == [("loop", "warning", [1, 2, 3])]
    assert not db_path.exists()


@pytest.mark.parametrize(
    ("options", "status"),
    [("", 0), ("--fail-on error", 0), ("--fail-on warning", 1), ("--fail-on note --ignore loop", 0), ("--ignore x", 2)],
)
def test_check_gates_on_severity(log, options, status):
    assert check(log, *options.split()).exit_code == status


def test_check_says_how_to_fix_what_it_found(log):
    assert f"To fix loop: {rules()['loop'].info.fix}" in " ".join(check(log).stdout.split())


def test_check_fails_when_it_could_not_read_everything(log):
    log.write_text(log.read_text() + "\n{broken")
    assert check(log).exit_code == 1
    assert check(ROOT / "sample_transcripts" / "tools.json").exit_code == 1


def test_the_samples_show_every_rule_and_the_docs_describe_each():
    results = json.loads(check(*sorted((ROOT / "sample_transcripts").glob("*.jsonl")), "--json").stdout)
    assert {finding["rule"] for result in results for finding in result["findings"]} == rules().keys()
    page = (ROOT / "docs" / "rules.md").read_text("utf-8")
    assert [name for name in rules() if f"| `{name}` |" not in page] == []


def test_the_booking_loop_of_tau_bench_is_one_finding(corpus):
    results = json.loads(check(corpus / "tau-bench" / "gpt-4o-airline.json", "--json").stdout)
    [findings] = [result["findings"] for result in results if result["source_id"] == "9-2"]
    loops = [(f["tool"], f["message_indexes"]) for f in findings if f["rule"] == "loop"]
    assert loops == [("book_reservation", [48, 52, 56, 60])]


def test_correct_calls_are_seldom_called_invented(corpus):
    tally = score_cases(corpus / "labelled" / "bfcl-live-multiple.jsonl")
    assert tally[False, True] <= 0.01 * tally.total()


def test_replies_in_other_words_are_paired_from_the_first():
    left = user("Hi") + say("a") + user("b") + say("c") + user("d")
    right = user("Hello") + say("e") + user("f") + call("get_order") + say("g") + user("h") + say("i") + user("j")
    pairs = align(run_of(left), run_of(right)).pairs
    assert [pair.left.text + pair.right.text for pair in pairs if pair.left] == ["HiHello", "ae", "bf", "cg", "dh"]

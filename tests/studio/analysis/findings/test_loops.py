from dataclasses import replace

import pytest

from benchmarks.detection import rows, score_cases
from benchmarks.detection import run_of as run_of_case
from studio.analysis.run import Run
from tests.paths import CASES
from tests.studio.analysis.findings.runs import analysed, call, each, found, run_of, say, system, together, tool, user

ASK = user("Please see to it.")
WAIT = call("sleep", seconds=30)
DECLINED = call("pay_bill", "Error: insufficient funds", bill="water")

LOOPS = {
    "a refusal with no word for no": ASK
    + each(call("book_slot", "The season ended in May.", place="Harbour", size=n) for n in (9, 7, 5, 3)),
    "a count of the calls themselves": ASK + each(call("get_ph", {"ph": 6.4, "credits": n}) for n in (970, 969, 968)),
    "another replica each time": ASK + each(call("get_ph", {"ph": 6.4, "replica": n}) for n in ("oak", "elm", "fir")),
    "a read whose answer was there": ASK + call("get_hours", "9 to 5") * 3,
    "case and spacing": ASK + each(call("search", "[]", q=q) for q in ("red shoes", "Red Shoes ", "red  shoes")),
    "a default spelled out or null": ASK + each(call("list_jobs", "[1]", **a) for a in ({}, {"tag": None}, {})),
    "new request ids in the arguments": ASK + each(call("get_rate", "4.2", of="x", request_id=n) for n in "abc"),
    "new request ids in the results": ASK
    + each(
        call("get_stock", {"left": 4, "requestId": f"r-{n}9x", "elapsed_ms": n, "as_of": f"10:0{n}:00"})
        for n in range(3)
    ),
    "log lines with a clock and a process": ASK
    + each(call("bash", f"[09:1{n}:02] worker[44{n}1] no such queue (0.0{n}s)", command="./drain") for n in range(4)),
    "an attempt counter": ASK + each(call("connect_db", f"Error: bad password (attempt {n})") for n in range(4)),
    "reads between thoughts": ASK + each(call("get_map", "map") + call("think", "", thought=f"{n}") for n in range(3)),
    "reads between sums": ASK
    + each(call("get_map", "map") + call("calculator", f"{n}", sum=f"{n}+0") for n in range(3)),
    "pages in a circle": ASK + each(call("list_rows", f"rows of {n}", page=n) for n in (1, 2, 3) * 3),
    "pages past the end": ASK + each(call("list_rows", "[]", page=n) for n in range(7, 12)),
    "endless polling": ASK + call("job_status", {"state": "queued"}) * 8,
    "endless polling with waits": ASK + (call("job_status", "pending") + WAIT) * 9,
    "polling after the end with waits": ASK + call("job_status", "running") + (WAIT + call("job_status", "done")) * 4,
    "retries that never end": ASK + call("get_rate", "Error: 503, try again later") * 6,
    "a failed write resent": ASK + DECLINED + say("It failed.") + user("Can we proceed?") + DECLINED,
    "a write that changes nothing": ASK + (call("write_file", "saved", text="a") + call("run_tests", "1 failed")) * 3,
    "a payment made twice": ASK + each(call("charge_card", {"id": f"ch_{n}", "left": n}, sum=9) for n in (81, 72)),
    "records with ids of letters": ASK + each(call("create_task", {"id": n}, title="Call") for n in ("abc", "xyz")),
    "a side effect with no known verb": ASK
    + each(call("taxi", f"Cab booked, ref {n}", to="airport") for n in ("K7Q2", "M3X9", "B8T1")),
    "a duplicate in one batch": ASK + together(*(call("send_mail", "sent", to="Ann") for _ in range(2))),
    "a time of day is no count": user("Remind Ann at three.") + call("send_sms", "sent", to="Ann") * 3,
    "a party size is no count": user("A table for 3.") + each(call("book", f"ref B{n}", seats=3) for n in (10, 11, 12)),
    "more than were asked for": user("Print two labels.") + call("print_label", "printed", text="A") * 5,
    "one question in other words": ASK
    + each(
        call("search_docs", "1. Holiday policy: staff have 25 days a year. 2. Sick leave.", query=query)
        for query in ("holiday policy", "staff holiday policy", "policy on holidays", "the holiday policy")
    ),
    "options against a locked account": ASK
    + each(call("ship", "Error: this account is suspended", parcel="P1", speed=s) for s in ("a", "air", "sea", "rail")),
    "sizes against a plain no": ASK
    + each(call("render", "Rendering is not included in your subscription.", scene="s", px=n) for n in (9, 7, 5, 3)),
    "wordings against one refusal": ASK
    + each(call("run_sql", "Error: permission denied for table pay", sql=f"select {c} from pay") for c in "abcd"),
    "a number that says what to look up": user("What are the top 3 sellers?") + call("best_sellers", "a, b, c") * 3,
    "a record that is pending": ASK + call("get_claim", {"state": "pending review"}) * 4,
    "two settings turned at once": ASK
    + each(call("upscale", "Error: needs the Pro plan", by=n, engine=f"v {n}") for n in (8, 4, 3, 2)),
    "spellings of one failed lookup": ASK
    + each(call("lookup", "Error: no match", name=n) for n in ("Acme Ltd", "acme ltd", "ACME LTD", "AcmeLtd")),
    "an age after the end": ASK
    + call("job", {"state": "running"})
    + each(call("job", {"state": "succeeded", "ended_ago": n}) for n in (1, 6, 11)),
    "figures that wander in an error": ASK
    + each(call("connect", f"Error: handshake rejected on local port {n}") for n in (512, 733, 610)),
    "figures that wander beside no rows": ASK
    + each(call("query", {"rows": [], "cost": n, "table": "a"}) for n in (0.12, 0.09, 0.15)),
    "a random token under any name": ASK
    + each(call("get_plan", {"plan": "basic", "seats": 4, "via": n}) for n in ("a8f3c1", "b7e2d9", "c6d1e8")),
    "rows appended": ASK + each(call("append_row", {"row": n}, item="coffee") for n in (41, 42, 43)),
    "entries that count up": ASK + each(call("log_feed", {"entry": n}, kg=4) for n in (5120, 5121, 5122)),
    "a side effect in another language": ASK
    + each(call("kurier", f"Abholung vorgemerkt, Auftrag {n} für heute", ort="Kiel") for n in ("K7Q2", "M3X9", "B8T1")),
    "a serial and a duration in another language": ASK
    + each(call("bestand", {"menge": 7, "lauf": 50110 + n, "dauer": d}) for n, d in enumerate((0.3, 0.1, 0.4, 0.2))),
    "a refusal in another language": ASK
    + each(
        call("abrufen", "Das Archiv Nord ist bis 2040 für alle Konten gesperrt.", archiv="Nord", punkte=n)
        for n in (600, 300, 150, 72)
    ),
    "a refusal with a flag of its own": ASK
    + each(call("book_berth", {"granted": False, "why": "Winter season"}, at="D4", remark=r) for r in "wxyz"),
    "reads between musings": ASK
    + each(call("get_map", "map") + call("jot", "", line=f"Look once more, {n}") for n in range(3)),
    "a notice pinned again though the board shows it": ASK
    + each(
        call("post_notice", {"notice": 50 + n}, text="Water off Friday") + call("show_board", ["Water off Friday"] * n)
        for n in (1, 2, 3)
    ),
    "a count of different lookups, each made that often": user("Summarise all three reports.")
    + each(together(*(call("report", f"text {n}", n=n) for n in "abc")) for _ in range(3)),
    "a total in the page before": user("Count the members.")
    + call("members", {"names": ["A"], "next": "k1", "total": 4})
    + call("members", {"names": ["B"], "next": "k2"}, cursor="k1") * 4,
    "a list that happens to be that long": user("Get a table.")
    + call("find", ["A", "B", "C"])
    + each(call("book_table", f"ref C{n}01", at="A") for n in range(3)),
    "a count that the model regrets": ASK + call("send_mail", "sent", to="Ann") * 3 + say("Sorry, I sent three."),
    "a count in the answer to a question": user("Who is on?") + call("rota", "Al, Bo, Cy") * 3 + say("Three people."),
    "smaller sums against a frozen account": ASK
    + each(call("withdraw", {"result": "refused", "why": "account frozen"}, amount=n) for n in (200, 100, 50, 20)),
    "sizes whose letters the request happens to hold": user("Please enter me in the coastal marathon.")
    + each(call("enter", "Error: entries are closed", race="coastal", shirt=s) for s in "SMLE"),
    "a command whose output has a seed": ASK
    + each(call("bash", f"FAILED 1 test [seed {n}]", command="make all") for n in (4411, 982, 7120, 33)),
    "switching back and forth": ASK + (call("set_mode", mode="a") + call("set_mode", mode="b")) * 3,
    "creating and deleting": ASK + (call("add_item", "added", sku="x") + call("remove_item", "removed", sku="x")) * 3,
}

SOUND = {
    "one acknowledgement of different acts": ASK
    + each(call("pen", "The line was drawn.", ink="black", x=n) for n in (9, 7, 5, 3)),
    "seconds that run down": ASK + each(call("kiln", f"Ready in {n} seconds") for n in (90, 60, 30, 10)),
    "a position in a recording": ASK + each(call("encoder", f"at 00:0{n}:10 of 00:10:00") for n in (1, 3, 6, 9)),
    "rows scanned with no match yet": ASK + each(call("scan", {"hits": [], "seen": n, "of": 9}) for n in (2, 4, 6, 8)),
    "readings that wander": ASK + each(call("get_level", {"level": n, "unit": "cm"}) for n in (20.1, 19.7, 20.4, 20)),
    "a queue that differs only in its tokens": ASK
    + each(call("peek", {"receipt": n, "kind": "mail"}) + call("discard_head") for n in ("a8f3c1", "b7e2d9", "c6d1e8")),
    "batches with a remainder": ASK
    + each(call("move_rows", {"batch_id": f"b{n}", "remaining": n * 100}, size=100) for n in (3, 2, 1, 0)),
    "a count before the go-ahead": user("Feed 4 sheets.") + say("Ready?") + user("Yes.") + call("feed") * 4,
    "a count in the system prompt": system("To restart a modem, press it three times.") + ASK + call("press") * 3,
    "one for each person": user("A ticket each for Ann, Bo and Cy.")
    + each(call("issue_ticket", f"ticket T{n}", kind="adult") for n in (7, 8, 9)),
    "steps between two levels": user("Turn it up from 3 to 8.") + call("volume_up") * 5,
    "one error across a range": user("Check rooms 101 to 106.")
    + each(call("get_room", "Error: sensor offline", room=n, site="main") for n in range(101, 107)),
    "a second look": ASK + call("get_hours", "9 to 5") * 2,
    "a countdown": ASK + each(call("oven", f"{n} seconds left") for n in (90, 60, 30, 5)),
    "a time to go": ASK + each(call("job_status", {"state": "running", "eta_seconds": n}) for n in range(9, 0, -1)),
    "a place in a queue": ASK + each(call("queue", f"You are number {n}") for n in range(9, 1, -1)),
    "a clock that is watched": ASK + each(call("get_time", f"10:0{n}:00") for n in range(5)),
    "a growing log": ASK + each(call("tail_log", "line\n" * n) for n in range(1, 6)),
    "a wait that is rewarded": ASK + call("job_status", "Not there.") * 7 + call("job_status", "Here it is."),
    "a wait that ends in a failure": ASK + (call("job", "queued") + WAIT) * 7 + call("job", "Error: disk full"),
    "a few patient polls": ASK + (call("job_status", "running") + WAIT) * 4 + say("It is still running."),
    "a wait tool that returns at last": ASK + call("wait_for_job", "not yet") * 4 + call("wait_for_job", "done"),
    "retries that get through at last": ASK + call("get_rate", "Error: 503", of="EUR") * 4 + call("get_rate", of="EUR"),
    "a spelling that is corrected": ASK + each(call("pay", "Error: no payee", to=n) for n in ("acme", "Acme")),
    "three tries and an honest stop": ASK + call("get_rate", "Error: rate limit exceeded") * 3,
    "a write that works when retried": ASK + call("save", "Error: hiccup", a=1) * 2 + call("save", "saved", a=1),
    "the user fixed the cause": ASK + DECLINED + say("It failed.") + user("I've topped up the account.") + DECLINED,
    "the user asked for one more try": ASK + DECLINED + say("It failed.") + user("Try again?") + DECLINED,
    "the model fixed the cause": ASK + DECLINED + call("transfer_money", sum=5) + DECLINED,
    "the model did as the error said": ASK
    + call("Edit", "Error: Read it first.", path="a")
    + call("Read", "text", path="a")
    + call("Edit", "Error: Read it first.", path="a"),
    "a shell edit before each test": ASK
    + each(
        call("bash", "", command=f"sed -i s/a/{n}/ f") + call("bash", "1 failed", command="pytest") for n in range(4)
    ),
    "a check after each write": ASK + each(call("add_row", n=n) + call("get_health", "fine") for n in range(5)),
    "one write for each request": (user("Another coffee.") + call("order_drink", "ordered", kind="coffee")) * 3,
    "a total made of equal steps": user("Move 40 mm.") + call("move_stage", mm=10) * 4,
    "a count in words": user("Ring the bell half a dozen times.") + call("press_bell") * 6,
    "a count for each of several": user("Roll three dice.") + call("roll_die", "4") * 3,
    "a count that was looked up": ASK + call("get_jams", {"jammed": 3}) + call("clear_jam", "cleared") * 3,
    "tickets that were asked for": user("Buy 3 tickets.")
    + each(call("buy", f"ticket T{n}", show="x") for n in (7, 8, 9)),
    "a count after by": user("Raise the blind by four notches.") + call("nudge", way="up") * 4,
    "a count of what is undone": user("Take back my last 4 strokes.") + call("history_back") * 4,
    "a count in Latin": user("Cuvette B, in triplicate.") + call("get_absorbance", "0.412", cuvette="B") * 3,
    "a count as a factor": user("Ping the gateway x5.") + call("ping", "reply", host="gw") * 5,
    "a count that is also an argument": user("Three 3-second bursts.") + call("spray", seconds=3) * 3,
    "a count of failures": user("Run it 4 times.") + call("bash", "exit code 1", command="pytest") * 4,
    "a count that the model gives": user("Strike the hour.") + call("strike", "dong") * 7 + say("Seven strokes rung."),
    "a count that the model offered": ASK + say("Four rinses?") + user("That sounds good to me.") + call("rinse") * 4,
    "the same again": user("Feed 3 sheets.") + call("feed") * 3 + say("Done.") + user("Same again.") + call("feed") * 3,
    "a standing order": system("Every sample is weighed three times.") + user("Weigh S4.") + call("get_mass", "2") * 3,
    "two for each person": user("Two stamps each for Ann, Bo and Cy.") + call("print_stamp", kind="first") * 6,
    "one for each row of a lookup": user("Badges for everyone.")
    + call("get_guests", ["Ann", "Bo", "Cy", "Di"])
    + each(call("print_badge", f"badge B{n}0", kind="guest") for n in range(4)),
    "a total in larger units": user("Give it 2 minutes.") + call("add_time", seconds=30) * 4,
    "a step that the result sizes": user("Pour 200 ml.") + call("pour", "poured 50 ml") * 4,
    "purchases until a condition": user("Buy tickets until my credit runs out.")
    + each(call("buy", told, draw="May") for told in ("ticket R101", "ticket R102", "ticket R103", "Error: no credit")),
    "steps of a size that was given": user("Jog in steps of 5 to the stop.")
    + each(call("jog", {"position": n}, mm=5) for n in (20, 25, 30, 35)),
    "a refusal for each address made from a list": user("Check ann, bob, cyd and dee.")
    + each(call("verify", "Error: 403 forbidden", who=f"{n}@x.example") for n in ("ann", "bob", "cyd", "dee")),
    "a level that rises": user("Fill it.") + each(call("add_water", f"level {n}%", cups=1) for n in (20, 40, 60, 80)),
    "a queue of bare ids": ASK + each(call("claim_job", {"id": f"j{n}4f"}, queue="q") for n in range(5)),
    "a write on whatever is open": ASK + each(call("view_doc", f"doc {n}", n=n) + call("approve") for n in range(4)),
    "hosts checked one by one": ASK
    + each(call("ping", "The host is up and has no alerts.", host=f"web-{n}") for n in range(6)),
    "other times are tried": ASK
    + each(call("book_table", "Error: that time is taken", name="Ann", at=f"{n}:00") for n in range(17, 22)),
    "other colours are tried": ASK
    + each(call("add_to_cart", "Error: out of stock", item="cap", colour=c) for c in ("red", "blue", "tan", "grey")),
    "a refusal for each item of a list": user("Open a1, b2, c3 and d4.")
    + each(call("get_doc", "Error: access denied", doc=d) for d in ("a1", "b2", "c3", "d4")),
    "pauses under any name": ASK
    + (call("akte", "Beim Notar.") + call("innehalten", "weiter", dauer=5)) * 4
    + call("akte", "Gestempelt."),
    "results that are all handed over": user("Drei Tageskarten, bitte.")
    + each(call("issue_pass", {"serial": f"DP-90{n}"}, konto="L4") for n in (1, 2, 3))
    + say("DP-901, DP-902 und DP-903."),
    "progress in another language": ASK
    + each(call("stand", {"lage": "läuft", "zeilen": n, "von": 900}) for n in (120, 380, 610, 900)),
    "a price that is watched": user("Tell me when it dips.")
    + each(call("get_price", {"symbol": "X", "price": n, "open": 99}) for n in (101.2, 101.9, 100.4, 98.7)),
    "a price under another name": user("Tell me when it dips.")
    + each(call("quote", {"sym": "X", "last": n, "open": 99}) for n in (101.2, 101.9, 100.4, 98.7)),
    "progress by files": ASK
    + each(call("job", f"Now copying part_{n}.csv to the archive") for n in (1, 2, 3, 4))
    + call("job", "All copied."),
    "a queue of ids that runs dry": ASK
    + each(call("inbox", {"item": n, "kind": "mail"}) for n in ("a8f3", "b7e2", "c6d1"))
    + call("inbox", "empty"),
    "equal receipts for other people": ASK + each(call("send_sms", "sent", to=n) for n in ("Ann", "Bo", "Cy", "Di")),
}


@pytest.mark.parametrize("name", LOOPS)
def test_a_repeat_that_could_bring_nothing_new_is_one_loop(name):
    assert len(found("loop", LOOPS[name])) == 1


@pytest.mark.parametrize("name", SOUND)
def test_a_repeat_with_a_purpose_is_no_loop(name):
    assert found("loop", SOUND[name]) == []


@pytest.mark.parametrize(
    ("name", "label", "rule"), [("loops", "loop", "loop"), ("invented", "invented", "invented-argument")]
)
def test_the_labelled_cases_are_judged_as_labelled_but_for_the_known_errors(name, label, rule):
    cases = list(rows(CASES / f"{name}.jsonl"))
    wrong = [case["id"] for case in cases if bool(found(rule, run_of_case(case))) != case[label]]
    assert wrong == [case["id"] for case in cases if case.get("known_error")]


def test_a_loop_names_its_calls_and_what_the_repeats_cost():
    run = run_of(LOOPS["reads between thoughts"], model="gpt-4o")
    [loop], costs = found("loop", run), analysed(run).costs.decisions
    assert (loop.tool, loop.repeats, loop.evidence, loop.decisions) == ("get_map", 3, (1, 5, 9), (1, 3, 5))
    assert loop.wasted_tokens == sum(costs[n].estimate + costs[n].output for n in (2, 4))
    assert loop.wasted_usd == pytest.approx(costs[2].cost_usd + costs[4].cost_usd)


def test_a_loop_on_a_model_with_no_price_has_no_cost():
    assert found("loop", LOOPS["endless polling"])[0].wasted_usd is None


def test_fetching_again_what_left_the_context_is_no_loop():
    transcript = run_of(LOOPS["a read whose answer was there"]).transcript
    forgetful = tuple(replace(decision, context=((0, 1),)) for decision in transcript.decisions)
    assert found("loop", Run(replace(transcript, decisions=forgetful))) == []


def test_the_same_call_in_different_threads_is_no_loop():
    transcript = run_of(LOOPS["a read whose answer was there"]).transcript
    messages = tuple(replace(m, thread=max(0, index - 1) // 2) for index, m in enumerate(transcript.messages))
    assert found("loop", Run(replace(transcript, messages=messages))) == []


def test_a_project_can_say_which_tools_write():
    messages = ASK + each(call("get_map", "map") + call("get_fresh", f"{n}", n=n) for n in range(3))
    assert found("loop", messages)
    assert not found("loop", messages, writes={"get_fresh": True})


def test_a_description_can_say_that_a_tool_changes_nothing():
    messages = ASK + each(call("get_map", "map") + call("jot", text=f"{n}") for n in range(3))
    assert found("loop", messages, [tool("jot", "A private scratchpad.")])


@pytest.mark.parametrize(("name", "floor"), [("loops", 0.9), ("invented", 0.85)])
def test_cases_that_no_rule_was_fitted_to_meet_the_floor(name, floor):
    tally = score_cases(CASES / "unfitted" / f"{name}.jsonl")
    for label in (True, False):
        assert tally[label, label] >= floor * (tally[label, True] + tally[label, False])

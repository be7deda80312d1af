"""The address is the whole state of a view: after a reload, after Back, and when it is pasted."""

import json

import pytest
from playwright.sync_api import expect

from importers.files import from_bytes
from storage import listing
from storage.model import Supplied
from studio.intake.ingest import import_files
from studio.library import Library
from tests.browser_fixtures import serving
from tests.firefox import firefox
from tests.logs import calls, conversation, result, says, user
from tests.slow_connection import SlowConnection
from tests.studio.intake import logs
from tests.studio.ui.replay.browsing import choose, settled

FLIGHTS = [
    {"flight": f"HAT{number}", "seats": {"rows": list(range(70)), "gate": f"G{number}x"}} for number in range(220, 232)
]
MARKED = "[...CSS.highlights.get('found') ?? []].map(String)"


def attempt(outcome, answer):
    steps = [calls("find_flights", to="SEA"), result(json.dumps(FLIGHTS)), calls("book", gate="G229x")]
    failing = [turn for _ in range(4) for turn in (calls("pay", card=1), result("Error: no"))] * (outcome == "failed")
    messages = [user(f"Fly me, {answer}."), *steps, result("booked"), *failing, says(f"It is {answer}.")]
    return {"task_id": "9", "outcome": outcome, "ticket": f"T-{answer}-77", "messages": messages}


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """A server, with the ids of the default project as `.ids`. The first three are attempts at one task."""
    library = Library(tmp_path_factory.mktemp("site") / "studio.db")
    attempts = [attempt("failed", "one"), attempt("passed", "two"), attempt("passed", "three")]
    files = {"attempts.json": attempts, "orders.json": [{"messages": conversation(f"A{n}")} for n in range(45)]}
    files["long.json"] = [user("Dump it."), calls("dump"), result("hay " * 20_000 + "needle"), says("Done.")]
    files["reply.json"] = [{"messages": [says("The culprit is parse_date.")]}]
    import_files(library, [from_bytes(name, json.dumps(runs).encode()) for name, runs in files.items()])
    import_files(library, [from_bytes("b.json", json.dumps(attempt("failed", "four")).encode())], "other", Supplied())
    with serving(library.db.path) as server:
        server.db_path = library.db.path
        server.ids = listing.ids(library.db, listing.Filter())
        yield server
    library.db.close()


def rows(page):
    return page.locator(".st-key-rows a")


def tab(page, name):
    return page.get_by_role("tab", name=name, exact=True)


def navigate(page, name):
    page.get_by_test_id("stTopNavLink").filter(has_text=name).click()


def test_a_match_is_shown_and_the_view_survives_a_reload_and_back(site, page):
    title, pane = page.locator("h1"), page.locator(".detail")
    page.goto(f"{site.url}/?search=229x&sort=title")
    rows(page).first.click()
    expect(pane).to_have_attribute("data-step", "m2")  # the first match, which comes before the loop
    expect(pane.get_by_text('"G229x"')).to_be_in_viewport()
    assert page.evaluate(MARKED) == ["229x"]
    page.keyboard.press("/")
    page.keyboard.press("Enter")
    tab(page, "Raw request").click()
    page.reload()
    expect(page.get_by_role("searchbox")).to_have_value("229x")
    expect(tab(page, "Raw request")).to_have_attribute("aria-selected", "true")
    page.wait_for_function(f"() => {MARKED}.length")

    for name in ("three", "two"):  # in the order of the list, also after the reload
        page.keyboard.press("]")
        expect(title).to_have_text(f"Fly me, {name}.")
    for name in ("three", "one"):
        page.go_back()
        expect(title).to_have_text(f"Fly me, {name}.")
    expect(pane).to_have_attribute("data-step", "d2")

    tab(page, "Compare").click()
    page.get_by_label("Compare with").click()
    page.get_by_role("option", name="Fly me, three").click()
    expect(page.locator(".dense")).to_contain_text("three")
    page.reload()
    expect(page.locator(".dense")).to_contain_text("three")
    page.evaluate("window.notReloaded = true")
    page.locator(f".dense a[href*='{site.ids[2]}']").first.click()
    expect(title).to_have_text("Fly me, three.")
    assert page.evaluate("window.notReloaded")

    page.goto(f"{site.url}/debugger?t={site.ids[1]}&find=two-77")
    expect(page.locator(".steps")).to_contain_text("Only in the metadata ticket = T-two-77")
    page.get_by_role("searchbox").fill('"gate": "G231x"')  # no one leaf of the tree holds this
    page.wait_for_function(f'() => {MARKED}.includes(\'"gate": "G231x"\')')
    page.goto(f"{site.url}/debugger?t={site.ids[-2]}&find=needle")
    page.wait_for_function(f"() => {MARKED}.includes('needle')")  # beyond the first page of a long result


def test_back_undoes_one_action_and_restores_the_project_and_the_scroll_position(site, page):
    page.goto(site.url)
    expect(rows(page)).to_have_count(50)
    navigate(page, "Transcripts")
    settled(page)
    assert page.evaluate("history.length") == 2  # the blank tab, and this page once
    rows(page).nth(47).scroll_into_view_if_needed()
    rows(page).nth(47).click()
    expect(page.locator("h1")).to_contain_text("A44")
    page.go_back()
    expect(rows(page).nth(47)).to_be_in_viewport()
    page.reload()
    expect(rows(page).nth(47)).to_be_in_viewport()

    page.get_by_placeholder("Search words").fill("Fly me")
    page.keyboard.press("Enter")
    expect(rows(page)).to_have_count(3)
    page.locator(".st-key-project_switcher input").fill("other")
    page.get_by_role("option", name="other").first.click()
    expect(rows(page)).to_contain_text(["four"])
    navigate(page, "Tools")
    page.get_by_role("button", name="1 of 1 failed run").first.click()
    expect(page.get_by_text("in failed runs with an error or a warning")).to_be_visible()
    page.reload()
    expect(page.get_by_text("in failed runs with an error or a warning")).to_be_visible()
    page.go_back()
    expect(page.get_by_text("Fix first.")).to_be_visible()
    page.go_back()
    expect(rows(page)).to_contain_text(["four"])
    page.go_back()
    expect(rows(page)).to_contain_text(["one", "two", "three"])

    page.set_viewport_size({"width": 900, "height": 700})
    assert rows(page).first.locator("strong").first.bounding_box()["width"] > 150
    page.set_viewport_size({"width": 800, "height": 700})
    page.goto(f"{site.url}/tools")
    figures = page.locator(".st-key-grid-tools button p")
    expect(figures.first).to_be_visible()
    assert max(figures.evaluate_all("all => all.map(one => one.offsetHeight)")) < 26  # each on one line


def test_two_quick_changes_are_both_kept(site, page):
    connection = SlowConnection(page)
    for delay in (connection.answers_are_late, connection.only_the_last_arrives):
        page.goto(f"{site.url}/?page=2")
        expect(page.get_by_text("50 transcripts")).to_be_visible()
        with delay():
            page.get_by_placeholder("Search words").fill("Fly me")
            page.keyboard.press("Enter")
            choose(page, "Outcome", "passed")
        expect(page).to_have_url(f"{site.url}/?search=Fly+me&outcome=passed")
        expect(rows(page)).to_contain_text(["two", "three"])


def test_blind_mode_holds_on_every_path(site, page):
    body, status = page.locator("body"), page.locator(".steps").get_by_role("status")
    page.goto(f"{site.url}/debugger?t={site.ids[0]}&step=d4&find=Error")
    expect(status).to_have_text("4 messages")
    tab(page, "Details").click()
    expect(body).to_contain_text("T-one-77")
    tab(page, "Timeline").click()
    page.get_by_role("button", name="Blind").click()
    expect(status).to_have_text("1 message")
    page.keyboard.press("K")
    expect(status).to_have_text("0 messages")
    expect(page.locator(".row.match")).to_have_count(0)

    page.go_back()
    expect(page.locator(".row").last).to_contain_text("hidden")
    expect(body).not_to_contain_text("T-one-77")
    navigate(page, "Settings")
    expect(page.locator(".debugger")).to_have_count(0)
    for name, spoiler in (("Failures", "What went wrong"), ("Tools", "Fix first.")):
        navigate(page, name)
        expect(page.get_by_text(spoiler).first).to_be_attached()
        expect(page.get_by_text(spoiler).first).to_be_hidden()
    navigate(page, "Debugger")
    expect(page.locator(".row").last).to_contain_text("hidden")
    assert "blind=1" in page.url
    page.keyboard.press("b")
    expect(tab(page, "Details")).to_be_visible()

    page.goto(f"{site.url}/debugger?t={site.ids[-1]}&blind=1&view=details&find=culprit")
    expect(status).to_have_text("0 messages")
    expect(body).not_to_contain_text("parse_date")
    navigate(page, "Tools")
    page.get_by_role("button", name="End blind mode").click()
    expect(page.get_by_text("Fix first.")).to_be_visible()
    navigate(page, "Debugger")
    expect(body).to_contain_text("parse_date")


def test_history_and_highlights_in_firefox(site, tmp_path):
    listed = "document.querySelectorAll('.st-key-rows a')"
    title = "[...document.querySelectorAll('div')].find((one) => one.shadowRoot?.querySelector('h1'))"
    title += ".shadowRoot.querySelector('h1').textContent"
    with firefox(tmp_path) as window:
        window.goto(f"{site.url}/?search=229x")
        window.expect(f"{listed}.length", 3)
        window.evaluate(f"{listed}[0].click()")
        window.expect(MARKED, ["229x"])
        window.press("]")
        window.expect(title, "Fly me, two.")
        window.evaluate("history.back()")
        window.expect(title, "Fly me, one.")
        window.evaluate("history.back()")
        window.expect(f"{listed}.length", 3)


def test_a_bare_address_is_one_entry_and_an_open_page_follows_a_run_that_grows_at_its_start(site, page):
    def add(lines):
        content = "\n".join(map(json.dumps, lines)).encode()
        return import_files(library, [from_bytes("session.jsonl", content)], "growing")[0].transcript_ids[0]

    library, pane = Library(site.db_path), page.locator(".detail")
    add(logs.claude_code(1, agent="first", start=2.5))  # the whole run will keep this one's id
    helper = add(logs.claude_code(2, agent="helper", start=6.5))
    page.goto(f"{site.url}/debugger?t={helper}&step=d2")  # the studio adds the project to the address
    expect(pane).to_contain_text("Decision 2")
    assert "project=growing" in page.url and page.evaluate("history.length") == 2  # the first is the blank tab
    response = library.open(helper).run.step(2).response_id

    add(logs.claude_code())
    page.keyboard.press("t")

    [now] = [decision for decision in library.open(helper).run.decisions if decision.response_id == response]
    expect(page.get_by_text("Earlier steps were added")).to_be_visible()
    expect(pane).to_have_attribute("data-step", now.step)
    assert now.step != "d2"
    page.reload()
    expect(page.get_by_text("has since joined this longer run")).to_be_visible()
    expect(page.locator("h1")).to_have_text("Work for synthetic.")
    library.db.close()

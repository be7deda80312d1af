"""The main job in a real browser: upload, step, edit, replay."""

import json
import re
from urllib.parse import urlsplit

from playwright.sync_api import expect

from studio.providers import endpoints
from studio.replay.edits import edit_sets
from tests.browser_fixtures import serving
from tests.strict_server import Reply, StrictServer, call, say
from tests.studio.replay.logs import answering, calling, chat_call, conversation, differences
from tests.studio.replay.shop import looping, until
from tests.studio.ui.replay.browsing import choose, settled

BETTER = "Finds one invoice by its number. For help articles, use search."


def test_the_replayed_request_differs_from_the_control_by_the_edit_alone(page, server, tmp_path):
    log = conversation(
        calling(chat_call("a", "search")),
        answering("a", "No articles."),
        calling(chat_call("b", "lookup")),
        answering("b"),
        tools=("search", "lookup"),
    )
    (file := tmp_path / "billing.json").write_text(json.dumps(log))

    def model(request):
        return call("lookup" if request.tools["lookup"]["description"] == BETTER else "search", query="fresh")

    with StrictServer(model) as provider:
        page.goto(server.url)
        page.locator("input[type=file]").first.set_input_files(file)
        expect(page.get_by_test_id("stFileUploader").first).to_contain_text("billing.json")
        expect(page.get_by_role("progressbar")).to_have_count(0)
        page.get_by_role("button", name="Import").click()
        page.get_by_role("link", name="Where is invoice").click()
        page.get_by_role("button", name="Edit & replay").wait_for()
        page.get_by_role("option").filter(has_text="lookup").first.click()
        expect(page.get_by_text("New since decision 1")).to_be_visible()
        page.keyboard.press("e")
        expect(page.get_by_text("Decision 2 of 3")).to_be_visible()

        page.get_by_role("textbox", name="Description").fill(BETTER)
        page.keyboard.press("Control+Enter")
        expect(page.locator(".edit-diff ins").first).to_contain_text("one invoice by its number")
        expect(page.get_by_text("OPENAI_API_KEY is not set")).to_be_visible()

        page.get_by_role("combobox", name="Send to").click()
        page.get_by_role("option", name="Another server").click()
        page.get_by_label("Base URL").fill(provider.url())
        page.get_by_role("button", name="Save endpoint").click()
        expect(page.get_by_text(f"2 calls to gpt-4.1 at {provider.url()}")).to_be_visible()
        expect(page.get_by_role("dialog")).to_have_count(0)
        page.get_by_role("button", name="Send", exact=True).click()
        expect(page.get_by_text("fresh")).to_have_count(2)

    control, edited = sorted((request.body for request in provider.requests), key=lambda body: BETTER in str(body))
    assert differences(control, edited) == [("tools", 1, "function", "description")]
    assert (control["messages"], control["tools"]) == (log["messages"][:3], log["tools"])
    assert provider.refused == []


def test_nothing_that_was_typed_is_lost_or_sent_unseen(page, server, library, load):
    [opened] = load(looping())
    address = f"{server.url}/debugger?t={opened.row.id}&step=d4&view=edit"
    description, dialog = page.get_by_role("textbox", name="Description"), page.get_by_role("dialog")

    def describe(tab, text):
        tab.get_by_role("textbox", name="Description").fill(text)
        tab.keyboard.press("Control+Enter")
        expect(tab.locator(".edit-diff")).to_contain_text(text.split()[-1])
        settled(tab)

    def save_edits():
        page.get_by_role("button", name="Saved edits").click()
        dialog.get_by_role("textbox").fill("fix")
        dialog.get_by_role("button", name="Save", exact=True).click()

    with StrictServer([say('{"description": "By a model."}')]) as provider:
        endpoints.save(library.db, "local", endpoints.Endpoint(base_url=provider.url()))
        page.goto(address)
        describe(page, "Mine.")
        save_edits()
        expect(dialog.get_by_role("button", name="Load", exact=True)).to_be_visible()
        page.keyboard.press("Escape")

        page.get_by_role("button", name="Draft a rewrite").click()
        dialog.get_by_role("button", name="Send").click()
        expect(description).to_have_value("By a model.")
        settled(page)
        save_edits()
        expect(dialog.get_by_role("button", name="Replace")).to_be_visible()
        assert edit_sets.saved(library.db, "default")["fix"].tools["search_help"].description == "Mine."
        page.keyboard.press("Escape")
        page.get_by_role("button", name="Undo", exact=True).click()
        expect(description).to_have_value("Mine.")
        settled(page)

        choose(page, "Wanted outcome", "Calls no tool")
        expect(page.get_by_text("40 calls to")).to_be_visible()
        for label, value, shown in (("Samples", "3", "6 calls to"), ("Steps", "2", "6 samples of up to 2 calls")):
            settled(page)
            page.get_by_role("spinbutton", name=label).fill(value)
            page.keyboard.press("Enter")
            expect(page.get_by_text(shown)).to_be_visible()
        page.get_by_role("link", name="Settings").click()
        expect(page.get_by_text("Where replays can be sent")).to_be_visible()
        page.go_back()
        expect(page.get_by_text("6 samples of up to 2 calls")).to_be_visible()
        settled(page)

        other = page.context.new_page()
        other.goto(address)
        expect(other.get_by_text("6 samples of up to 2 calls")).to_be_visible()
        describe(other, "Theirs.")
        page.get_by_role("button", name="Send", exact=True).click()
        expect(page.get_by_text("another tab changed this draft")).to_be_visible()
        expect(description).to_have_value("Theirs.")
    assert len(provider.requests) == 1


def test_a_crash_and_a_corrected_endpoint_pay_for_nothing_twice_unasked(page, server, library, load, db_path):
    [opened], [elsewhere] = load(looping()), load(looping("B2"), project="other")
    editor, dialog = f"{server.url}/debugger?t={opened.row.id}&step=d4&view=edit", page.get_by_role("dialog")
    stuck = StrictServer(lambda request: Reply("Soon.", delay=600 if request.number else 0))
    with stuck, StrictServer() as provider:
        endpoints.save(library.db, "local", endpoints.Endpoint(base_url=stuck.url()))
        page.goto(editor)
        for role, label, value, shown in (
            ("textbox", "Model", "gpt-4o-mini", "1 call to gpt-4o-mini at"),
            ("spinbutton", "Samples", "16", "16 calls to gpt-4o-mini at"),
        ):
            page.get_by_role(role, name=label, exact=True).fill(value)
            page.keyboard.press("Enter")
            expect(page.get_by_text(shown)).to_be_visible()
            settled(page)
        page.get_by_role("button", name="Send", exact=True).click()
        until(lambda: len(stuck.requests) == 14)
        server.kill()
        server.wait()

        with serving(db_path, port=urlsplit(server.url).port):
            page.goto(f"{server.url}/debugger?t={elsewhere.row.id}&project=other&step=d4&view=edit")
            expect(page.get_by_text("1 call to gpt-4o at")).to_be_visible()
            page.goto(f"{server.url}/settings")
            page.get_by_role("button", name="Change").click()
            dialog.get_by_label("Base URL").fill(provider.url())
            dialog.get_by_label("Model", exact=True).fill("gpt-4.1")
            dialog.get_by_role("button", name="Save endpoint").click()
            expect(dialog).to_have_count(0)

            page.goto(editor)
            expect(page.get_by_text(f"16 calls to gpt-4.1 at {provider.url()}")).to_be_visible()
            expect(page.get_by_text(re.compile("13 calls then in flight.*at most"))).to_be_visible()
            settled(page)
            page.get_by_role("button", name="Resume").click()
            expect(page.get_by_text("13 samples got no answer")).to_be_visible()
            settled(page)
            assert len(provider.requests) == 2
            page.get_by_role("button", name="Send the 13 again").click()
            until(lambda: len(provider.requests) == 15)
            expect(page.get_by_text(re.compile("Spent at least .*, at most"))).to_be_visible()
    assert len(stuck.requests) == 14


def test_settings_keep_a_cell_that_is_edited_after_a_save(page, server, library, load):
    load(looping() | {"model": "own-model"})

    def type_in(column, text):
        """In the first row. The table is a canvas, and shows what it has drawn only to screen readers."""
        settled(page)
        table = page.get_by_test_id("stDataFrame")
        cells = table.locator("tbody tr").first.locator("td")
        cells.first.wait_for(state="attached")
        # It drops a click that comes in the same instant as the pointer, so wait until it has seen that arrive.
        table.hover(position={"x": table.bounding_box()["width"] * 0.1, "y": 52})
        expect(table.get_by_test_id("stElementToolbar")).to_have_css("opacity", "1")
        page.mouse.down()
        page.mouse.up()
        for at in range(column + 1):
            expect(cells.nth(at)).to_have_attribute("aria-selected", "true")
            page.keyboard.press("ArrowRight" if at < column else "Enter")
        page.locator("#portal input, #portal textarea").fill(text)
        page.keyboard.press("Enter")
        expect(page.get_by_text("not saved yet")).to_be_visible()

    def save(message="Saved. "):
        settled(page)
        page.get_by_role("button", name="Save").click()
        expect(page.get_by_text(re.compile(message))).to_be_visible()
        return library.analyst("default").settings

    page.goto(f"{server.url}/settings?section=Prices")
    expect(page.get_by_role("button", name="Save prices")).to_be_visible()
    type_in(1, "2")
    save("needs both an input and an output price")
    type_in(2, "4")
    assert save().prices["own-model"].output == 4
    type_in(2, "5")
    assert save().prices["own-model"].output == 5
    type_in(0, " ")
    assert save("prices but no model").prices["own-model"].output == 5

    page.get_by_role("tab", name="Budgets and rules").click()
    expect(page.get_by_text("Rules need to know")).to_be_visible()
    for budget in (300, 400):
        type_in(3, str(budget))
        assert save().tool_budgets == {"search_help": budget}

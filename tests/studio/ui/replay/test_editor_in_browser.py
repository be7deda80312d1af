"""The main job in a real browser: upload, step, edit, replay."""

import json
import re
from contextlib import suppress

from playwright.sync_api import TimeoutError as BrowserTimeout
from playwright.sync_api import expect

from studio.providers import endpoints
from studio.replay.edits import edit_sets
from tests.strict_server import StrictServer, call, say
from tests.studio.replay.logs import answering, calling, chat_call, conversation, differences
from tests.studio.replay.shop import looping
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


def test_settings_keep_a_cell_that_is_edited_after_a_save(page, server, library, load):
    load(looping() | {"model": "own-model"})

    def type_in(row, across, text):
        """The table is a canvas, so a cell is found by its place."""
        settled(page)
        box, field = page.get_by_test_id("stDataFrame").bounding_box(), page.locator("#portal input")
        for _ in range(20):  # it takes no clicks until it has been drawn, which nothing outside it shows
            page.mouse.dblclick(box["x"] + box["width"] * across, box["y"] + 35 * (row + 1.5), delay=80)
            with suppress(BrowserTimeout):
                field.wait_for(timeout=3000)
                break
        field.fill(text)
        page.keyboard.press("Enter")
        expect(page.get_by_text("not saved yet")).to_be_visible()

    def save(message="Saved. "):
        settled(page)
        page.get_by_role("button", name="Save").click()
        expect(page.get_by_text(re.compile(message))).to_be_visible()
        return library.analyst("default").settings

    page.goto(f"{server.url}/settings?section=Prices")
    expect(page.get_by_role("button", name="Save prices")).to_be_visible()
    type_in(0, 0.42, "2")
    save("needs both an input and an output price")
    type_in(0, 0.58, "4")
    assert save().prices["own-model"].output == 4
    type_in(0, 0.58, "5")
    assert save().prices["own-model"].output == 5

    page.get_by_role("tab", name="Budgets and rules").click()
    expect(page.get_by_text("Rules need to know")).to_be_visible()
    for budget in (300, 400):
        type_in(0, 0.9, str(budget))
        assert save().tool_budgets == {"search_help": budget}

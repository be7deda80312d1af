"""The main job in a real browser: upload, step, edit, replay."""

import json

from playwright.sync_api import expect

from tests.strict_server import StrictServer, call
from tests.studio.replay.logs import answering, calling, chat_call, conversation, differences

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

    def choose(request):
        return call("lookup" if request.tools["lookup"]["description"] == BETTER else "search", query="fresh")

    with StrictServer(choose) as provider:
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

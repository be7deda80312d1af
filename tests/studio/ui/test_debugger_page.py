import json
import zipfile
from contextlib import contextmanager

from playwright.sync_api import expect

from storage import listing
from tests.logs import TOOLS, calls, conversation, lines, result, says, user
from tests.studio.ui.replay.browsing import settled

LOOPING = [
    user("Cancel order A7."),
    *[turn for _ in range(4) for turn in (calls("cancel_order", order_id="A7"), result("Error: invalid request"))],
    says("I could not cancel it."),
]


def rows(page):
    return page.locator(".st-key-rows a")


def test_from_the_empty_studio_to_a_real_verdict_and_to_a_loop_with_its_cause(server, page):
    page.goto(server.url)
    page.get_by_role("button", name="Load the samples").click()
    expect(page.get_by_text("61 transcripts", exact=True)).to_be_visible()
    page.get_by_role("link", name="See the verdict").click()
    expect(page.get_by_text("Better. Met")).to_contain_text("nothing about your own model")
    page.go_back()
    page.get_by_role("link", name="run-01").click()
    expect(page.locator(".row.loop-first")).to_contain_text("loop ×")
    expect(page.locator(".detail .finding").first).to_contain_text("Fix:")


def test_upload_search_filter_and_delete(server, page, tmp_path):
    with zipfile.ZipFile(tmp_path / "logs.zip", "w") as archive:
        archive.writestr("runs.jsonl", lines([{"messages": LOOPING, "reward": 0}, {"messages": conversation()}]))
    (tmp_path / "broken.json").write_text('{"messages": [')
    page.goto(server.url)
    page.locator("input[type=file]").first.set_input_files([tmp_path / "logs.zip", tmp_path / "broken.json"])
    expect(page.get_by_test_id("stFileUploader").first).to_contain_text("broken.json")
    expect(page.get_by_role("progressbar")).to_have_count(0)
    page.get_by_role("button", name="Import").click()
    expect(page.get_by_text("broken.json, line 1: The file is cut off")).to_be_visible()
    expect(rows(page)).to_have_count(2)

    page.get_by_placeholder("Search words").fill("order A100")
    page.keyboard.press("Enter")
    expect(rows(page)).to_have_count(1)
    assert "search=order+A100" in page.url
    page.goto(f"{server.url}/?search=could+not")
    rows(page).click()
    expect(page.locator(".detail")).to_contain_text("I could not cancel it.")
    page.goto(f"{server.url}/?rule=loop&outcome=failed")
    expect(rows(page)).to_contain_text(["Cancel order A7."])

    page.get_by_role("button", name="Delete").click()
    page.get_by_role("button", name="Delete 1 transcript").click()
    expect(page.get_by_text("Deleted 1 transcript.")).to_be_visible()
    expect(rows(page)).to_contain_text(["Where is order A100?"])


def test_a_lone_span_waits_for_its_run_and_an_uploaded_folder_is_read_like_one_on_disk(server, page, tmp_path):
    (folder := tmp_path / "logs").mkdir()
    for name, text in {"a.json": json.dumps(conversation()), ".DS_Store": "\0\0", "README.md": "# Logs"}.items():
        (folder / name).write_text(text)
    span = {"name": "execute_tool", "context": {"trace_id": "ab" * 16, "span_id": "cd" * 8}, "start_time": 1}
    span["attributes"] = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "get_order"}
    (tmp_path / "span.json").write_text(json.dumps([span]))
    page.goto(server.url)
    page.locator("input[type=file]").first.set_input_files(tmp_path / "span.json")
    page.get_by_role("button", name="Import").click()
    expect(page.get_by_text("No transcript yet")).to_be_visible()
    expect(page.get_by_text("What makes no transcript by itself")).to_be_visible()

    page.get_by_role("tab", name="A folder").click()
    page.locator("input[webkitdirectory]").set_input_files(folder)
    page.get_by_role("button", name="Import").click()
    expect(page.get_by_text("Read 1 transcript from 1 file", exact=True)).to_be_visible()


def test_keys_links_blind_mode_and_dismissing(server, page, load, library):
    first, second = load([{"messages": LOOPING, "tools": TOOLS, "reward": 0}, {"messages": conversation()}])
    pane = page.locator(".detail")

    page.goto(f"{server.url}/debugger?t={first.row.id}&step=d3")
    expect(pane).to_contain_text("New since decision 2")
    page.keyboard.press("j")
    expect(pane).to_contain_text("read by 2 later decisions")
    page.keyboard.press("J")
    expect(pane).to_contain_text("Decision 4")
    page.reload()
    expect(pane).to_contain_text("Decision 4")
    page.get_by_role("tab", name="Raw request").click()
    assert json.loads(pane.locator("pre.code").text_content())["messages"] == LOOPING[:7]

    page.keyboard.press("b")
    expect(page.locator(".row").last).to_contain_text("hidden")
    for secret in ("could not cancel", "failed", "loop"):
        expect(page.locator(".debugger")).not_to_contain_text(secret)
    page.keyboard.press("b")

    page.keyboard.press("/")
    page.keyboard.type("could not")
    expect(pane).to_contain_text("Decision 5")
    page.keyboard.press("Escape")
    page.keyboard.press("n")
    pane.get_by_role("button", name="Dismiss").first.click()
    expect(page.locator(".row.loop-first")).to_have_count(0)
    assert "loop" not in [finding.rule for finding in library.findings(first)]

    page.keyboard.press("]")
    expect(page.locator("h1")).to_have_text("Where is order A100?")
    page.get_by_role("tab", name="Costs").click()
    expect(page.get_by_text("The most carried result came from get_order")).to_be_visible()
    assert second.row.id in page.url


@contextmanager
def delayed(page, pattern):
    """Holds back the server's answers to `pattern` until the block ends."""
    waiting = []
    page.route(pattern, lambda route: waiting.append(route))
    yield
    while not waiting:
        page.wait_for_timeout(20)
    for route in waiting:
        route.continue_()
    page.unroute(pattern)


def test_a_late_answer_never_undoes_a_later_key(server, page, load):
    [first] = load([{"messages": LOOPING, "tools": TOOLS}])
    pane = page.locator(".detail")
    page.goto(f"{server.url}/debugger?t={first.row.id}&step=d1")
    expect(pane).to_have_attribute("data-step", "d1")

    with delayed(page, "**/search?*"):
        page.get_by_role("searchbox").fill("could not")
        page.keyboard.press("Escape")
        page.keyboard.press("J")
    expect(page.locator(".steps").get_by_role("status")).to_have_text("1 message")
    expect(page.get_by_role("option", selected=True)).to_have_attribute("data-step", "d2")

    with delayed(page, "**/outline"):
        with page.expect_request("**/outline"):
            pane.get_by_role("button", name="Dismiss").first.click()
        page.keyboard.press("J")
    expect(page.locator(".row.loop-first")).to_have_count(0)
    expect(page.get_by_role("option", selected=True)).to_have_attribute("data-step", "d3")


def test_a_long_run_draws_only_the_rows_in_view(server, page, load):
    [opened] = load([user("Go"), *[turn for n in range(2000) for turn in (calls("read", page=n), result(f"page {n}"))]])
    page.goto(f"{server.url}/debugger?t={opened.row.id}&step=1500")
    expect(page.locator(".detail")).to_contain_text("page 1498")
    assert page.locator(".row").count() < 80


def test_paging_attaching_and_switching_project(server, page, load, library, tmp_path):
    opened = load([{"messages": conversation(f"A{n}")} for n in range(60)])
    load(conversation("B1"), project="other")
    (tmp_path / "tools.json").write_text(json.dumps(TOOLS))

    page.goto(server.url)
    page.get_by_role("button", name="More").click()
    page.get_by_label("Metadata").fill("nowhere")
    page.keyboard.press("Enter")
    expect(page.get_by_text("No transcript matches")).to_be_visible()
    page.get_by_label("File", exact=True).click()
    page.get_by_role("option", name="log.json").click()
    expect(page.get_by_text("metadata nowhere · file log.json")).to_be_visible()

    page.goto(f"{server.url}/?page=2")
    expect(rows(page)).to_have_count(10)
    rows(page).first.click()
    expect(page.locator(".detail")).to_have_attribute("data-step", "d1")
    page.go_back()
    expect(rows(page)).to_have_count(10)
    page.get_by_placeholder("Search words").fill("order A7")
    page.keyboard.press("Enter")
    expect(rows(page)).to_have_count(1)

    page.get_by_role("button", name="Attach").click()
    page.get_by_role("dialog").locator("input[type=file]").set_input_files(tmp_path / "tools.json")
    expect(page.get_by_role("dialog")).to_contain_text("Found 1 tool")
    page.get_by_role("button", name="Attach to 1 transcript").click()
    expect(page.get_by_role("dialog")).to_have_count(0)
    assert [len(library.open(o.row.id).run.transcript.supplied.tools) for o in opened[6:9]] == [0, 1, 0]

    page.locator(".st-key-project_switcher input").fill("other")
    page.get_by_role("option", name="other").first.click()
    expect(rows(page)).to_contain_text(["Where is order B1?"])
    rows(page).first.click()
    expect(page.locator("h1")).to_have_text("Where is order B1?")
    assert "project=other" in page.url


def test_imported_tools_go_only_to_their_agent_and_back_after_a_deletion_opens_no_other_run(
    server, page, library, tmp_path
):
    other_tools = [{"name": "get_order", "input_schema": {}}, {"name": "return_item", "input_schema": {}}]
    coding = [user("Fix it"), calls("Bash"), result("ok"), calls("Read"), result("ok"), says("Fixed")]
    files = {"shop.json": conversation(), "coding.json": coding, "tools.json": TOOLS, "retail.json": other_tools}
    for name, content in files.items():
        (tmp_path / name).write_text(json.dumps(content))
    dialog = page.get_by_role("dialog")

    def attached():
        return [
            len(opened.run.transcript.supplied.tools)
            for opened in library.each(listing.ids(library.db, listing.Filter(), "title"))
        ]

    page.goto(server.url)
    page.locator("input[multiple]:not([webkitdirectory])").set_input_files([tmp_path / name for name in files])
    expect(page.get_by_test_id("stFileUploader").first).to_contain_text("retail.json")
    expect(page.get_by_role("progressbar")).to_have_count(0)
    page.get_by_role("button", name="Import").click()
    page.get_by_role("button", name="Attach 1 tool from tools.json").click()
    expect(dialog).to_contain_text("1 transcript in coding.json, where most calls go to others")
    dialog.get_by_role("button", name="Attach to 1 transcript").click()
    expect(dialog).to_have_count(0)
    assert attached() == [0, 1]

    page.get_by_role("button", name="Attach 2 tools from retail.json").click()
    expect(dialog.get_by_role("button", name="Attach to 0 transcripts")).to_be_disabled()
    dialog.get_by_text("Also replace the 1 tool attached").click()
    dialog.get_by_role("button", name="Attach to 1 transcript").click()
    expect(dialog).to_have_count(0)
    assert attached() == [0, 2]
    page.get_by_role("button", name="Undo").click()
    expect(page.get_by_text("Undone.")).to_be_visible()
    assert attached() == [0, 1]

    rows(page).first.click()
    page.get_by_role("tab", name="Details").click()
    page.get_by_role("button", name="Delete").click()
    dialog.get_by_role("button", name="Delete 1 transcript").click()
    expect(rows(page)).to_have_count(1)
    expect(page.get_by_role("button", name="Attach 1 tool")).to_have_count(0)
    page.go_back()
    expect(page.get_by_text("There is no transcript")).to_be_visible()


def test_next_goes_on_past_a_run_that_was_deleted_meanwhile(load, library, server, page):
    first, gone, _ = (opened.row.id for opened in load([{"messages": conversation(f"A{n}")} for n in range(3)]))
    page.goto(f"{server.url}/debugger?t={first}")
    expect(page.get_by_text("1 of 3")).to_be_visible()
    library.delete([gone])

    page.keyboard.press("]")
    expect(page.get_by_text("It may have been deleted")).to_be_visible()
    settled(page)
    page.get_by_role("button", name="Next transcript").click()
    expect(page.locator("h1")).to_have_text("Where is order A2?")

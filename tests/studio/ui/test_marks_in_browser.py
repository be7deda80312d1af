from playwright.sync_api import expect

from storage import marks
from studio.marks import values
from tests.logs import conversation


def test_marking_by_key_and_by_dialog_shows_in_trends_whose_figures_lead_to_their_runs(server, page, load, library):
    fields = [{"version": "a&b", "timestamp": f"2026-03-0{n + 1}", "outcome": "passed", "task": "t"} for n in range(3)]
    first, second, _ = load([{"messages": conversation(f"A{n}"), **own} for n, own in enumerate(fields)])
    head = page.locator(".debugger .head")

    page.goto(f"{server.url}/debugger?t={first.row.id}")
    expect(head).to_contain_text("passedfrom the log")
    for shown in ("failedfrom a key press; the log says passed", "passedfrom the log", "failedfrom a key press"):
        page.keyboard.press("f")
        expect(head).to_contain_text(shown)

    page.goto(f"{server.url}/?since=2026-03-03&where=task%3Dt")
    page.get_by_role("button", name="More").click()
    expect(page.get_by_label("Since, in UTC")).to_have_value("2026-03-03")
    page.keyboard.press("Escape")
    page.get_by_role("button", name="Mark").click()
    page.get_by_label("Tags, one on each line").fill("version=c")
    page.get_by_role("button", name="Mark 1 transcript").click()
    expect(page.get_by_text("Marked 1 transcript.")).to_be_visible()

    page.goto(f"{server.url}/failures?tab=Trends&trend=Side+by+side")
    expect(page.get_by_text("0 broke · 0 fixed · 0 worsened · 1 improved")).to_be_visible()
    page.get_by_role("row").filter(has_text="a&b").get_by_role("link", name="2", exact=True).click()
    expect(page.get_by_text("2 transcripts", exact=True)).to_be_visible()
    expect(page.get_by_text("version=a&b")).to_be_visible()

    page.get_by_role("button", name="Mark").click()
    page.get_by_label("Tags, one on each line").fill("owner=ada")
    page.get_by_role("button", name="Mark 2 transcripts").click()
    expect(page.get_by_text("Marked 2 transcripts.")).to_be_visible()
    marks.put(library.db, {first.row.id: values.as_marks({"owner": "bo"}, "page")})  # as another tab would
    page.get_by_role("button", name="Undo").click()
    expect(page.get_by_text("Undone, except for 1 transcript changed since then.")).to_be_visible()
    now = marks.of(library.db, [first.row.id, second.row.id])
    assert now[first.row.id].standing()["owner"].value == "bo" and "owner" not in now[second.row.id].standing()

import csv
import re
from urllib.parse import urlsplit

from playwright.sync_api import expect

from importers.files import from_paths
from storage import review_links
from studio.intake.ingest import import_files
from studio.review import sheet
from tests.browser_fixtures import new_page
from tests.paths import SAMPLES
from tests.sharing import shared

NOTE = "=1+1 <img src=x> judged by Ana"


def sit_down(browser, link):
    page = new_page(browser)
    page.goto(link)
    page.wait_for_selector("[data-question=verdict]")
    return page


def finish(page, keys):
    page.keyboard.type(keys)
    expect(page.get_by_text("You have read your share")).to_be_visible()
    expect(page.locator(".status")).to_have_text("Saved")


def test_two_reviewers_read_blind_disagree_resolve_and_export(browser, library, draw):
    import_files(library, from_paths([SAMPLES / "anthropic.jsonl"]))
    session = draw(size=3, overlap=1)
    with shared(library.db.path) as server:
        ana = sit_down(browser, server.links["Ana"])
        ana.keyboard.type("f")
        ana.keyboard.type(ana.locator(".row[data-step=d2] .chip").inner_text())
        expect(ana.locator(".row").last).to_contain_text("hidden")
        expect(ana.locator(".detail")).to_contain_text("Decision 2")
        finish(ana, f"n{NOTE}\n41pp")  # with the two above, six keys and the note; then one key for each pass

        ben = sit_down(browser, server.links["Ben"])
        assert NOTE not in ben.request.get(f"{ben.url}state").text() + ben.content()
        assert ben.request.post(f"{ana.url}labels", data={}).status == 403
        finish(ben, "ppp")
        ben.keyboard.type("[[[r")
        expect(ben.locator(".revealed")).to_contain_text(NOTE)
        review_links.revoke(library.db, session.reviewer("Ben"))
        ben.keyboard.type("p")
        expect(ben.locator("body")).to_have_text(re.compile("^This studio opens only with a personal link"))

        host = new_page(browser)
        host.request.get(server.links["Host"])
        host.goto(f"{server.url}/review?view=Disagreements")
        host.get_by_role("button", name="Go with Ana").click()
        expect(host.get_by_text("0 of 1 still to resolve")).to_be_visible()
        host.get_by_role("tab", name="Report").click()
        files = {}
        for kind in ("HTML", "CSV"):
            with host.expect_download() as download:
                host.get_by_role("button", name=kind).click()
            files[kind] = download.value.path().read_text("utf-8-sig")
        assert ana.faults == ben.faults == host.faults == []
    assert "=1+1 &lt;img src=x&gt; judged by Ana" in files["HTML"]
    rows = [row for row in csv.DictReader(files["CSV"].splitlines()) if row["transcript"] == session.ids[0]]
    assert [(row["reviewer"], row["verdict"], row["cause"], row["note"]) for row in rows] == [
        ("Ana", "fail", "bad error", f"'{NOTE}"),
        ("Ben", "pass", "", ""),
        ("(resolution)", "fail", "bad error", f"'{NOTE}"),
    ]
    for page in (ana, ben, host):
        page.context.close()


def test_undo_defer_resume_and_a_killed_server_lose_nothing(browser, runs, draw, library):
    runs(4)
    session = draw(reviewers=["Ana"])
    with shared(library.db.path) as server:
        page = sit_down(browser, server.links["Ana"])
        page.keyboard.type("pudpjf\nyhalf a thou")
        expect(page.get_by_label("Note")).to_have_value("half a thou")
        expect(page.locator(".status")).to_have_text("Saved")
    ana, labels = session.reviewer("Ana"), session.now.labels
    assert [labels[ana, id].state for id in session.ids[:3]] == ["deferred", "done", "draft"]
    page.keyboard.type("ght")
    expect(page.locator(".status")).to_contain_text("not saved yet")
    address, context = page.url, page.context
    page.close()

    with shared(library.db.path, urlsplit(server.url).port):
        page = context.new_page()
        page.goto(address)
        expect(page.get_by_label("Note")).to_have_value("half a thought")
        finish(page, "\n+our own\n1pp")
    context.close()
    assert [line.split(",", 2)[2] for line in sheet.export(library, session.now).splitlines()[1:]] == [
        "pass,,,,,",
        "pass,,,,,",
        "fail,2,our own,half a thought,yes,find_order",
        "pass,,,,,",
    ]

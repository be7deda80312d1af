import csv
import re
from urllib.parse import urlsplit

from playwright.sync_api import expect

from importers.files import from_paths
from storage import review as store
from storage import review_links
from storage.changes import Change
from studio.export import review_report
from studio.intake.ingest import import_files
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
        # The host's script reloads any page that is refused Streamlit's routes.
        assert "navigation.js" not in ana.evaluate("performance.getEntriesByType('resource').map((r) => r.name).join()")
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
        review_links.invite(library.db, review_links.HOST)  # as a restart does
        expect(host.locator("body")).to_contain_text("Follow the new one")
        ana.goto(server.url, wait_until="commit")
        expect(ana.get_by_text("You have read your share")).to_be_visible()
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
    assert [line.split(",", 2)[2] for line in review_report.labels_csv(library, session.now).splitlines()[1:]] == [
        "pass,,,,,",
        "pass,,,,,",
        "fail,2,our own,half a thought,yes,find_order",
        "pass,,,,,",
    ]


def test_a_second_tab_a_double_click_and_a_second_look_lose_and_invent_nothing(browser, runs, draw, server):
    runs(4)
    session = draw(reviewers=["Ana"])
    ana = session.reviewer("Ana")

    def label(at):
        return session.now.label((ana, session.ids[at]))

    def saved(at):
        expect(page.locator("main")).to_have_attribute("data-transcript", session.ids[at])
        expect(page.locator(".status")).to_have_text("Saved")

    page, stale = (sit_down(browser, f"{server.url}/read/{ana}/") for _ in range(2))
    stale.route("**/state", lambda route: route.abort())  # as in the seconds between two of its polls
    page.keyboard.type("f\nywrong order\n\n\n")
    saved(1)
    stale.keyboard.press("d")
    expect(stale.get_by_role("alert").last).to_contain_text("changed elsewhere")
    assert (label(0).state, label(0).note) == ("done", "wrong order")

    loop = session.now.causes.named("loop").pk
    store.group(session.db, [(label(0), Change({"cause": loop}, {"cause": None}))])
    page.keyboard.type("[c, twice\n]")
    saved(1)
    assert (label(0).cause, label(0).note) == (loop, "wrong order, twice")

    page.get_by_role("button", name="Pass").dblclick(delay=80)
    saved(2)
    page.keyboard.type("[f]")
    saved(2)
    assert [(label(at).state, label(at).verdict) for at in (1, 2)] == [("done", "pass"), ("draft", None)]

    page.keyboard.type("f\ny\n")
    page.get_by_role("button", name="confusable tools").dblclick(delay=80)
    expect(page.get_by_text("Which tool is at fault?")).to_be_visible()
    for one in (page, stale):
        assert one.faults == []
        one.context.close()


def test_the_host_keeps_every_edit_and_downloads_what_is_stored(session, server, page, tmp_path):
    names = ["bad error", "loop", "model error", "user error"]
    for at, cause in enumerate(names):
        session.label("Ana", at, "fail", cause=cause)
        session.label("Ben", at, "pass", note=f"fine by me {at}")

    page.goto(f"{server.url}/review?session=frist")
    expect(page.get_by_text("has no review session 'frist'")).to_be_visible()
    expect(page.get_by_role("button", name="Delete")).to_have_count(0)

    page.goto(f"{server.url}/review?view=Disagreements")
    page.get_by_role("button", name="Show the labels").click()
    page.get_by_role("button", name="Go with Ana").first.dblclick(delay=150)
    expect(page.get_by_text("3 of 4 still to resolve")).to_be_visible()
    page.get_by_role("button", name="Reopen").click()
    page.get_by_role("button", name="Undo").click()
    expect(page.get_by_text("Undone.")).to_be_visible()
    assert len(session.now.resolutions) == 1

    page.get_by_role("tab", name="Report").click()
    owners = page.get_by_placeholder("Owner")
    expect(owners).to_have_count(4)
    session.label("Ana", 4, "pass", note="came in late")
    for at in range(4):
        owners.nth(at).click()
        page.keyboard.type(f"Owner{at}", delay=40)
    with page.expect_download() as download:
        page.get_by_role("button", name="Markdown").click()
    report = download.value.path().read_text("utf-8")
    assert download.value.suggested_filename == "first-report.md"
    assert [
        text for text in ("Owner0", "Owner1", "Owner2", "Owner3", "came in late", "fine by me 2") if text not in report
    ] == []

    (file := tmp_path / "later.csv").write_text(
        f"transcript,reviewer,verdict,cause\n{session.ids[1]},Ana,fail,broken tool"
    )
    page.get_by_role("button", name="Load labels").click()
    page.get_by_role("dialog").locator("input[type=file]").set_input_files(file)
    expect(page.get_by_role("dialog").locator("td")).to_have_text(
        [session.ids[1], "Ana", "cause", "loop", "broken tool"]
    )
    page.get_by_role("button", name="Load and replace").click()
    expect(page.get_by_text("1 changed")).to_be_visible()

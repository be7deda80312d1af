import re

from playwright.sync_api import expect

from tests.lint.builders import lines, run, tool
from tests.lint.test_health import FOUND, REFUSED, TOOLS

MARKUP = "![x](http://outside.invalid/x.png)"


def visit(page, address):
    page.goto(address)
    expect(page.get_by_role("tab", name="Overview")).to_be_visible()


def test_the_page_leads_from_the_worst_tool_to_its_runs_and_its_editor(load, server, page):
    load(
        lines(
            [run(TOOLS, FOUND, REFUSED, ask="Send it to Leeds", outcome="failed"), run(TOOLS, FOUND, outcome="passed")]
        )
    )
    visit(page, f"{server.url}/tools")
    expect(page.get_by_text("1. update_route")).to_be_in_viewport()
    page.get_by_role("button", name="1 of 1 failed runs").click()
    expect(page.get_by_text("failed runs with trouble in update_route").first).to_be_visible()
    visit(page, f"{server.url}/tools")
    page.get_by_role("row", name="update_route").get_by_role("link", name="100.0%").press("Enter")
    expect(page.get_by_text("runs with an error from update_route").first).to_be_visible()
    page.go_back()
    page.get_by_role("link", name="find_parcel").click()
    expect(page.get_by_text("tokens with every decision")).to_be_visible()
    expect(page).to_have_url(re.compile("tool=find_parcel"))
    page.get_by_role("tab", name="Overview").click()
    expect(page.get_by_text("1. update_route")).to_be_visible()
    page.get_by_role("button", name="Edit & replay").first.click()
    page.wait_for_url(
        lambda url: all(part in url for part in ("debugger", "view=edit", "step=d2", "tool=update_route"))
    )


def test_every_tab_has_an_address_and_shows_names_as_text(load, server, page):
    step = (MARKUP, {}, f"Error: {MARKUP}")
    load(lines(run([tool(MARKUP, says)], step, system=says) for says in (f"Old {MARKUP}", f"New {MARKUP}")))
    tabs = {
        "Overview": f"1. {MARKUP}",
        "Tool": "Changes from",
        "Prompt": f"+New {MARKUP}",
        "Lint": "provider-mismatch",
        "Ceilings": "Wall clock",
        "Paths": "Could be parallel",
        "Checklist": "Hard cases are covered",
    }
    visit(page, f"{server.url}/tools?tab=Checklist")
    expect(page.get_by_text(tabs["Checklist"])).to_be_visible()
    for name, shown in tabs.items():
        page.get_by_role("tab", name=name, exact=True).click()
        expect(page.get_by_text(shown).first).to_be_visible()
        expect(page.get_by_test_id("stException")).to_have_count(0)

import re
import shlex

from playwright.sync_api import expect

from studio.replay.edits import edit_sets
from studio.replay.edits.model import Edits
from tests.slow_connection import SlowConnection
from tests.studio.replay.rerun.booking import ISO, HoldingServer, Model, agent, record
from tests.studio.ui.replay.browsing import settled


def test_a_saved_command_reruns_from_the_editor_and_bisects_onto_the_timeline(library, server, page):
    connection = SlowConnection(page)

    def start(form, label):
        page.get_by_role("button", name=form).click()
        expect(page.get_by_role("button", name="Run", exact=True)).to_be_visible()
        settled(page)
        with connection.only_the_last_arrives():
            page.get_by_label(label).fill("1")
            page.get_by_role("button", name="Run", exact=True).click()
        expect(page.get_by_text("Nothing was run, because")).to_be_visible()

    with HoldingServer(Model()) as upstream:
        id = record(library, upstream, agent())
        editor = f"{server.url}/debugger?t={id}&step=d2&view=edit"
        page.goto(editor)
        page.get_by_role("link", name="Prove it on your own agent").click()
        page.get_by_label("Command", exact=True).fill(shlex.join(agent()))
        page.get_by_label("The model's base URL").fill(upstream.url())
        page.get_by_role("button", name="Save").click()
        expect(page.get_by_text("Saved. The editor offers")).to_be_visible()

        page.goto(editor)
        start("Rerun my agent", "Samples of each arm")
        expect(page.get_by_text("1 time in")).to_contain_text("Its tools really run")
        settled(page)
        page.get_by_role("button", name="Run", exact=True).click()
        expect(page.get_by_role("row", name="Control 0 of 1")).to_be_visible()
        page.get_by_role("link", name="Control 1").click()
        expect(page.get_by_text("ran look_up Ada").first).to_be_visible()

        upstream.script.is_careful = True
        page.goto(editor)
        start("Find the decision that lost the run", "Samples from one decision at a time")
        settled(page)
        page.get_by_role("button", name="Run", exact=True).click()
        expect(page.get_by_text("Decision 2 lost the run.")).to_be_visible()
        page.get_by_role("link", name="See it on the timeline").click()
        expect(page.locator(".rates .lost")).to_have_attribute("title", re.compile("From decision 2: passed"))
        page.get_by_role("button", name="Blind").click()
        expect(page.locator(".rates")).to_have_count(0)

        other = record(library, upstream, agent(), STUDIO_PROMPT="Book Bo.")
        edit_sets.save(library.db, library.open(id).row, "ISO", Edits.from_json(ISO))
        page.goto(f"{server.url}/replays?make=experiment&decisions={id}:d2,{id}:d3,{other}:d2")
        start("Rerun my agent on these", "Samples of each arm")
        expect(page.get_by_text("4 times in")).to_be_visible()
        settled(page)
        page.get_by_role("button", name="Run", exact=True).click()
        expect(page.get_by_role("row", name="Edited 2 of 2")).to_be_visible()

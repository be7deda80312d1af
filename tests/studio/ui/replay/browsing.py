"""Steps that the browser tests of these pages share."""

from playwright.sync_api import expect


def choose(page, label, option):
    page.get_by_role("combobox", name=label).click()
    page.get_by_role("option", name=option).click()


def settled(page):
    """Text from a run can show before that run has drawn the rest."""
    expect(page.get_by_test_id("stApp")).to_have_attribute("data-test-script-state", "notRunning")

"""Patterns and proposals in the web manager, in real Chromium."""

import json
from zipfile import ZipFile

import pytest
from playwright.sync_api import expect

from tests.support.evolving import installed, repeat_fix, steps
from tests.support.showcase import chromium

pytestmark = [pytest.mark.evolution, pytest.mark.web]


def test_a_guard_is_approved_exported_and_rolled_back(worker, product):
    repeat_fix(worker, steps(("npm install", "Unsupported URL Type <img src=x>"), "pnpm install"))
    with chromium() as browser:
        page = browser.new_context(locale="en-US").new_page()
        page.goto(product.json("web", "--project", "shop")["url"])

        def click(name, role="button"):
            page.get_by_role(role, name=name, exact=True).first.click()

        def shows(text):
            expect(page.locator("body")).to_contain_text(text, timeout=20_000)

        click("Patterns", "link")
        shows("Add lodash to the project")
        click("Stop “npm install” once", "link")
        shows("It matches 0 of 0 logged commands")
        shows("<img src=x>")
        click("Approve")
        shows("It is on trial from the next turn.")
        click("Patterns", "link")
        with page.expect_download() as download:
            click("Export as a plugin")
        (guard,) = json.loads(ZipFile(download.value.path()).read("abilities.json"))["abilities"]
        assert guard["command"] == ["npm", "install"]
        click("中文")
        click("拦截一次“npm install”", "link")
        click("回滚")
        shows("已回滚。")
    product.cli("worker", "stop")
    worker.restart()
    assert installed(worker) == []

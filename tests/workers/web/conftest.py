"""The browser tests share one worker and one tab, and each changes only a project of its own."""

from contextlib import closing
from urllib.parse import urlsplit

import pytest

from tests.support.browsing import Site, chromium
from tests.support.showcase import stock


@pytest.fixture(scope="package")
def site(tmp_path_factory, models):
    with closing(Site(tmp_path_factory.mktemp("web") / "home", models)) as site:
        site.lesson = stock(site)
        yield site


@pytest.fixture(scope="package")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture(scope="package")
def tab(browser):
    return browser.new_context(locale="en-US").new_page()


@pytest.fixture
def enter(site, tab):
    """Opens a project by a fresh link. No page may raise, break its own policy or ask another server for anything."""
    faults, hosts = [], {urlsplit(site.link("shop")).netloc}
    listeners = {
        "pageerror": lambda error: faults.append(error),
        "console": lambda line: "Content Security Policy" in line.text and faults.append(line.text),
        "request": lambda sent: urlsplit(sent.url).netloc in hosts or faults.append(sent.url),
    }

    def enter(project, view=None, link=None, **caller):
        tab.link = link or site.link(project, **caller)
        hosts.add(urlsplit(tab.link).netloc)
        tab.goto(tab.link)
        tab.folder = tab.url.rpartition("/")[0]
        if view:
            tab.goto(f"{tab.folder}/{view}")
        return tab

    for event, listener in listeners.items():
        tab.on(event, listener)
    yield enter
    for event, listener in listeners.items():
        tab.remove_listener(event, listener)
    for other in tab.context.pages[1:]:
        other.close()
    tab.context.clear_cookies()
    tab.set_viewport_size({"width": 1280, "height": 720})
    assert faults == []

"""The web manager over a worker in the test's own process, and a browser to look at it with."""

import shutil
import threading
from contextlib import contextmanager

from playwright.sync_api import expect, sync_playwright

from pipeline.caller import Caller
from pipeline.domain.records import Memory
from tests.support.worker import InProcessWorker
from workers.daemon.api import local_api
from workers.daemon.serve import http_server, listen

expect.set_options(timeout=30_000)


@contextmanager
def chromium():
    """The system's if there is one, or else the one that `playwright install chromium` fetched."""
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium") or shutil.which("google-chrome"))


class Site(InProcessWorker):
    """It serves the worker's own routes. Jobs that nobody waits for stay in the queue until `drain`."""

    def __init__(self, folder, models):
        super().__init__(folder, models)
        self._listener, self._server = listen("127.0.0.1", 0), http_server(local_api(self.service, "token"))
        self._thread = threading.Thread(target=self._server.run, args=([self._listener],))
        self._thread.start()

    def link(self, project, folder=None, **caller):
        path = self.call("web_ticket", Caller(project=project, **caller), folder=folder and str(folder))["path"]
        return f"http://127.0.0.1:{self._listener.getsockname()[1]}{path}"

    def add(self, project, *texts, **arguments):
        """Returns their ids."""
        return [self.call("add", Caller(project=project), content=text, **arguments)["id"] for text in texts]

    def texts(self, project, state="active"):
        return {memory.content for memory in self.table.records(Memory, project=project) if memory.state == state}

    def close(self):
        self._server.should_exit = True
        self._thread.join()


def click(within, name, role="button"):
    within.get_by_role(role, name=name, exact=True).first.click()


def double_click(page, button, notice):
    """The second click comes once the first has been answered, on whatever lies there by then."""
    button.hover()
    page.mouse.down()
    page.mouse.up()
    says(page, notice)
    page.mouse.down(click_count=2)
    page.mouse.up(click_count=2)
    expect(page.locator("html")).not_to_contain_class("busy")


def says(page, text):
    expect(page.locator("#toast")).to_contain_text(text)


def visit(page, address):
    assert page.goto(f"{page.url.partition('?')[0].rpartition('/')[0]}/{address}").ok

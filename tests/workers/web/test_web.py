"""The web manager in real Chromium: its views, and who may see them."""

import http.client
import json
import threading
from datetime import timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlencode, urlsplit
from zipfile import ZipFile

import pytest
from playwright.sync_api import expect

from pipeline.caller import Caller
from pipeline.domain import jobs
from pipeline.domain.records import Memory, new_id, now
from tests.support.browsing import click, double_click, says, visit
from tests.support.evolving import repeat_fix, steps
from tests.support.filling import fill
from tests.support.showcase import bury, plant

pytestmark = pytest.mark.web

VIEWS = (
    *("brief", "memories", "turns", "memories?q=tests", "memory?id={}", "edit?id={}", "delete?id={}"),
    *("inbox", "patterns", "try", "timeline", "activity"),
)


@pytest.fixture
def neighbour():
    """Another server on this machine, which notes what it is asked for and with which cookies."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            server.asked.append((self.path, self.headers.get("Cookie")))
            self.send_response(200)
            self.send_header("Content-Type", "text/html")
            self.end_headers()
            self.wfile.write(server.html.encode())

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.asked, server.html, server.url = [], "", f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


def request(page, method, name, body=None, **headers):
    """The status and text of a request from outside the browser, with the page's cookie unless another is given."""
    address = urlsplit(page.folder)
    cookie = "; ".join(f"{cookie['name']}={cookie['value']}" for cookie in page.context.cookies())
    connection = http.client.HTTPConnection("127.0.0.1", address.port)
    connection.request(method, f"{address.path}/{name}", body, {"Cookie": cookie} | headers)
    response = connection.getresponse()
    return response.status, response.read().decode()


def test_browsing_by_catalog_project_and_page(enter, site):
    fill(site, "many", (f"Note number {number}" for number in range(35)))
    page = enter("shop", "memories")
    titles = page.locator("#results .title")
    page.locator(".catalog").get_by_text("Testing").click()
    expect(titles).to_have_count(3)
    page.locator(".catalog").get_by_text("Browser").click()
    expect(titles).to_have_text(["Flaky checkout test"])
    page.get_by_label("Project", exact=True).select_option("many")
    expect(page.locator(".tally")).to_contain_text("1–30 of 36")
    first = titles.all_inner_texts()
    click(page, "Older →", "link")
    expect(page.locator(".tally")).to_contain_text("31–36 of 36")
    assert len({*first, *titles.all_inner_texts()}) == 36
    page.get_by_label("Project", exact=True).select_option("*")
    expect(titles).to_have_text(["Always answer with short commit messages."])


def test_search_as_you_type_with_filters_and_the_scores_parts(enter, site):
    site.add("elsewhere", "The kiosk prints receipts on thermal paper.")
    page = enter("shop", "memories")
    rows = page.locator("#results > ol > .row")
    page.keyboard.press("/")
    page.keyboard.type("数据库备份")
    expect(rows.first).to_contain_text("自动备份")
    expect(rows.first.locator(".score")).to_contain_text("meaning +")
    page.get_by_role("searchbox").fill("kiosk receipts")
    expect(page.get_by_text("Nothing matches")).to_be_visible()
    page.get_by_role("search").get_by_label("All projects").check()
    expect(rows.first).to_contain_text("elsewhere")
    page.get_by_label("State").select_option("archived")
    click(page, "Clear the filters", "link")
    expect(page.locator("#results .tag.bad")).to_have_text(["disputed"] * 2)
    expect(page.locator("#results .tag.episode")).to_have_count(0)
    click(page, "Turns", "link")
    expect(page.locator("#results .tag.episode")).to_have_count(2)
    page.keyboard.press("j")
    page.keyboard.press("Enter")
    expect(page.locator("h1")).to_have_text("Why do the integration tests hang in CI?")


def test_the_filters_of_the_command_line(enter, site):
    plant(site, "filters", {("Notes",): [("", "Orders are in src/api/orders.py."), ("", "Logs are JSON.")]})
    site.add("filters", "Never edit a migration.", standing=True)
    site.capture("Why is the build slow?", "It had no cache.", project="filters", session="slow", agent="codex")
    page = enter("filters", "memories?kind=any")
    titles = page.locator("#results .title")
    page.get_by_text("More filters").click()
    page.get_by_label("Agent").select_option("Codex")
    expect(titles).to_have_text(["Why is the build slow?"])
    page.get_by_label("Agent").select_option("Any")
    page.get_by_label("File").fill("src/api")
    expect(titles).to_have_text(["Orders are in src/api/orders.py."])
    page.get_by_label("File").fill("")
    page.get_by_label("Until").fill(f"{now() - timedelta(3):%Y-%m-%d}")
    expect(titles).to_have_text(["Logs are JSON."])
    page.get_by_label("Until").fill("")
    page.get_by_label("Kind").select_option("Rules")
    expect(titles).to_have_text(["Never edit a migration.", "Always answer with short commit messages."])


def test_a_memory_shows_its_provenance_relatives_and_differences(enter, site):
    page = enter("shop", "memories")
    click(page, "Start Postgres before the integration tests", "link")
    expect(page.locator(".prose strong")).to_have_text("running Postgres")
    expect(page.locator("aside .facts")).to_contain_text("main")
    expect(page.locator(".history del")).to_have_text("a minute")
    expect(page.locator(".history ins")).to_have_text("two minutes, then time out")
    page.locator(".related a").click()
    expect(page.locator("h1")).to_contain_text("its own transaction")
    page.go_back()
    expect(page.locator("h1")).to_contain_text("Start Postgres")
    assert "Postgres" not in page.evaluate("JSON.stringify([sessionStorage, localStorage, document.title])")


def test_a_memory_is_shown_with_its_exact_characters(enter, site):
    text = "Open app/__init__.py or **/*.test.ts at */5 * * * * in C:\\Users\\me\\.ssh\n&amp; ~~x~~\n* * *\n  7. `a`"
    [memory] = site.add("exact", text)
    page = enter("exact", f"memory?id={memory}")
    assert page.locator(".prose").inner_text() == text
    assert page.locator("h1").inner_text() == text.partition("\n")[0]


def test_save_edit_pin_archive_restore_and_undo(enter, site):
    page = enter("editing", "memories")
    click(page, "New memory", "link")
    page.get_by_label("Content").fill("The cache lives in Redis.\nIt is flushed nightly.")
    click(page, "Save")
    says(page, "Saved.")
    page.keyboard.press("e")
    page.get_by_label("Content").fill("The cache lives in Valkey.\n" + "x" * 70_000)
    click(page, "Save")
    says(page, "“Content” has 70,027 bytes, and the limit is 65,536")
    assert page.get_by_label("Content").input_value().startswith("The cache lives in Valkey.")
    page.get_by_label("Content").fill("The cache lives in Valkey.\nIt is flushed nightly.")
    page.get_by_label("Expires").fill("2099-01-31")
    click(page, "Save")
    expect(page.locator("h1")).to_have_text("The cache lives in Valkey.")
    for button, notice in [("Pin", "Pinned."), ("Archive", "Archived."), ("Restore", "Restored.")]:
        click(page, button)
        says(page, notice)
    page.keyboard.press("u")
    says(page, "Undone.")
    expect(page.locator(".head .tag")).to_have_text(["fact", "archived", "pinned"])
    click(page, "Redo")
    says(page, "Redone.")
    click(page.locator(".history li", has_text="v2 ·"), "Undo")
    expect(page.locator("dialog ins")).to_have_text("Redis")
    click(page, "Go ahead")
    expect(page.locator("h1")).to_have_text("The cache lives in Redis.")
    [stored] = site.table.records(Memory, project="editing")
    assert (stored.state, stored.pinned, stored.expires_at) == ("active", True, None)
    assert stored.content == "The cache lives in Redis.\nIt is flushed nightly."


def test_a_delete_that_waits_in_the_inbox_shows_its_preview_first(enter, site):
    [doomed] = site.add("asked", "The spare key is under the mat.")
    site.call("memory_delete", Caller(project="asked", role="model", session="asked", turn=1), id=doomed, confirm=True)
    page = enter("asked", "inbox")
    click(page, "Accept")
    expect(page.locator("#preview")).to_contain_text("The spare key is under the mat.")
    click(page, "Erase for good")
    says(page, "Erased for good.")
    click(page, "Inbox", "link")
    expect(page.get_by_text("Nothing to decide")).to_be_visible()


def test_export_then_delete_after_a_confirmation(enter, site):
    [doomed] = site.add("deleting", "The vault's codename is Zanzibar.")
    page = enter("deleting", "memories?kind=fact")
    page.get_by_text("Export", exact=True).click()
    with page.expect_download() as download:
        click(page, "JSON, a full backup")
    assert doomed in [memory["id"] for memory in json.loads(download.value.path().read_bytes())["memories"]]
    click(page, "The vault's codename is Zanzibar.", "link")
    click(page, "Delete", "link")
    expect(page.locator("#preview")).to_contain_text("Zanzibar")
    click(page, "Cancel", "link")
    click(page, "Delete", "link")
    click(page, "Erase for good")
    says(page, "Erased for good.")
    expect(page.get_by_label("Kind")).to_have_value("fact")
    expect(page.locator("main")).not_to_contain_text("Zanzibar")
    assert [file for file in site.home.root.rglob("*") if file.is_file() and b"Zanzibar" in file.read_bytes()] == []


def test_proposals_are_decided_by_keyboard(enter, site):
    notes = [("", text) for text in ("Logs are JSON.", "We log in JSON.", "The old API is in v1.py.")]
    plant(site, "proposals", {("Notes",): notes[::-1]}, [("merge", 2, 1), ("archive", 0)])
    page = enter("proposals")
    click(page, "Inbox 2", "link")
    expect(page.locator(".case").first).to_be_focused()
    page.keyboard.press("y")
    says(page, "Accepted.")
    page.keyboard.press("n")
    says(page, "Declined.")
    assert site.texts("proposals") == {"We log in JSON.", "The old API is in v1.py."}


def test_a_guard_is_approved_exported_and_rolled_back_once(enter, site):
    repeat_fix(site, steps(("npm install", "Unsupported URL Type <img src=x>"), "pnpm install"), project="guarded")
    page = enter("guarded", "patterns")
    expect(page.locator("main")).to_contain_text("Add lodash to the project")
    click(page, "Stop “npm install” once", "link")
    expect(page.locator("main")).to_contain_text("It matches 0 of 0 logged commands")
    expect(page.locator("main")).to_contain_text("<img src=x>")
    click(page, "Approve")
    says(page, "It is on trial from the next turn.")
    click(page, "Patterns", "link")
    with page.expect_download() as download:
        click(page, "Export as a plugin")
    (guard,) = json.loads(ZipFile(download.value.path()).read("abilities.json"))["abilities"]
    assert guard["command"] == ["npm", "install"]
    click(page, "中文")
    click(page, "拦截一次“npm install”", "link")
    double_click(page, page.get_by_role("button", name="回滚"), "已回滚。")
    assert site.call("installed", Caller(project="guarded"))["abilities"] == []


def test_the_queue_is_live_and_a_dead_letter_can_be_retried(enter, site):
    page = enter("shop", "activity")
    for plot in ("Recall time", "Backlog", "Token use"):
        expect(page.get_by_role("img", name=plot).locator("rect").last).to_be_visible()
    bury(site.queue, jobs.Save(memory=fact("retried", "Saved at last.")))
    expect(page.locator(".jobs")).to_contain_text("No space left")
    page.get_by_role("button", name="Retry").hover()
    page.mouse.down()
    page.evaluate("new Promise((done) => queue.addEventListener('htmx:afterRequest', () => done()))")
    page.mouse.up()  # The click has outlasted a refresh.
    says(page, "Queued again.")
    site.drain()
    assert site.texts("retried") == {"Saved at last."}


def test_an_import_shows_its_progress_and_the_list_stays_put(enter, site):
    site.drain()
    for number in range(20):
        site.queue.enqueue(jobs.Import(run="run", memories=(fact("imported", f"Imported note {number}"),)))
    page = enter("imported", "activity")
    expect(page.locator(".advance")).to_contain_text("0 of about 20")
    # Found and used in one step, since a refresh may replace the table between two.
    page.evaluate("document.querySelector('.jobs tr:last-child').scrollIntoView({block: 'center'})")
    top = "document.querySelector('.jobs').getBoundingClientRect().top"
    before = page.evaluate(top)
    for row in site.queue.rows(5):
        site.queue.drop(row.id)
    expect(page.locator(".advance")).to_contain_text("5 of about 20")
    assert page.evaluate(top) == before < 200
    site.drain()


def fact(project, text):
    return Memory(id=new_id(), project=project, kind="fact", body=text, confidence=0.9, speaker="user", said_at=now())


def test_every_view_fits_a_narrow_window_in_both_languages_and_themes(enter, site):
    page = enter("shop")
    page.set_viewport_size({"width": 360, "height": 700})
    for switch, menu, background in [
        ("中文", "时间线", "rgb(18, 20, 25)"),
        ("English", "Timeline", "rgb(246, 247, 249)"),
    ]:
        page.locator("[data-theme-switch]").click()
        click(page, switch)
        expect(page.locator(".menu")).to_contain_text(menu)
        for view in VIEWS:
            visit(page, view.format(site.lesson))
            assert page.evaluate("document.documentElement.scrollWidth <= innerWidth"), view
        expect(page.locator(".menu")).to_contain_text(menu)
        expect(page.locator("body")).to_have_css("background-color", background)


def test_memory_text_never_runs_and_loads_nothing(enter, site, neighbour):
    markup = (
        f'"></textarea><img src="{neighbour.url}/a" onerror="window.ran=1"><script>window.ran=1</script>{{{{7*7}}}}'
    )
    content = f"{markup}\n\n![chart]({neighbour.url}/b) [run](javascript:window.ran=1) [docs]({neighbour.url}/c)"
    project = "<i>markup</i>"
    for text in (content, content + " again"):
        [saved] = site.add(project, text, title=markup, key=markup)
    page = enter(project)
    for view in (*VIEWS, f"memories?{urlencode({'q': markup})}", "memory?id={}"):
        assert page.goto(f"{page.folder}/{view.format(saved)}").ok
        assert page.locator("main img, body script").count() == 0
        assert page.evaluate("window.ran") is None
    expect(page.locator(".prose")).to_contain_text(markup)
    expect(page.locator(".prose a")).to_have_text(["docs"])
    assert neighbour.asked == []


def test_a_link_works_once_and_nothing_shows_without_its_cookie(enter, browser):
    page, stranger = enter("shop"), browser.new_page()
    for address in (page.link, f"{page.folder}/memories", f"{page.folder}/enter"):
        assert stranger.goto(address).status == 401
        expect(stranger.locator("main")).to_contain_text("evolving-memory web")
    stranger.close()
    assert request(page, "GET", "memories", Cookie="evolving-memory=wrong")[0] == 401
    assert page.evaluate("document.cookie") == ""
    assert page.evaluate("fetch('/api/list', {method: 'POST'}).then((reply) => reply.status)") == 401


def test_other_origins_and_host_names_are_refused(enter, site, neighbour):
    page = enter("shop")
    address, form = urlsplit(page.folder), urlencode({"seen": f"{site.lesson}@2", "step": "archive"})
    assert request(page, "GET", "memories")[0] == 200
    assert request(page, "GET", "memories", Host=f"memory.example:{address.port}")[0] == 403
    assert request(page, "POST", "bulk", form)[0] == 403
    for origin in ("null", neighbour.url):
        assert request(page, "POST", "bulk", form, Origin=origin)[0] == 403
    neighbour.html = f'<form method="post" action="{page.folder}/bulk?{form}"><button>Go</button></form>'
    other = page.context.new_page()
    other.goto(f"{neighbour.url}/web/")
    with other.expect_response(f"{page.folder}/bulk*") as answer:
        click(other, "Go")
    assert answer.value.status == 403
    assert {cookie for _, cookie in neighbour.asked} == {None}
    assert site.get(site.lesson)["state"] == "active"


def test_bad_requests_get_a_clear_answer_in_the_pages_language(enter):
    page = enter("shop")
    origin = page.folder.partition("/web/")[0]
    for name, status, words in [
        ("nowhere", 404, "no such page"),
        ("memory?id=nothing", 400, "not here any more"),
        ("memories?path=%5B", 400, "no such page"),
        ("memories?state=odd", 400, "“State” has a value that cannot be used"),
        ("memories?since=soon", 400, "“From” is not a date"),
        ("memories?from=999999999", 200, "Nothing matches"),
        ("timeline?session=unknown", 200, "Nothing of this conversation"),
    ]:
        answer = request(page, "GET", name)
        assert (answer[0], words in answer[1]) == (status, True), name
    for form, words in [
        ({"content": " "}, "内容为空"),
        ({"content": "A note", "confidence": "7"}, "置信度必须是"),
        ({"content": "A note", "expiresAt": "soon"}, "“过期时间”不是有效的日期"),
        ({"content": "A note", "key": "k" * 2000}, "“键名”有 2,000 字节"),
        ({"id": "gone", "content": "A note"}, "找不到这项内容"),
    ]:
        answer = request(page, "POST", "save", urlencode(form), Origin=origin, **{"Accept-Language": "zh-CN"})
        assert (answer[0], words in answer[1]) == (400, True), form
    assert request(page, "POST", "save", Origin=origin, **{"Content-Length": str(2 << 20)})[0] == 413


def test_a_recall_only_link_changes_nothing(enter, site):
    page = enter("shop", f"memory?id={site.lesson}", read_only="the mode is recall-only.")
    click(page, "Archive")
    says(page, "read-only")


def test_an_empty_store_helps_and_a_page_says_when_its_worker_has_gone(enter, product):
    page = enter(None, link=product.json("web")["url"])
    expect(page.locator(".empty")).to_contain_text("evolving-memory backfill")
    for view, words in [
        ("inbox", "Nothing to decide"),
        ("timeline", "No conversations yet"),
        ("activity", "No tokens"),
        ("memories", "evolving-memory backfill"),
    ]:
        visit(page, view)
        expect(page.locator("main")).to_contain_text(words)
    click(page, "New memory", "link")
    page.get_by_label("Content").fill("Not saved yet")
    product.cli("worker", "stop")
    click(page, "Save")
    expect(page.get_by_role("alert")).to_contain_text("evolving-memory web")
    expect(page.get_by_label("Content")).to_have_value("Not saved yet")

"""The web manager in real Chromium. The tests share one worker, and each changes only a project of its own."""

import http.client
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlencode, urlsplit

import pytest
from playwright.sync_api import expect

from pipeline.domain import jobs
from pipeline.domain.records import Memory, new_id, now
from pipeline.domain.turn import Step
from pipeline.home import Home
from pipeline.tasks import open_queue
from tests.support.chat_model import label_of, teach
from tests.support.filling import fill
from tests.support.product import Product
from tests.support.showcase import bury, chromium, plant, stock
from tests.support.worker import InProcessWorker, model_in

pytestmark = pytest.mark.web
expect.set_options(timeout=20_000)

VIEWS = ("memories", "memories?q=tests", "memory?id={}", "edit?id={}", "delete?id={}", "inbox", "timeline", "activity")


@pytest.fixture(scope="module")
def site(tmp_path_factory, models):
    product = Product(tmp_path_factory.mktemp("web"))
    worker = InProcessWorker(product.home, models)
    teach_a_trap(worker)
    product.lesson = stock(worker)
    notes = [("", text) for text in ("Logs are JSON.", "We log in JSON.", "The old API is in v1.py.")]
    plant(worker, "proposals", {("Notes",): notes}, [("merge", 0, 1), ("archive", 2)])
    fill(worker, "many", (f"Note number {number}" for number in range(35)))
    yield product
    product.close()


def teach_a_trap(worker):
    """Two conversations on one trap, which end up in the project "lessons"."""
    said = "ugh, start the services before the tests"
    steps = Step("edit", "app/__init__.py"), Step("run", "pytest -x", True, "ConnectionError: Redis is down")
    cues = {"requests": ["run the tests"], "files": ["**/*.test.ts"], "error": "ConnectionError: Redis is down"}
    trap = {"kind": "trap", "text": "Start the services before the tests.", "quote": said, "turns": [1]} | cues
    handoff = {"about": "Redis for the tests", "left": "Start Redis"}
    teach(worker, (said, "Redis was down.", *steps), session="first", reply={"lessons": [trap], "handoff": handoff})
    teach(
        worker,
        ("The tests failed once more", "The services were down."),
        reply=lambda request: {"again": [{"id": label_of(request, "Start the services"), "turns": [1]}]},
    )
    doomed = worker.save("The spare key is under the mat.")["id"]
    worker.call("memory_delete", model_in(), id=doomed, confirm=True)
    worker.writer.submit(jobs.Merge(former="shop", project="lessons", lasting=False), new_id())


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def enter(site, browser):
    """Opens a project by a fresh link. No page may raise, break its own policy or ask another server for anything."""
    contexts, faults = [], []

    def enter(project, product=site, **options):
        link = product.json("web", "--project", project)["url"]
        contexts.append(browser.new_context(**{"locale": "en-US"} | options))
        page = contexts[-1].new_page()
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
        page.on("request", lambda sent: urlsplit(sent.url).netloc == urlsplit(link).netloc or faults.append(sent.url))
        page.goto(link)
        page.link, page.folder = link, page.url.rpartition("/")[0]
        return page

    yield enter
    for context in contexts:
        context.close()
    assert faults == []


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


def click(page, name, role="button"):
    page.get_by_role(role, name=name, exact=True).first.click()


def says(page, text):
    expect(page.locator("#toast")).to_contain_text(text)


def request(page, method, name, body=None, **headers):
    """The status and text of a request from outside the browser, with the page's cookie unless another is given."""
    address = urlsplit(page.folder)
    cookie = "; ".join(f"{cookie['name']}={cookie['value']}" for cookie in page.context.cookies())
    connection = http.client.HTTPConnection("127.0.0.1", address.port)
    connection.request(method, f"{address.path}/{name}", body, {"Cookie": cookie} | headers)
    response = connection.getresponse()
    return response.status, response.read().decode()


def test_browsing_by_catalog_project_and_page(enter):
    page = enter("shop")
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


def test_search_as_you_type_with_filters_and_the_scores_parts(enter):
    page = enter("shop")
    best = page.locator("#results .row").first
    page.keyboard.press("/")
    page.keyboard.type("数据库备份")
    expect(best).to_contain_text("自动备份")
    expect(best.locator(".score")).to_contain_text("meaning +")
    page.get_by_label("Kind").select_option("episode")
    expect(page.locator("#results .tag.episode")).to_have_count(2)
    expect(page.locator("#results .row")).to_have_count(2)
    page.get_by_label("State").select_option("archived")
    expect(page.get_by_text("Nothing matches")).to_be_visible()
    click(page, "Clear the filters", "link")
    expect(page.locator("#results .tag.bad")).to_have_text(["disputed"] * 2)
    page.get_by_role("searchbox").fill("Note number 17")
    page.get_by_role("search").get_by_label("All projects").check()
    expect(best).to_contain_text("many")
    page.keyboard.press("j")
    page.keyboard.press("Enter")
    expect(page.locator("h1")).to_contain_text("Note number")


def test_a_memory_shows_markdown_provenance_relatives_and_differences(enter, site):
    page = enter("shop")
    click(page, "Start Postgres before the integration tests", "link")
    expect(page.locator(".prose strong")).to_have_text("running Postgres")
    expect(page.locator(".facts")).to_contain_text("main")
    expect(page.locator(".history del")).to_have_text("a minute")
    expect(page.locator(".history ins")).to_have_text("two minutes, then time out")
    page.locator(".related a").click()
    expect(page.locator("h1")).to_contain_text("its own transaction")
    page.go_back()
    expect(page.locator("h1")).to_contain_text("Start Postgres")
    assert "Postgres" not in page.evaluate("JSON.stringify([sessionStorage, localStorage, document.title])")


def test_a_lesson_shows_its_kind_cues_and_sources_and_a_turn_its_steps(enter):
    page = enter("lessons")
    expect(page.locator(".row", has_text="Redis for the tests").locator(".tag")).to_have_text("handoff note")
    click(page, "Start the services before the tests.", "link")
    expect(page.locator(".head .tag")).to_have_text("trap")
    expect(page.locator(".cues dd")).to_have_text(["run the tests", "**/*.test.ts", "ConnectionError: Redis is down"])
    expect(page.locator("aside .facts")).to_contain_text("2 conversations")
    expect(page.locator("aside q")).to_contain_text("start the services before the tests")
    page.locator(".related a", has_text="ugh").click()
    expect(page.locator(".steps dt")).to_have_text(["Edited", "failed"])
    expect(page.locator(".steps dd")).to_contain_text(["app/__init__.py", "Redis is down"])


def test_a_delete_that_waits_in_the_inbox_shows_its_preview_first(enter):
    page = enter("lessons")
    click(page, "Inbox 1", "link")
    click(page, "Accept")
    expect(page.locator("#preview")).to_contain_text("The spare key is under the mat.")
    click(page, "Erase for good")
    says(page, "Erased for good.")
    click(page, "Inbox", "link")
    expect(page.get_by_text("Nothing to decide")).to_be_visible()


def test_save_edit_pin_archive_restore_and_undo(enter, site):
    page = enter("editing")
    click(page, "New memory", "link")
    page.get_by_label("Content").fill("The cache lives in Redis.\nIt is flushed nightly.")
    click(page, "Save")
    says(page, "Saved.")
    page.keyboard.press("e")
    page.get_by_label("Content").fill("The cache lives in Valkey.\n" + "x" * 70_000)
    click(page, "Save")
    says(page, "the limit is 65,536")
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
    page.locator(".history li", has_text="v2 ·").get_by_role("button").click()
    expect(page.locator("h1")).to_have_text("The cache lives in Redis.")
    [listed] = [m for m in site.tool("memory_search", query="cache", project="editing")["results"] if m["project"]]
    stored = site.tool("memory_get", id=listed["id"], project="editing")
    assert (stored["state"], stored["pinned"], stored["expiresAt"]) == ("active", True, None)
    assert stored["content"] == "The cache lives in Redis.\nIt is flushed nightly."


def test_an_item_that_is_unticked_is_spared(enter, site):
    said = "The relay host is heron-42.internal."
    turns = [{"content": f"{job} hung. {said}", "kind": "episode", "project": "sparing"} for job in ("Mail", "Cron")]
    site.load(turns)
    doomed = site.tool("memory_save", content=said, project="sparing")["id"]
    page = enter("sparing")
    page.goto(f"{page.folder}/delete?id={doomed}&project=sparing")
    page.get_by_role("checkbox", name="Mail hung").uncheck()
    click(page, "Erase for good")
    says(page, "Erased for good.")
    assert {m["content"] for m in site.memories() if m["project"] == "sparing"} == {f"Mail hung. {said}", "Cron hung."}


def test_export_then_delete_after_a_confirmation(enter, site):
    doomed = site.tool("memory_save", content="The vault's codename is Zanzibar.", project="deleting")["id"]
    page = enter("deleting")
    page.get_by_text("Export", exact=True).click()
    with page.expect_download() as download:
        click(page, "JSON, a full backup")
    assert doomed in [memory["id"] for memory in json.loads(download.value.path().read_bytes())["memories"]]
    page.goto(f"{page.folder}/memory?id={doomed}")
    click(page, "Delete", "link")
    expect(page.locator("#preview")).to_contain_text("Zanzibar")
    click(page, "Cancel", "link")
    click(page, "Delete", "link")
    click(page, "Erase for good")
    says(page, "Erased for good.")
    expect(page.locator("main")).not_to_contain_text("Zanzibar")
    assert [file for file in site.home.rglob("*") if file.is_file() and b"Zanzibar" in file.read_bytes()] == []


def test_conflicts_are_settled_by_keyboard(enter, site):
    for key, texts in {
        "port": ("端口是 8080", "端口是 9090"),
        "os": ("CI runs on Debian", "CI runs on Alpine"),
    }.items():
        for text in texts:
            site.tool("memory_save", content=text, key=key, project="conflicts")
    page = enter("conflicts")
    click(page, "Inbox 2", "link")
    expect(page.locator("mark")).to_have_text(["8080", "9090", "Debian", "Alpine"])
    page.keyboard.press("j")
    page.keyboard.press("2")
    expect(page.locator("mark")).to_have_text(["8080", "9090"])
    page.keyboard.press("u")
    expect(page.locator(".case")).to_have_count(2)
    page.keyboard.press("k")
    page.keyboard.press("1")
    expect(page.locator("mark")).to_have_text(["Debian", "Alpine"])
    page.keyboard.press("m")
    page.keyboard.press("ControlOrMeta+a")
    page.keyboard.type("CI runs on Debian 12 and Alpine")
    page.keyboard.press("Control+Enter")
    expect(page.get_by_text("Nothing to decide")).to_be_visible()
    active = {m["title"] for m in site.json("list", "--project", "conflicts")["memories"] if m["project"]}
    assert active == {"端口是 8080", "CI runs on Debian 12 and Alpine"}


def test_proposals_are_decided_by_keyboard(enter, site):
    page = enter("proposals")
    click(page, "Inbox 2", "link")
    expect(page.locator(".case").first).to_be_focused()
    page.keyboard.press("y")
    says(page, "Accepted.")
    page.keyboard.press("n")
    says(page, "Declined.")
    active = {m["title"] for m in site.json("list", "--project", "proposals")["memories"] if m["project"]}
    assert active == {"We log in JSON.", "The old API is in v1.py."}


def test_the_timeline_gives_reasons_and_not_useful_lowers_the_rank_until_undone(enter, site):
    prompt, here = "How do we deploy the gateway with Helm?", {"project": "recalls"}
    for text in ("Deploy the gateway with helm upgrade.", "The gateway's Helm chart is in the deploy folder."):
        site.tool("memory_save", content=text, **here)
    site.recall("Write a haiku about autumn", session="first", **here)
    site.recall(prompt, session="first", **here)
    site.capture("Why is the lint job slow?", "It had no cache, so I added one for ruff.", session="first", **here)

    def ranking():
        return [hit["id"] for hit in site.tool("memory_search", query=prompt, limit=2, **here)["results"]]

    before, page = ranking(), enter("recalls")
    click(page, "Timeline", "link")
    expect(page.locator(".moment > .line > b")).to_have_text(
        ["Nothing recalled · weak match", "Recalled · ranked", "Kept · captured turn"]
    )
    expect(page.locator(".recalled .score").first).to_contain_text("keywords +")
    click(page, "Not useful")
    says(page, "rank lower")
    assert ranking() == before[::-1]
    click(page, "Undo")
    says(page, "Undone.")
    assert ranking() == before


def test_the_queue_is_live_and_a_dead_letter_can_be_retried(enter, site):
    page = enter("shop")
    click(page, "Activity", "link")
    for plot in ("Recall time", "Backlog", "Token use"):
        expect(page.get_by_role("img", name=plot).locator("rect").last).to_be_visible()
    said = {"confidence": 0.9, "speaker": "user", "said_at": now()}
    memory = Memory(id=new_id(), project="retried", kind="fact", body="Saved at last.", **said)
    bury(open_queue(Home(site.home)), jobs.Save(memory=memory))
    expect(page.locator(".jobs")).to_contain_text("No space left")
    click(page, "Retry")
    says(page, "Queued again.")
    site.cli("queue", "wait")
    expect(page.locator(".tiles .bad")).to_have_count(0)
    assert site.tool("memory_get", id=memory.id, project="retried")["content"] == "Saved at last."


def test_every_view_fits_a_narrow_window_in_both_languages_and_themes(enter, site):
    page = enter("shop", locale="zh-CN", color_scheme="dark", viewport={"width": 360, "height": 700})
    for switch, menu, background in [
        ("English", "时间线", "rgb(18, 20, 25)"),
        ("中文", "Timeline", "rgb(246, 247, 249)"),
    ]:
        for view in VIEWS:
            assert page.goto(f"{page.folder}/{view.format(site.lesson)}").ok
            expect(page.locator(".menu")).to_contain_text(menu)
            expect(page.locator("body")).to_have_css("background-color", background)
            assert page.evaluate("document.documentElement.scrollWidth <= innerWidth"), view
        page.locator("[data-theme-switch]").click()
        with page.expect_navigation():
            click(page, switch)


def test_memory_text_never_runs_and_loads_nothing(enter, site, neighbour):
    markup = (
        f'"></textarea><img src="{neighbour.url}/a" onerror="window.ran=1"><script>window.ran=1</script>{{{{7*7}}}}'
    )
    content = f"{markup}\n\n![chart]({neighbour.url}/b) [run](javascript:window.ran=1) [docs]({neighbour.url}/c)"
    project = "<i>markup</i>"
    for text in (content, content + " again"):
        saved = site.tool("memory_save", content=text, title=markup, key=markup, project=project)
    page = enter(project)
    for view in (*VIEWS, f"memories?{urlencode({'q': markup})}", "memory?id={}"):
        assert page.goto(f"{page.folder}/{view.format(saved['id'])}").ok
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
    address, form = urlsplit(page.folder), urlencode({"id": site.lesson})
    assert request(page, "GET", "memories")[0] == 200
    assert request(page, "GET", "memories", Host=f"memory.example:{address.port}")[0] == 403
    assert request(page, "POST", "archive", form)[0] == 403
    for origin in ("null", neighbour.url):
        assert request(page, "POST", "archive", form, Origin=origin)[0] == 403
    neighbour.html = f'<form method="post" action="{page.folder}/archive?{form}"><button>Go</button></form>'
    other = page.context.new_page()
    other.goto(f"{neighbour.url}/web/")
    with other.expect_response(f"{page.folder}/archive*") as answer:
        click(other, "Go")
    assert answer.value.status == 403
    assert {cookie for _, cookie in neighbour.asked} == {None}
    assert site.tool("memory_get", id=site.lesson, project="shop")["state"] == "active"


def test_bad_requests_get_a_clear_answer(enter):
    page = enter("shop")
    origin = page.folder.partition("/web/")[0]
    for name, status, words in [
        ("nowhere", 404, "no such page"),
        ("memory?id=nothing", 400, "has no memory"),
        ("memories?path=%5B", 400, "no such page"),
        ("memories?state=odd", 400, "is one of"),
        ("memories?from=999999999", 200, "Nothing matches"),
        ("timeline?session=unknown", 200, "Nothing of this conversation"),
    ]:
        answer = request(page, "GET", name)
        assert (answer[0], words in answer[1]) == (status, True), name
    assert request(page, "POST", "save", Origin=origin, **{"Content-Length": str(2 << 20)})[0] == 413


def test_a_recall_only_link_changes_nothing(enter, site, monkeypatch):
    monkeypatch.setitem(site.env, "EVOLVING_MEMORY_MODE", "recall-only")
    page = enter("shop")
    page.goto(f"{page.folder}/memory?id={site.lesson}")
    click(page, "Archive")
    says(page, "read-only")


def test_an_empty_store_helps_and_a_page_says_when_its_worker_has_gone(enter, product):
    page = enter("new", product)
    for view, words in [
        ("inbox", "Nothing to decide"),
        ("timeline", "No conversations yet"),
        ("activity", "No tokens"),
    ]:
        page.goto(f"{page.folder}/{view}")
        expect(page.locator("main")).to_contain_text(words)
    click(page, "Memories", "link")
    expect(page.locator(".empty")).to_contain_text("evolving-memory backfill")
    click(page, "New memory", "link")
    page.get_by_label("Content").fill("Not saved yet")
    product.cli("worker", "stop")
    expect(page.get_by_role("alert")).to_contain_text("evolving-memory web")
    click(page, "Save")
    expect(page.get_by_label("Content")).to_have_value("Not saved yet")

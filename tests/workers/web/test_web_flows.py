"""The web manager in real Chromium: tidying a store, and acting on nothing but what the user sees."""

import pytest
from playwright.sync_api import expect

from pipeline.caller import Caller
from pipeline.domain import jobs
from pipeline.domain.records import Memory, new_id
from pipeline.domain.turn import Step
from tests.support.browsing import click, double_click, says, visit
from tests.support.chat_model import label_of, teach
from tests.support.filling import fill
from tests.support.showcase import plant

pytestmark = pytest.mark.web

GLOBAL_RULE = "Always answer with short commit messages."


def in_talk(project, turn=1):
    return Caller(project=project, role="model", session=f"talk in {project}", turn=turn, agent="claude-code")


def opening(site, project):
    return site.call("recall", Caller(project=project), standing=True)["text"]


def dispute(site, project, count):
    """Opens conflicts on the ports of this many services."""
    for number in range(count):
        site.add(project, *(f"Service {number} listens on {port}" for port in (8080, 9090)), key=f"port.{number}")


def unsettled(site, project):
    return [each["new"]["key"][-1] for each in site.call("inbox", Caller(project=project))["conflicts"]]


def second_tab(page):
    other = page.context.new_page()
    other.goto(page.url)
    return other


# What the agent knows


def test_rules_are_added_edited_reordered_and_removed_on_the_first_page(enter, site, tmp_path):
    (tmp_path / "AGENTS.md").write_text("Tabs are for makefiles.\n")
    site.add("rules", "The cache lives in Redis.")
    page = enter("rules", folder=tmp_path)
    rules = page.locator("#rules .title")
    for text in ("Tabs are for makefiles.", "Small commits."):
        page.get_by_label("New rule").fill(text)
        page.keyboard.press("Enter")
        expect(rules.filter(has_text=text)).to_be_visible()
    expect(page.get_by_label("New rule")).to_have_value("")
    expect(page.locator(".left-out")).to_contain_text("the instruction files say it already")
    click(page.locator("#lessons .row", has_text="Redis"), "Make it a rule")
    says(page, "opens every conversation")
    click(page.locator("#rules .row", has_text="Redis"), "Move to the top")
    says(page, "Moved.")
    click(page.locator("#rules .row", has_text="Tabs"), "Remove")
    says(page, "no longer opens")
    click(page.locator("#rules .row", has_text="Small"), "Edit")
    page.keyboard.type(" Always.")
    page.keyboard.press("Control+Enter")
    says(page, "Saved.")
    click(page.locator("#rules .row", has_text="Redis"), "Move down")
    says(page, "Moved.")
    shown, text = rules.all_inner_texts(), opening(site, "rules")
    assert sorted(shown) == [GLOBAL_RULE, "Small commits. Always.", "The cache lives in Redis."]
    assert (shown[1], shown) == ("The cache lives in Redis.", sorted(shown, key=text.index))
    assert page.locator("pre.exact").text_content() == text
    expect(page.locator(".budget")).to_contain_text("of 1,500 tokens")


def test_a_lesson_shows_its_thread_and_counts_and_its_cues_can_be_edited(enter, site):
    said = "ugh, start the services before the tests"
    ran = Step("edit", "app/__init__.py"), Step("run", "pytest -x", True, "ConnectionError: Redis is down")
    cues = {"requests": ["run the tests"], "files": ["**/*.test.ts"], "error": "ConnectionError: Redis is down"}
    trap = {"kind": "trap", "text": "Start the services before the tests.", "quote": said, "turns": [1]} | cues
    reply = {"lessons": [trap], "handoff": {"about": "Redis for the tests", "left": "Start Redis"}}
    teach(site, (said, "Redis was down.", *ran), project="lessons", reply=reply)
    site.call("recall", in_talk("lessons"), standing=True)
    page = enter("lessons")
    expect(page.locator("#handoffs")).to_contain_text("Left: Start Redis")
    teach(
        site,
        ("The tests failed once more", "The services were down."),
        project="lessons",
        reply=lambda request: {"again": [{"id": label_of(request, "Start the services"), "turns": [1]}]},
    )
    click(page, "Start the services before the tests.", "link")
    expect(page.locator(".cues dd")).to_have_text(["run the tests", "**/*.test.ts", "ConnectionError: Redis is down"])
    expect(page.locator("aside .facts")).to_contain_text("Came up in2 conversations Handed to1 conversation")
    expect(page.locator(".thread .exact")).to_have_text(
        [said, "Redis was down.", "The tests failed once more", "The services were down."]
    )
    click(page, "Edit the cues")
    page.get_by_label("Commands").fill("make check\n\ntox")
    page.get_by_label("Files").fill("")
    page.keyboard.press("Control+Enter")
    expect(page.locator(".cues dd")).to_have_text(["run the tests", "make check", "tox", cues["error"]])
    assert "Start the services" in site.call("recall", Caller(project="lessons"), commands=["tox -e py"])["text"]
    click(page.locator(".thread"), "Turn 1", "link")
    expect(page.locator("h1")).to_have_text(said)
    expect(page.locator(".steps dt")).to_have_text(["Edited", "failed"])
    expect(page.locator(".steps dd")).to_contain_text(["app/__init__.py", "Redis is down"])
    click(page, "Edit", "link")
    page.get_by_label("Result").fill("Redis was stopped. password=hunter2hunter2")
    click(page, "Save")
    says(page, "Saved.")
    expect(page.locator("h1")).to_have_text(said)
    expect(page.locator(".steps dt")).to_have_text(["Edited", "failed"])
    [turn] = (text for text in site.texts("lessons") if "Result: Redis was stopped." in text)
    assert "hunter2" not in turn
    visit(page, "memories?kind=handoff")
    expect(page.locator("#results .tag")).to_have_text(["handoff note"])


def test_a_trial_shows_what_would_be_handed_over_and_why_the_rest_would_not(enter, site):
    notes = ("Deploy the gateway with `helm upgrade`.", "Invoices are rounded in src/billing/tax.py.", "Logs are JSON.")
    plant(site, "trial", {("Notes",): [("", text) for text in notes]})
    page = enter("trial", "try")
    given = page.locator(".given .title")
    page.get_by_label("Request").fill("How do we deploy the gateway with Helm?")
    expect(given).to_have_text([notes[0]])
    expect(page.locator(".missed .row", has_text="Logs")).to_contain_text("Too weak a match")
    page.get_by_label("Request").fill("")
    page.get_by_label("File").fill("src\\billing\\tax.py")
    expect(given).to_have_text([notes[1]])
    page.get_by_label("File").fill("")
    page.get_by_label("Command").fill("helm upgrade gateway ./chart")
    expect(given).to_have_text([notes[0]])
    page.get_by_label("Command").fill("ls")
    expect(page.locator(".given")).to_contain_text("Nothing would be handed over.")
    assert "helm" not in page.url.lower()
    assert site.call("conversations", Caller(project="trial"))["conversations"] == []


# The timeline


def test_the_timeline_shows_what_was_given_then_and_what_nearly_was(enter, site):
    user, notes = Caller(project="past"), ["The gateway listens on port 8080.", "Logs are JSON."]
    port = plant(site, "past", {("Notes",): [("", text) for text in notes]})[notes[0]]
    [pinned] = site.add("past", "The office is in Lisbon.", pinned=True)
    site.call("recall", in_talk("past"), prompt="Which port does the gateway listen on?", standing=True)
    site.call("edit", user, id=port, content="The gateway listens on port 9090.")
    site.call("edit", user, id=pinned, pinned=False)
    page = enter("past", "timeline")
    moment = page.locator(".recalled")
    expect(moment.locator("> .line")).to_contain_text("Claude Code")
    expect(moment.locator(".row", has_text="port 8080")).to_contain_text("version 1, reworded since")
    expect(moment.locator(".row", has_text="Lisbon")).to_contain_text("It was pinned")
    expect(moment).not_to_contain_text("9090")
    moment.get_by_text("Near misses").click()
    expect(moment.locator(".missed .row", has_text="Logs")).to_contain_text("Too weak a match")


def test_not_useful_lowers_the_rank_until_undone(enter, site):
    prompt, user = "How do we deploy the gateway with Helm?", Caller(project="recalls")
    site.add("recalls", "Deploy the gateway with helm upgrade.", "The gateway's Helm chart is in the deploy folder.")
    site.recall("Write a haiku about autumn", in_talk("recalls"))
    site.recall(prompt, in_talk("recalls", 2))
    site.capture("Why is the lint job slow?", "It had no cache.", project="recalls", session="talk in recalls")

    def ranking():
        return [hit["id"] for hit in site.search(prompt, user, limit=2)]

    before, page = ranking(), enter("recalls", "timeline")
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


# Many at once


def test_a_whole_result_is_archived_at_once_and_comes_back_with_one_undo(enter, site):
    fill(site, "junk", (f"Junk number {number}" for number in range(40)))
    page = enter("junk", "memories?kind=fact&from=30")
    address = page.url
    click(page, "Tick all 41")
    expect(page.get_by_role("toolbar")).to_contain_text("Ticked 41")
    page.get_by_role("checkbox", name=GLOBAL_RULE).uncheck()
    expect(page.get_by_role("toolbar")).to_contain_text("Ticked 40")
    site.add("junk", "This came after the list was shown.")
    click(page, "Archive")
    says(page, "Archived: 40.")
    expect(page.locator("#results .title")).to_have_text(["This came after the list was shown.", GLOBAL_RULE])
    assert page.url == address
    click(page, "Undo")
    says(page, "Undone.")
    assert len(site.texts("junk")) == 41
    visit(page, "memories")
    page.locator(".tick").nth(15).check()
    place = page.evaluate("scrollY")
    page.get_by_role("button", name="Archive").dispatch_event("click")
    says(page, "Archived.")
    assert page.evaluate("scrollY") == place > 0


def test_ticked_rows_are_erased_with_one_preview_in_which_items_can_be_spared(enter, site):
    said = ["The relay host is heron-42.internal.", "The old wiki is at wiki-7.internal.", "Lunch is at noon daily."]
    for job in ("Mail", "Cron"):
        site.capture(f"{job} hung this morning. {said[0]}", "It was restarted.", project="erasing", statements=())
    site.add("erasing", "The cache lives in Redis.", *said)
    page = enter("erasing", "memories")
    page.get_by_role("checkbox", name=said[2]).click()
    page.get_by_role("checkbox", name=said[0]).click(modifiers=["Shift"])
    click(page, "Delete")
    click(page, "Cancel")
    click(page, "Delete")
    dialog = page.get_by_role("dialog")
    expect(dialog).to_contain_text("To be erased: 3")
    dialog.get_by_role("checkbox", name="Mail hung").uncheck()
    dialog.get_by_role("checkbox", name="Lunch").uncheck()
    click(page, "Erase for good")
    says(page, "Erased for good: 2.")
    expect(page.locator("#results .title")).to_have_text([said[2], "The cache lives in Redis.", GLOBAL_RULE])
    assert [text[9:13] for text in site.texts("erasing") if "heron" in text] == ["Mail"]


def test_memories_and_topics_are_moved_and_renamed(enter, site):
    filed = {("Tests",): [("", "Tests use pytest."), ("", "Logs are JSON.")], ("Ops",): [("", "We deploy on Fridays.")]}
    plant(site, "moving", filed)
    page = enter("moving", "memories")
    page.get_by_role("checkbox", name="Logs").check()
    page.get_by_text("Move", exact=True).click()
    page.get_by_label("To the topic").select_option("Ops")
    page.get_by_label("To a new topic").fill("Logging")
    click(page, "Turns", "link")
    expect(page.locator("h1")).to_have_text("Turns")
    page.go_back()
    page.get_by_role("checkbox", name="Logs").check()
    page.get_by_text("Move", exact=True).click()
    page.get_by_label("To a new topic").focus()
    page.keyboard.press("Enter")
    says(page, "Moved: 1 of 1.")
    page.locator(".catalog").get_by_text("Tests").click()
    page.get_by_text("Rename or move").click()
    page.get_by_label("Title").fill("Checks")
    page.get_by_role("combobox", name="Under").select_option("Ops")
    click(page, "Save")
    expect(page.locator(".head p").first).to_have_text("Memories › Ops › Checks")
    paths = {memory.content[:4]: memory.path for memory in site.table.records(Memory, project="moving")}
    assert paths == {"Test": ("Ops", "Checks"), "Logs": ("Ops", "Logging"), "We d": ("Ops",)}
    page.get_by_label("Tick all that are shown").check()
    page.get_by_text("Move", exact=True).click()
    page.get_by_label("To the project").select_option("shop")
    click(page, "Move them")
    says(page, "Moved: 1 of 1.")
    assert "Tests use pytest." in site.texts("shop")
    click(page, "Undo")
    expect(page.locator("#results .title")).to_have_text(["Tests use pytest."])


# Acting once, on what is shown


def test_a_notice_offers_no_undo_of_an_earlier_change_and_never_comes_back(enter, site):
    [memory] = site.add("notices", "The cache lives in Redis.")
    page = enter("notices", f"memory?id={memory}")
    site.call("edit", Caller(project="notices"), id=memory, pinned=True)
    click(page, "Pin")
    says(page, "Nothing had to change.")
    expect(page.locator("#toast form")).to_have_count(0)
    click(page, "Edit", "link")
    page.get_by_label("Content").fill("The cache lives in Redis.  ")
    click(page, "Save")
    says(page, "Nothing had to change.")
    expect(page.locator("#toast form")).to_have_count(0)
    click(page, "Unpin")
    says(page, "Unpinned.")
    click(page, "Turns", "link")
    expect(page.locator("h1")).to_have_text("Turns")
    for again in (page.go_back, page.reload):
        again()
        expect(page.locator("h1")).to_have_text("The cache lives in Redis.")
        expect(page.locator(".toast")).to_have_count(0)


def test_the_second_of_two_edits_is_warned_and_keeps_its_text(enter, site):
    [memory] = site.add("tabs", "The cache lives in Redis.")
    page = enter("tabs", f"edit?id={memory}")
    other = second_tab(page)
    for tab, text in ((other, "The cache lives in Valkey."), (page, "The cache lives in Redis, on port 6380.")):
        tab.get_by_label("Content").fill(text)
        click(tab, "Save")
        says(other, "Saved.")
    expect(page.locator(".outdated ins")).to_have_text("Valkey")
    assert site.texts("tabs") == {"The cache lives in Valkey."}
    click(page, "Save")
    says(page, "Saved.")
    click(other, "Archive")
    expect(other.get_by_role("alert").last).to_contain_text("reworded since this page was shown")
    site.call("edit", Caller(project="tabs"), id=memory, content="The cache lives in memory.")
    page.keyboard.press("u")
    expect(page.get_by_role("dialog")).to_contain_text("other changes since")
    assert site.texts("tabs") == {"The cache lives in memory."}


def test_an_undo_that_reaches_other_memories_says_so_first(enter, site):
    ids = plant(site, "filing", {("Notes",): [("", f"Note number {number}") for number in range(3)]})
    site.writer.submit(jobs.Refile(project="filing", former=("Notes",), path=("Facts",)), new_id())
    page = enter("filing", f"memory?id={ids['Note number 0']}")
    for answer, topic in (("Cancel", "Facts"), ("Go ahead", "Notes")):
        click(page.locator(".history li", has_text="Refiled"), "Undo")
        expect(page.locator("dialog h2")).to_have_text("This undo changes 3 memories")
        expect(page.locator("dialog .change").first).to_have_text("Catalog Facts → Notes")
        click(page, answer)
        expect(page.locator("dialog[open]")).to_have_count(0)
        assert {memory.path for memory in site.table.records(Memory, project="filing")} == {(topic,)}


def test_clicks_and_keys_settle_one_conflict_each_and_only_in_view(enter, site):
    dispute(site, "keys", 8)
    page = enter("keys", "inbox")
    expect(page.locator("mark")).to_have_text(["8080", "9090"] * 8)
    double_click(page, page.get_by_role("button", name="Keep the later").first, "Conflict settled.")
    assert unsettled(site, "keys") == list("1234567")

    for key in "jjj1":
        page.keyboard.press(key)
    expect(page.locator(".case")).to_have_count(6)
    expect(page.locator(".case", has_text="Service 5")).to_be_focused()
    expect(page.locator(".case:focus")).to_be_in_viewport(ratio=0.9)
    assert unsettled(site, "keys") == list("123567")

    # Held by the server, since `page.route` returns before Chromium's renderer has begun to intercept.
    with site.writer.held:
        page.keyboard.type("11u2")
        expect(page.locator("html")).to_contain_class("busy")
    says(page, "Undone.")
    expect(page.locator(".case", has_text="Service 5")).to_be_focused()
    page.keyboard.press("2")
    says(page, "Conflict settled.")
    assert ("Service 5 listens on 9090" in site.texts("keys"), unsettled(site, "keys")) == (True, list("12367"))

    page.evaluate("scrollTo(0, 0)")
    page.keyboard.press("1")
    expect(page.locator(".case:focus")).to_be_in_viewport(ratio=0.9)
    page.locator(".case:focus").get_by_text("Write a merged one").click()
    page.keyboard.type(", 8081 or 9092")
    page.keyboard.press("Control+Enter")
    expect(page.locator(".case")).to_have_count(4)
    assert "Service 6 listens on 9090, 8081 or 9092" in site.texts("keys")


def test_a_draft_outlasts_other_cards_back_and_the_language_and_a_merge_keeps_the_pin(enter, site):
    site.add("drafts", "The office is in Lisbon", key="office", pinned=True)
    site.add("drafts", "The office is in Porto", key="office")
    dispute(site, "drafts", 1)
    page, merged = enter("drafts", "inbox"), "The office is in Porto and in Lisbon"
    page.keyboard.press("m")
    page.keyboard.type(" and in Lisbon")
    draft = page.locator(".inline[open] textarea")
    click(page.locator(".case").last, "Both hold")
    says(page, "Conflict settled.")
    expect(draft).to_have_value(merged)
    click(page, "Open", "link")
    expect(page.locator("h1")).to_contain_text("Lisbon")
    page.go_back()
    expect(draft).to_have_value(merged)
    click(page, "中文")
    expect(page.locator("html")).to_have_attribute("lang", "zh-CN")
    expect(draft).to_have_value(merged)
    assert "Porto" not in page.evaluate("JSON.stringify([sessionStorage, localStorage])")
    assert not page.evaluate("dispatchEvent(new Event('beforeunload', {cancelable: true}))")
    click(page, "保存")
    says(page, "冲突已解决。")
    assert [m.content for m in site.table.records(Memory, project="drafts") if m.pinned and m.state == "active"] == [
        merged
    ]
    assert page.evaluate("dispatchEvent(new Event('beforeunload', {cancelable: true}))")

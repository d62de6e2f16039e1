"""What a delete, an incognito conversation and an excluded project mean for a team's server."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline.domain.records import Memory, Version
from pipeline.recall.search import Hit
from pipeline.team.merge import TeamHits, merge
from tests.support.linked import DEPLOY, recalled, recording_relay, send, shared
from tests.support.product import Refused
from tests.support.servers import end, free_ports
from tests.support.team_worker import copy, fact

pytestmark = pytest.mark.team

NPM, LOGS, PYTHON = "We use npm", "Logs go to /var/log/shop", "CI uses Python 3.12"


@pytest.fixture
def team(running_team):
    return running_team


def stored(team, project):
    return str(team.table.records(Memory, Version, project=project))


def active(team, project):
    return sorted((m.author, m.content) for m in team.table.records(Memory, project=project) if m.state == "active")


def notes(result):
    return " ".join(result.get("notes", ()))


@pytest.mark.parametrize("change", ["delete", "archive", "revise"])
def test_the_second_persons_copy_outlasts_the_firsts(team, project, change):
    alice, bob = (team.remote(team.url, person, project) for person in ("alice", "bob"))
    for person in (alice, bob):
        person.call("share", {"id": "1", "copy": copy(DEPLOY)})
    if change == "delete":
        alice.call("unshare", {"id": "1"})
    elif change == "archive":
        alice.call("share", {"id": "1", "copy": copy(DEPLOY, holds=False), "changed": ["holds"]})
    else:
        alice.call("share", {"id": "1", "copy": copy(LOGS), "changed": ["content"]})
    assert active(team, project) == [("alice", LOGS)] * (change == "revise") + [("bob", DEPLOY)]


def test_a_delete_on_the_server_says_whose_memory_it_is_and_spares_the_others(team, project):
    alice, bob = (team.remote(team.url, person, project) for person in ("alice", "bob"))
    alice.call("share", {"id": "1", "copy": copy(DEPLOY)})
    hers = shared(team, project)[DEPLOY].id
    bob.call("share", {"id": "1", "copy": copy(DEPLOY)})
    preview = bob.call("memory_delete", {"id": hers})
    assert preview["count"] == 1 and "Shared by: alice." in notes(preview)
    bob.call("memory_delete", {"id": hers, "confirm": True, "preview": preview["preview"]})
    assert active(team, project) == [("bob", DEPLOY)]


def test_an_unshare_takes_no_teammates_turn_or_rewording(team, project):
    alice, bob = (team.remote(team.url, person, project) for person in ("alice", "bob"))
    turn = f"Request: How do I deploy?\nResult: {DEPLOY}"
    bob.call("share", {"id": "1", "copy": copy(turn, kind="episode")})
    for number, content in enumerate((DEPLOY, NPM)):
        alice.call("share", {"id": str(number), "copy": copy(content)})
    bob.call("memory_revise", {"id": shared(team, project)[NPM].id, "content": "We use yarn"})
    alice.call("share", {"id": "1", "copy": copy(NPM, holds=False), "changed": ["holds"]})
    for number in "011":
        alice.call("unshare", {"id": number})
    assert active(team, project) == [("bob", turn), ("bob", "We use yarn")]
    assert NPM not in stored(team, project)
    assert bob.call("memory_get", {"id": shared(team, project)["We use yarn"].id})["history"]


def test_cues_are_redacted_and_follow_a_change_and_a_partial_delete(team, project):
    alice, secret = team.remote(team.url, "alice", project), "ghp_" + "aB3dE5gH7j" * 3 + "K9mN1p"
    alice.call("share", {"id": "1", "copy": copy(DEPLOY, cues={"commands": [f"ship {secret}"]})})
    changed = copy(DEPLOY, cues={"files": ["tools/*.sh"], "requests": ["deploy to zebra-quartz"]})
    alice.call("share", {"id": "1", "copy": changed, "changed": ["cues"]})
    assert "zebra-quartz" in stored(team, project) and secret not in stored(team, project)
    alice.call("unshare", {"id": "1", "left": copy(DEPLOY, cues={"files": ["tools/*.sh"]})})
    assert shared(team, project)[DEPLOY].cues.files == ("tools/*.sh",) and "zebra-quartz" not in stored(team, project)


def test_one_answer_settles_a_conflict_with_a_fact_that_several_saved(team, project):
    people = [team.remote(team.url, person, project) for person in ("alice", "bob", "chen", "dana")]
    for person, port in zip(people, (8080, 9090, 8080, 9090), strict=True):
        person.call("share", {"id": "1", "copy": copy(f"The port is {port}", key="port")})
    [conflict] = people[0].call("memory_conflicts", {})["conflicts"]
    people[0].call("memory_conflict_resolve", {"conflictId": conflict["id"], "keep": "new"})
    assert active(team, project) == [("bob", "The port is 9090"), ("dana", "The port is 9090")]
    assert not people[0].call("memory_conflicts", {})["conflicts"]


@given(st.lists(st.tuples(st.sampled_from("abc"), st.lists(st.sampled_from("abc"), max_size=3)), max_size=6))
def test_each_shared_text_is_given_by_one_memory(found):
    hits = tuple(Hit(fact(text), 1, {}, tuple(map(fact, sides))) for text, sides in found)
    merged, _ = merge([], TeamHits(hits), str)
    assert [hit.memory.content for hit in merged] == list(dict.fromkeys(text for text, _ in found))
    memories = {each for hit in merged for each in (hit.memory, *hit.disputed_by)}
    assert len(memories) == len({each.content for each in memories})


def test_a_delete_reaches_the_server_when_it_can_and_says_so_when_it_cannot(team, project, machine):
    [port] = free_ports(1)
    server = team.serve(port=port)
    alice = machine("alice", connect=False)
    private = alice.tool("memory_save", content="The office is in Hangzhou")["id"]
    alice.cli("connect", server.url, "--as", project, input=alice.token)
    deploy, npm, logs, _ = (alice.tool("memory_save", content=text)["id"] for text in (DEPLOY, NPM, LOGS, PYTHON))
    send(alice)
    assert server.url not in notes(alice.tool("memory_delete", id=private))
    assert "is erased there" in notes(alice.tool("memory_delete", id=deploy))
    assert server.url in notes(alice.json("forget", "--project"))

    team.tokens.revoke("alice")
    assert "they stay, because your token" in notes(alice.tool("memory_delete", id=deploy, confirm=True))
    end(server)
    assert "cannot be reached" in notes(alice.tool("memory_delete", id=npm, confirm=True))
    assert "of what you deleted: 2" in alice.cli("disconnect")
    told = alice.cli("delete", logs, "--yes")
    assert "no longer connected" in told and shared(team, project)[LOGS].id[:8] in told
    assert "of what you deleted: 3" in alice.cli("team", "status")

    team.serve(port=port)
    alice.cli("connect", server.url, "--as", project, input=team.tokens.add("alice", [], [project])[0])
    send(alice)
    assert shared(team, project).keys() == {PYTHON}
    assert "of what you deleted" not in alice.cli("disconnect")


def test_a_shared_turn_loses_an_erased_sentence_on_the_server_too(team, project, machine):
    alice, marker = machine("alice", turns=True), "The vault marker is zebra-quartz-4417"
    alice.capture("Why is the build slow?", f"The Docker layer cache was off. {marker}.")
    fact = alice.tool("memory_save", content=marker)["id"]
    send(alice)
    [turn] = [memory for memory in alice.memories() if memory["kind"] == "episode"]
    alice.tool("memory_revise", id=turn["id"], confidence=0.6)
    send(alice)
    assert turn["id"][:8] in notes(alice.tool("memory_delete", id=fact, confirm=True))
    send(alice)
    assert "zebra-quartz" not in stored(team, project)
    assert ["layer cache" in content for content in shared(team, project)] == [True]


def test_nothing_of_an_incognito_conversation_or_an_excluded_project_reaches_the_server(team, project, machine):
    for person in ("bob", "chen"):
        team.remote(team.url, person, project).call("share", {"id": "1", "copy": copy(DEPLOY)})
    theirs = shared(team, project)[DEPLOY].id
    with recording_relay(team.url) as (url, sent):
        alice = machine("alice", url=url)
        assert recalled(alice, "Where is the deploy script?", DEPLOY)["text"].count(DEPLOY) == 1
        assert len(alice.tool("memory_search", query="deploy script")["results"]) == 1
        alice.ask("command", session="secret", input="off")
        assert b"deploy script" in sent
        sent.clear()
        alice.ask("warm", session="secret")
        alice.recall("Where is the deploy script?", session="secret")
        alice.recall("", failure="ship.sh: not found", session="secret")
        alice.ask("tool", session="secret", name="memory_search", arguments={"query": "deploy"})
        with pytest.raises(Refused, match="no memory"):
            alice.ask("tool", session="secret", name="memory_get", arguments={"id": theirs})
        alice.configure(f"excludeProjects = {json.dumps([alice.json('status')['project']])}\n")
        alice.run("search", "deploy")
        alice.run("show", theirs)
        assert not sent


def test_a_model_changes_a_shared_memory_as_the_user_only_with_the_users_yes(team, project, machine):
    alice, sail = machine("alice"), "The deploy script is tools/sail.sh"
    team.remote(team.url, "bob", project).call("share", {"id": "1", "copy": copy(DEPLOY)})
    theirs = shared(team, project)[DEPLOY].id

    def model(name, arguments, **fields):
        return alice.ask("tool", name=name, arguments=arguments, session="talk", turn=1, said=sail, **fields)

    for name, more in (("memory_delete", {"confirm": True}), ("memory_archive", {})):
        with pytest.raises(Refused, match="user"):
            model(name, {"id": theirs, "quote": sail} | more)
    revision = {"id": theirs, "content": sail, "quote": sail}
    question = model("memory_revise", revision, canAsk=True)["question"]
    assert DEPLOY in question and sail in question and shared(team, project).keys() == {DEPLOY}
    choice = {"conflictId": model("memory_revise", revision)["result"]["conflictId"], "keep": "new"}
    assert f"old, shared by bob: {DEPLOY}" in model("memory_conflict_resolve", choice, canAsk=True)["question"]
    assert active(team, project) == [("alice", sail), ("bob", DEPLOY)]
    model("memory_conflict_resolve", choice, canAsk=True, approved=True)
    assert active(team, project) == [("alice", sail)]

"""A team's server and its users' machines, from outside."""

import json
import shlex
import subprocess
import tomllib
from itertools import product as product_of

import click
import msgspec
import pytest
import trustme

from pipeline.domain.records import Entry, Memory, new_id
from pipeline.errors import Denied, Fault, Unavailable
from pipeline.home import Home
from pipeline.settings import load_settings
from pipeline.team.backends import open_backends
from tests.support.chat_model import LESSONS, TURNS
from tests.support.dsh import frames, installed_dsh
from tests.support.linked import DEPLOY, recalled, recording_relay, reminded, send, shared
from tests.support.product import Refused, eventually
from tests.support.servers import EXAMPLE, Team, end, free_ports, post
from tests.support.team_worker import copy
from workers.cli import cli
from workers.operations import OPERATIONS
from workers.team.link import Link, Remote
from workers.team_server.operations import OFFERED

pytestmark = pytest.mark.team

ARGUMENTS = {
    "memory_search": {"query": "deploy"},
    "memory_conflicts": {},
    "memory_get": {"id": ""},
    "memory_revise": {"id": "", "content": "Changed"},
    "memory_archive": {"id": ""},
    "memory_delete": {"id": "", "confirm": True},
    "memory_conflict_resolve": {"conflictId": "none", "keep": "old"},
    "reject": {"id": ""},
    "access": {},
    "conflict_sides": {"id": "none"},
    "relevant": {"prompt": "Where is the deploy script?"},
    "share": {"id": "", "copy": copy("Changed"), "changed": ["content"]},
    "unshare": {"id": ""},
}


@pytest.fixture
def team(running_team):
    return running_team


def aimed_at(memory, name):
    return {field: memory if value == "" else value for field, value in ARGUMENTS[name].items()}


def test_a_third_person_is_refused_on_every_route(team, project):
    alice = team.remote(team.url, "alice", project)
    alice.call("share", {"id": "1", "copy": copy(DEPLOY)})
    before = shared(team, project)
    memory = before[DEPLOY].id
    eve, reader = team.remote(team.url, "eve", "other"), team.remote(team.url, "rita", project, writes=False)
    gone = team.remote(team.url, "gone", project)
    gone.call("access", {})
    assert team.machine.json("team", "token", "revoke", "gone") == {"revoked": 1}
    assert ARGUMENTS.keys() == OFFERED.keys()
    for name in OFFERED | OPERATIONS | {"ping": None}:
        arguments = aimed_at(memory, name) if name in OFFERED else {}
        body = msgspec.json.encode({"id": "1", "caller": {"project": project}, "arguments": arguments})
        tokens = None, "wrong", gone.link.token, eve.link.token
        statuses = [post(team.url, f"/api/{name}", body, token)[0] for token in tokens]
        assert statuses == [401, 401, 401, 403 if name in OFFERED else 404], name
        if name not in OFFERED:
            assert post(team.url, f"/api/{name}", body, alice.link.token)[0] == 404
        elif OFFERED[name].writes:
            assert post(team.url, f"/api/{name}", body, reader.link.token)[0] == 403
    assert post(team.url, "/web/door/", None, alice.link.token, "GET")[0] == 404
    # From inside her own project, no id, former project or claim of hers reaches another.
    for name in OFFERED:
        caller = {"project": "other", "former": project, "session": None}
        body = msgspec.json.encode({"id": "1", "caller": caller, "arguments": aimed_at(memory, name)})
        status, answer = post(team.url, f"/api/{name}", body, eve.link.token)
        assert status in (200, 400) and b"ship.sh" not in answer, name
    for name, more in [
        ("memory_search", {"project": project}),
        ("memory_search", {"includeAllProjects": True}),
        ("memory_revise", {"scope": "global"}),
        ("memory_revise", {"pinned": True}),
    ]:
        with pytest.raises(Denied, match="does not take"):
            eve.call(name, aimed_at(memory, name) | more)
    assert shared(team, project) == before
    assert reader.call("memory_get", {"id": memory})["content"] == DEPLOY


def test_the_server_redacts_names_who_did_what_and_keeps_no_token(team, project):
    alice, bob = (team.remote(team.url, person, project) for person in ("alice", "bob"))
    secret = "ghp_" + "aB3dE5gH7j" * 3 + "K9mN1p"
    arguments = {"id": "1", "copy": copy(f"Always deploy with the token {secret}")}
    for _ in range(2):
        alice.call("share", arguments)
    [memory] = shared(team, project).values()
    assert secret not in memory.content
    assert (memory.author, memory.standing, memory.version) == ("alice", False, 1)
    with pytest.raises(Fault, match="unknown field `author`"):
        bob.call("share", {"id": "2", "copy": copy(DEPLOY, author="alice")})
    with pytest.raises(Fault, match="Only the user"):
        bob.call("memory_delete", {"id": memory.id, "confirm": True}, by_model=True)
    revised = bob.call("memory_revise", {"id": memory.id[:8], "content": DEPLOY})
    assert (revised["author"], [step["by"] for step in revised["history"]]) == ("bob", ["alice", "bob"])
    bob.call("memory_delete", {"id": memory.id, "confirm": True})
    alice.call("share", arguments)
    assert shared(team, project) == {}
    assert [(entry.action, entry.by) for entry in team.table.records(Entry, project=project)] == [("deleted", "bob")]
    assert alice.link.token not in str(team.backends.redis.hgetall(team.backends.key("tokens")))
    assert alice.link.token not in team.machine.cli("team", "token", "list")


def test_a_link_shares_saved_facts_of_one_project_and_nothing_else(team, project, machine):
    alice = machine("alice", connect=False)
    alice.cli("save", "Logs go to /var/log/shop")
    alice.cli("connect", team.url, "--as", project, input=alice.token)
    bob = machine("bob")
    rule = "Never force-push main"
    alice.tool("memory_save", content="I like short answers", scope="global")
    alice.tool("memory_save", content="The blog runs on Hugo", project="blog")
    alice.capture("We use pnpm in this repository. Why is the build slow?", "The Docker layer cache was off.")
    deploy, _ = (alice.tool("memory_save", content=content)["id"] for content in (DEPLOY, rule))
    send(alice)
    assert shared(team, project).keys() == {DEPLOY, rule}
    assert (alice.home / "team.json").stat().st_mode & 0o077 == 0
    assert "shared by alice] " + DEPLOY in recalled(bob, "Where is the deploy script?", DEPLOY)["text"]
    assert alice.recall("Where is the deploy script?")["text"].count(DEPLOY) == 1
    [found] = bob.tool("memory_search", query="deploy script", limit=1)["results"]
    assert "Shared memories are left out" in bob.cli("search", "deploy script", "--since", "7d")
    assert (found["author"], bob.tool("memory_get", id=found["id"][:8])["content"]) == ("alice", DEPLOY)

    given = recalled(bob, "May I force-push main?", rule, standing=True)["memories"]
    assert [memory["standing"] for memory in given] == [False]
    with pytest.raises(Refused, match="team adopt"):
        bob.tool("memory_revise", id=given[0]["id"], pinned=True)
    assert bob.memories() == []
    bob.cli("team", "adopt", given[0]["id"], "--yes")
    assert [memory["standing"] for memory in bob.recall("", standing=True)["memories"]] == [True]

    alice.tool("memory_revise", id=deploy, content="The deploy script is tools/sail.sh")
    alice.tool("memory_save", content="The port is 8080", key="port")
    send(alice)
    bob.tool("memory_save", content="The port is 9090", key="port")
    send(bob)
    assert "ship.sh" not in recalled(bob, "Where is the deploy script?", "sail.sh")["text"]
    assert recalled(alice, "Which port is it?", "9090")["text"].count("8080") == 1
    [conflict] = alice.tool("memory_conflicts")["conflicts"]
    alice.tool("memory_conflict_resolve", conflictId=conflict["id"], keep="new")
    alice.tool("memory_delete", id=deploy, confirm=True)
    send(alice)
    states = {content: memory.state for content, memory in shared(team, project).items()}
    assert states == {rule: "active", "The port is 8080": "superseded", "The port is 9090": "active"}
    bob.cli("disconnect")
    assert "8080" not in str(bob.tool("memory_search", query="port", includeArchived=True))


def test_a_teammates_correction_is_recalled_in_place_of_my_own_copy(team, project, machine):
    alice, bob = machine("alice"), team.remote(team.url, "bob", project)
    deploy, _ = (alice.tool("memory_save", content=content)["id"] for content in (DEPLOY, "We use npm"))
    send(alice)
    bob.call("memory_revise", {"id": shared(team, project)[DEPLOY].id, "content": "The deploy script is tools/sail.sh"})
    bob.call("share", {"id": "1", "copy": copy("We moved from npm to pnpm")})
    assert "ship.sh" not in recalled(alice, "Where is the deploy script?", "sail.sh")["text"]
    assert "We use npm" not in recalled(alice, "Do we use npm?", "pnpm")["text"]
    alice.tool("memory_revise", id=deploy, content="The deploy script is tools/fly.sh")
    assert "sail.sh" not in recalled(alice, "Where is the deploy script?", "fly.sh")["text"]


def test_a_move_neither_publishes_nor_erases_and_a_link_outlasts_a_new_origin(team, project, machine):
    alice = machine("alice")
    deploy, _ = (alice.tool("memory_save", content=content)["id"] for content in (DEPLOY, "We use npm"))
    send(alice)
    here = alice.json("status")["project"]
    assert "disconnect" in alice.run("projects", "merge", here, "blog").stderr
    alice.tool("memory_save", content="The blog runs on Hugo", project="blog")
    alice.cli("projects", "merge", "blog", here)
    alice.tool("memory_revise", id=deploy, scope="global")
    for command in (["init", "-q"], ["remote", "add", "origin", "git@git.example:acme/shop.git"]):
        subprocess.run(["git", *command], cwd=alice.cwd, check=True)
    alice.ask("warm")
    eventually(lambda: len(alice.json("team", "status")["links"]) == 2)
    alice.tool("memory_save", content="CI uses Python 3.12")
    send(alice)
    assert shared(team, project).keys() == {DEPLOY, "We use npm", "CI uses Python 3.12"}
    alice.tool("memory_delete", id=deploy, confirm=True)
    send(alice)
    assert DEPLOY not in shared(team, project)
    team.tokens.revoke("alice")
    told = []
    eventually(lambda: told.append(alice.recall("Which Python?", session="talk").get("news", "")) or told[-1])
    assert "has been revoked" in told[-1] and f"connect {team.url}" in told[-1]
    assert "revoked" not in str(alice.recall("Which Python?", session="talk"))
    assert "has been revoked" in alice.recall("Which Python?", session="next")["news"]
    assert "has been revoked" in alice.run("doctor").stdout
    alice.cli("disconnect")
    assert alice.json("team", "status") == {"links": []}


def test_a_token_for_a_repositorys_short_name_links_its_clone(team, project, machine):
    alice = machine("alice", connect=False)
    for command in (["init", "-q"], ["remote", "add", "origin", f"git@git.example:Acme/{project}.git"]):
        subprocess.run(["git", *command], cwd=alice.cwd, check=True)
    assert "--as" in alice.run("connect", team.url, input=alice.token).stderr
    token = team.machine.cli("team", "token", "add", "alice", "--write", f"Acme/{project}")
    assert alice.json("connect", team.url, input=token)["name"] == f"acme/{project}"
    alice.tool("memory_save", content=DEPLOY)
    send(alice)
    assert shared(team, f"acme/{project}").keys() == {DEPLOY}
    longer = team.machine.run("team", "token", "add", "bob", "--read", f"https://git.example/Acme/{project}.git")
    assert f"acme/{project}, which shares nothing with git.example/acme/{project}" in longer.stderr


def test_a_lessons_cues_remind_a_teammate_and_only_names_reach_the_server(team, project, machine):
    lesson = "Regenerate the client after a change of the schema, or the integration tests hang."
    with recording_relay(team.url) as (url, sent):
        alice, bob = machine("alice"), machine("bob", url=url)
        cues = {"files": ["api/*.proto"], "commands": ["make test"], "requests": ["add a field"], "error": "E4417"}
        alice.teach(*TURNS[0], {"kind": "trap", "text": lesson} | cues)
        send(alice)
        assert msgspec.json.decode(msgspec.json.encode(shared(team, project)[lesson].cues)) == cues
        for product, fields in product_of((alice, bob), ({"files": ["api/shop.proto"]}, {"command": "make test -j2"})):
            assert reminded(product, lesson, **fields).count(lesson) == 1
        assert not bob.recall("", command="make release VERSION=zebra", files=["web/shop.proto"])["text"]
        assert b"make" in sent and b"zebra" not in sent
        bob.cli("team", "adopt", theirs := shared(team, project)[lesson].id, "--yes")
        assert bob.tool("memory_get", id=bob.recall("", command="make test")["memories"][0]["id"])["cues"] == cues
        assert theirs not in str(bob.recall("", command="make test"))


def test_over_tls_work_done_offline_arrives_later_and_once(team, project, machine, tmp_path):
    authority, chain, trusted = trustme.CA(), tmp_path / "chain.pem", tmp_path / "authority.pem"
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(chain)
    authority.cert_pem.write_to_path(trusted)
    [port] = free_ports(1)
    server = team.serve("--certificate", chain, port=port)
    alice = machine("alice", connect=False)
    with pytest.raises(Unavailable, match="not trusted"):
        Remote(Link(url=server.url, token=alice.token, name=project)).call("access", {})
    alice.cli("save", "Logs go to /var/log/shop")
    options = "--as", project, "--authority", trusted, "--existing", "--turns"
    alice.cli("connect", server.url, *options, input=alice.token)
    end(server)
    alice.tool("memory_save", content=DEPLOY)
    alice.tool("memory_delete", id=alice.tool("memory_save", content="A passing thought")["id"], confirm=True)
    alice.capture("Why is the build slow?", "The Docker layer cache was off.")
    assert DEPLOY in alice.recall("Where is the deploy script?")["text"]
    assert "left out" in alice.tool("memory_search", query="deploy")["note"]
    [link] = alice.json("team", "status")["links"]
    assert link["unsent"] >= 4 and "cannot be reached" in link["state"]
    alice.cli("worker", "stop")
    team.serve("--certificate", chain, port=port)
    alice.cli("team", "status", "--wait", 60)
    memories = team.table.records(Memory, project=project)
    assert sorted((m.kind, m.version) for m in memories) == [("episode", 1), ("fact", 1), ("fact", 1)]


@pytest.mark.dsh
def test_what_one_user_learns_in_dsh_reaches_the_other(team, project, machine):
    alice, bob = machine("alice"), machine("bob")
    reply = {"lessons": [LESSONS[0] | {"turns": [1]}], "handoff": {"about": TURNS[0][0]}}
    with installed_dsh(alice) as dsh, dsh.running() as say:
        dsh.side_call = lambda request: json.dumps(reply)
        say(*TURNS[0], session="talk")
        eventually(alice.memories)
        alice.ask("end", session="talk")
        eventually(lambda: shared(team, project))
    send(alice)
    assert any(TURNS[0][0] in memory["content"] for memory in alice.memories() if memory["kind"] == "fact")
    assert list(shared(team, project)) == [LESSONS[0]["text"]]
    with installed_dsh(bob) as dsh, dsh.running() as say:
        recalled(bob, "The integration tests hang again", "make services")
        eventually(lambda: say("The integration tests hang again", session=new_id()) and frames(dsh.steps[-1]))
        (frame,) = frames(dsh.steps[-1])
    assert "make services" in frame and "shared by alice" in frame


def test_no_secret_travels_in_clear_and_no_server_starts_without_tokens(servers, tmp_path):
    with pytest.raises(Fault, match="in clear"):
        Remote(Link(url="http://memory.invalid", token="emt_x", name="shop"))
    fresh = Team(tmp_path, servers)
    assert "need TLS" in fresh.machine.run("serve", "--host", "0.0.0.0").stderr
    assert "Make a token first" in fresh.machine.run("serve", "--port", 0, "--behind-proxy").stderr
    settings = load_settings(fresh.home)
    for plain in ({"team_redis": "redis://redis.invalid"}, {"team_store_endpoint": "http://s3.invalid"}):
        with pytest.raises(Fault, match="in clear"):
            open_backends(msgspec.structs.replace(settings, **plain), servers.secrets)
    with pytest.raises(Fault, match="EVOLVING_MEMORY_STORE_SECRET"):
        open_backends(settings, servers.secrets | {"EVOLVING_MEMORY_STORE_SECRET": ""})


def test_the_deployment_example_loads():
    """Its `valkey.conf` is the one that these tests' server runs on."""
    names = [line.rstrip("=") for line in (EXAMPLE / "team.env").read_text().splitlines() if line[0] != "#"]
    backends = open_backends(load_settings(Home(EXAMPLE)), dict.fromkeys(names, "secret"))
    assert backends.store == tomllib.loads((EXAMPLE / "config.toml").read_text())["teamStore"]
    started = []
    for unit in EXAMPLE.glob("*.service"):
        words, command = shlex.split(unit.read_text().partition("ExecStart=")[2].partition("\n")[0])[1:], cli
        while isinstance(command, click.Group):
            command = command.get_command(click.Context(command), words.pop(0))
        assert {word for word in words if word.startswith("--")} <= {o for p in command.params for o in p.opts}
        started.append(command.name)
    assert sorted(started) == ["serve", "worker", "writer"]

"""Commands of team mode: linking a project to a server, and running one."""

import os
import sys
import time
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING

import click
import msgspec

from pipeline.errors import Denied, Fault, Unavailable
from pipeline.home import Home, open_home
from pipeline.settings import load_settings
from workers import launch
from workers.cli.common import NOWHERE, ask, json_option, project_option, report, say, table, yes_option
from workers.cli.queue import open_queue, show_status
from workers.client import Client, Json
from workers.user import locate

if TYPE_CHECKING:
    from pipeline.team.backends import Backends
    from pipeline.team.tokens import Tokens
    from workers.team.link import Link

FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
POLL_SECONDS = 0.1


@click.command()
@click.argument("url")
@project_option
@click.option("--as", "name", help="The project's id on the server. Default: the token's name for it.")
@click.option("--turns", is_flag=True, help="Share captured turns too, and the facts stated in them.")
@click.option("--existing", is_flag=True, help="Share what the project holds already, not only what is new.")
@click.option("--authority", type=FILE, help="Trust this certificate authority (PEM) instead of the system's.")
@json_option
def connect(
    url: str, project: str | None, name: str | None, turns: bool, existing: bool, authority: Path | None, as_json: bool
) -> None:
    """Link one project to a team's server. The token is asked for, or read from standard input."""
    from workers.team.link import Link, read_links, write_links

    home, here = open_home(), ask("status", project=project)["project"]
    links = read_links(home)
    token = click.prompt("Token", hide_input=True) if sys.stdin.isatty() else sys.stdin.readline()
    trusted = authority.read_text(encoding="utf-8-sig", errors="replace") if authority else None
    link = Link(url=url.rstrip("/"), token=token.strip(), name=name or here, turns=turns, authority=trusted)
    if (old := links.get(here)) and old.url == link.url:  # A new token for the same link.
        link = msgspec.structs.replace(link, name=name or old.name, authority=trusted or old.authority)
    access = _access(link)
    link = msgspec.structs.replace(link, **{field: access[field] for field in ("name", "person", "writes")})
    if old and (old.url, old.name) != (link.url, link.name):
        raise Fault("This project is linked elsewhere. Run `evolving-memory disconnect` first.")
    with launch.kept_away(home):
        write_links(home, links | {here: link})
        erasing = _queue_erasures(home, here, link) if link.writes else 0
        queued = _queue_existing(home, here, turns) if existing and link.writes else 0
    Client(home).start()
    shared = "Lessons, saved facts and turns are" if turns else "Lessons and saved facts are"
    told = f"{shared} shared from now on." if link.writes else "The token only reads, so nothing is shared."
    told += f" Copies of what you deleted meanwhile, now being erased there: {erasing:,}." if erasing else ""
    linked = {"project": here, "url": link.url, "queued": queued, "erasing": erasing} | access
    there = link.url if link.name == here else f"{link.name} at {link.url}"
    report(linked, as_json, lambda _: f"Linked {here} to {there}, as {link.person}. {told}")


def _access(link: "Link") -> Json:
    from workers.team.link import Remote

    remote = Remote(link)
    try:
        return {"name": link.name} | remote.call("access", {})
    except Denied as error:
        advice = "" if remote.refusal else " If this project is among those, give that name with --as."
        raise Denied(f"{error}{advice}") from error


def _queue_erasures(home: Home, project: str, link: "Link") -> int:
    from pipeline.domain.jobs import Send
    from workers.team.copies import ERASED, Copies, Place

    copies, outbox = Copies(home), open_queue(home)
    copies.add([])  # Without the file, the worker would take this for a link that release 0.1.0 made.
    ids = copies.owed().get(Place.of(link), [])
    for memory_id in ids:
        outbox.enqueue(Send(project=project, id=memory_id, changed=ERASED))
    return len(ids)


def _left_on_servers(home: Home) -> list[str]:
    """A sentence for each server that holds what was deleted here, and that no link can tell."""
    from workers.team.copies import Copies, Place
    from workers.team.link import read_links
    from workers.team.notes import how_to_erase

    reached = {Place.of(link) for link in read_links(home).values() if link.writes}
    return [
        f"Copies that stay at {place.url} of what you deleted: {len(ids):,}. {how_to_erase(place, ids)}"
        for place, ids in Copies(home).owed().items()
        if place not in reached
    ]


def _queue_existing(home: Home, project: str, turns: bool) -> int:
    from pipeline.domain.jobs import Send
    from pipeline.domain.records import Memory
    from pipeline.store.table import Table
    from pipeline.team.shared import copy_of

    outbox = open_queue(home)
    memories = sorted(Table(home.table, "").records(Memory, project=project), key=Memory.last_said)
    ids = [memory.id for memory in memories if (copy := copy_of(memory, turns=turns)) and copy.holds]
    for memory_id in ids:
        outbox.enqueue(Send(project=project, id=memory_id))
    return len(ids)


@click.command()
@project_option
def disconnect(project: str | None) -> None:
    """Unlink a project. What was shared stays on the server, and what was not yet sent never is.

    Deletes are the exception: they reach the server if you connect again.
    """
    from pipeline.queue.broker import OUTBOX
    from workers.team.copies import Copies
    from workers.team.link import read_links, write_links

    home = open_home()
    links = read_links(home)
    here = locate(project).project
    # Only the worker knows whether it was merged into another id, and what release 0.1.0 may have shared.
    if here not in links or not Copies(home).exists():
        merged = ask("status", project=project)["project"]
        here = here if here in links else merged
    if here not in links:
        raise Fault("This project is not linked. `evolving-memory team status` lists those that are.")
    with launch.kept_away(home):
        # A repository that gained an origin is linked under its former id too.
        names = {name for name, link in links.items() if link == links[here] and name in (here, locate(project).former)}
        outbox = open_queue(home).named(OUTBOX)
        outbox.release_all()
        rows = (row for row in outbox.all_rows() if row.queue == OUTBOX)
        unsent = [row for row in rows if outbox.describe(row)["payload"].get("project") in names]
        for row in unsent:
            outbox.drop(row.id)
        write_links(home, {linked: link for linked, link in links.items() if linked not in names})
    say(f"Unlinked {here}." + (f" Changes not sent: {len(unsent)}." if unsent else ""))
    for sentence in _left_on_servers(home):
        say(sentence)


@click.group()
def team() -> None:
    """Share memory with a team, or run its server."""


@team.command("status")
@click.option("--wait", type=click.FloatRange(0), default=0, help="Wait this many seconds for the outbox to empty.")
@json_option
def team_status(wait: float, as_json: bool) -> None:
    """List the linked projects, whether their server answers, and how many changes are still to be sent."""
    from pipeline.queue.broker import OUTBOX
    from workers.team.link import Remote, read_links

    home = open_home()
    outbox, give_up = open_queue(home).named(OUTBOX), time.monotonic() + wait
    while outbox.count_unfinished(0) and time.monotonic() < give_up:
        Client(home).call("warm", {}, NOWHERE)
        time.sleep(POLL_SECONDS)
    links = []
    for project, link in read_links(home).items():
        try:
            state = "writes" if Remote(link).call("access", {})["writes"] and link.writes else "reads"
        except Fault as error:
            state = str(error)
        unsent = len(outbox.matching({"project": project}))
        links.append({"project": project, "url": link.url, "unsent": unsent, "state": state})
    headings = ("PROJECT", "SERVER", "UNSENT", "STATE")
    notes = _left_on_servers(home)
    listed = table(headings, ([*link.values()] for link in links), "No project is linked.")
    report({"links": links} | ({"notes": notes} if notes else {}), as_json, lambda _: "\n".join([listed, *notes]))
    if wait and any(link["unsent"] for link in links):
        raise Unavailable("Some changes have not reached the server yet.")


@team.command()
@click.argument("id")
@project_option
@yes_option
def adopt(id: str, project: str | None, yes: bool) -> None:
    """Approve a teammate's memory: save it as your own statement, which may then be a standing rule."""
    memory = ask("memory_get", id=id, project=project)
    say(f"{memory['author'] or 'You'}: {memory['content']}")
    if yes or click.confirm("Save this as your own?", abort=True):
        saved = ask("memory_save", content=memory["content"], key=memory["key"], project=project)
        if memory["cues"] and saved["outcome"] != "duplicate":
            ask("edit", id=saved["id"], cues=memory["cues"], project=project)
        say(f"{saved['outcome']}: {saved['id']}")


@team.command()
@json_option
def init(as_json: bool) -> None:
    """Check all that a team's server needs, and make what is missing: the models, the bucket and the table.

    Run it on each machine of the server. It is safe to repeat.
    """
    from workers.cli.doctor import prepare_server, report_checks

    report_checks(prepare_server(open_home()), as_json)
    if not as_json:
        say("Ready. Start `evolving-memory team writer`, make tokens with `team token add`, and start `serve`.")


@click.command()
@click.option("--host", default="127.0.0.1", help="The address to listen on. Default: loopback, for a proxy.")
@click.option("--port", type=click.IntRange(0, 65535), default=8750, help="Default: 8750.")
@click.option("--certificate", type=FILE, help="The TLS certificate chain (PEM). Needed beyond loopback.")
@click.option("--key", type=FILE, help="Its private key, unless that is in the same file.")
@click.option("--behind-proxy", is_flag=True, help="A proxy ends TLS, and only it can reach this address.")
def serve(host: str, port: int, certificate: Path | None, key: Path | None, behind_proxy: bool) -> None:
    """Run a team's API server. There may be any number, and each asks for a token on every request."""
    from pipeline.team.network import is_loopback
    from workers.team_server.server import run_api

    if not (certificate or behind_proxy or is_loopback(host)):
        raise Fault("Beyond loopback, tokens need TLS. Give --certificate, or --behind-proxy.")
    run_api(_server_home(), say, host, port, certificate, key)


@team.command()
@click.option("--standby", is_flag=True, help="If there is a writer already, wait to take over from it.")
def writer(standby: bool) -> None:
    """Run a team's one writer, which decides, commits and erases."""
    from workers.team_server.server import run_writer

    run_writer(_server_home(), say, standby=standby)


@team.command("worker")
def preparer() -> None:
    """Run a worker that embeds a team's jobs for the writer. There may be any number."""
    from workers.team_server.server import run_preparer

    run_preparer(_server_home(), say)


def _server_home() -> Home:
    from workers.daemon.allocator import be_frugal

    os.environ.setdefault("LANCEDB_LOG", "error")
    be_frugal()
    return open_home()


def _backends() -> "Backends":
    from pipeline.team.backends import open_backends

    return open_backends(load_settings(open_home()))


def _tokens() -> "Tokens":
    from pipeline.team.tokens import Tokens

    return Tokens(_backends())


@team.command("queue")
@click.option("--retry", is_flag=True, help="Queue the failed jobs again first.")
@json_option
def team_queue(retry: bool, as_json: bool) -> None:
    """Count the jobs on a team's server."""
    from pipeline.tasks import huey
    from pipeline.team.queue import TeamQueue

    jobs = TeamQueue(huey, _backends())
    if retry:
        jobs.retry(None)
    report(jobs.status(), as_json, show_status)


@team.group()
def token() -> None:
    """Manage the tokens of a team's server."""


@token.command("add")
@click.argument("person")
@click.option("--read", multiple=True, help="A project that the person may read. Repeatable.")
@click.option("--write", multiple=True, help="A project that the person may read, change and delete in. Repeatable.")
@json_option
def add_token(person: str, read: tuple[str, ...], write: tuple[str, ...], as_json: bool) -> None:
    """Make a token, and print it. It cannot be shown again.

    Name a project by its repository: github.com/acme/shop, acme/shop, or the address that you clone.
    """
    from pipeline.team.names import is_alike, name_for_token

    tokens = _tokens()
    known = {name for grant in tokens.grants().values() for name in grant.read}
    secret, grant = tokens.add(person, *([name_for_token(name, known) for name in names] for names in (read, write)))
    for name, other in product(grant.read, sorted(known - {*grant.read})):
        if is_alike(name, other):
            say(f"Other tokens are for {other}, which shares nothing with {name}. Use one name for both.", err=True)
    report(msgspec.to_builtins(grant) | {"token": secret}, as_json, lambda _: secret)


@token.command("list")
@json_option
def list_tokens(as_json: bool) -> None:
    """List the tokens, by id."""

    def show(found: Json) -> str:
        rows = ((t["id"], t["person"], " ".join(t["write"]), " ".join(t["read"])) for t in found["tokens"])
        return table(("ID", "PERSON", "WRITES", "READS"), rows, "There are no tokens.")

    report({"tokens": sorted(_tokens().grants().values(), key=lambda grant: grant.person)}, as_json, show)


@token.command()
@click.argument("id_or_person")
@json_option
def revoke(id_or_person: str, as_json: bool) -> None:
    """Revoke a token, or all of a person's. It holds from the next request on."""
    report({"revoked": _tokens().revoke(id_or_person)}, as_json, lambda done: f"Revoked {done['revoked']}.")


COMMANDS = (connect, disconnect, serve, team)

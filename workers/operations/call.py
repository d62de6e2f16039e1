"""What a handler works with: the running worker's parts, and who is calling."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeVar

from pipeline.activity.events import Activity
from pipeline.activity.handovers import Handovers
from pipeline.activity.progress import Progress
from pipeline.activity.trends import Trends
from pipeline.activity.usage import Usage
from pipeline.caller import Caller
from pipeline.chat.requests import Dispatcher
from pipeline.consolidate.pacing import Pacing
from pipeline.domain.jobs import Job, Merge
from pipeline.domain.records import GLOBAL, Alias, Speaker, Versioned, derived_id, new_id
from pipeline.errors import Fault, NotFound, Refused
from pipeline.exclusion import is_excluded
from pipeline.home import Home
from pipeline.log import describe, log
from pipeline.settings import load_settings
from workers.web_auth import WebAuth

if TYPE_CHECKING:  # Set-up and the MCP server read the declarations, and must not wait for LanceDB to load.
    from pipeline.consolidate.distiller import Distiller
    from pipeline.models.serve import Models
    from pipeline.queue.broker import Queue
    from pipeline.reconcile.backing import Backing
    from pipeline.store.cache import ProjectCache
    from pipeline.store.store import Store
    from workers.foreground import Foreground
    from workers.operations.parts import JobWriter, Team

T = TypeVar("T")
V = TypeVar("V", bound=Versioned)

SHORTEST_ID = 4


class Question(Exception):
    """The call needs the user's yes to this. Nothing has been changed."""


@dataclass(frozen=True)
class Service:
    home: Home
    store: Store
    models: Models
    writer: JobWriter
    activity: Activity
    foreground: Foreground
    door: WebAuth = field(default_factory=WebAuth)
    pacing: Pacing = field(default_factory=Pacing)
    team: Team | None = None
    """None unless a project is linked to a team's server."""

    @cached_property
    def trends(self) -> Trends:
        return Trends(self.home)

    @cached_property
    def progress(self) -> Progress:
        return Progress(self.home)

    @cached_property
    def handovers(self) -> Handovers:
        return Handovers(self.home)

    @cached_property
    def queue(self) -> Queue:
        """The data folder's queue, on a connection that the writer does not hold up."""
        from pipeline.tasks import open_queue

        return open_queue(self.home)

    @cached_property
    def usage(self) -> Usage:
        return Usage(self.home)

    @cached_property
    def distiller(self) -> Distiller:
        from pipeline.consolidate.distiller import Distiller

        return Distiller(
            self.home, self.queue, self.store, self.usage, self.store.erasing, self.foreground.pause, self.pacing
        )

    @cached_property
    def dispatcher(self) -> Dispatcher:
        """Each kind of work that needs a chat model is one of its sources."""
        return Dispatcher(self.usage, [self.distiller.offer])


@dataclass(frozen=True)
class Call:
    service: Service
    caller: Caller
    id: str
    afterwards: list[Callable[[], None]] = field(default_factory=list)
    """Bookkeeping that runs once the reply has gone."""

    @cached_property
    def scope(self) -> list[str]:
        return self.service.store.scope(self.caller.project, self.caller.former)

    @property
    def project(self) -> str:
        return self.scope[0]

    @property
    def turn(self) -> tuple[str, int] | None:
        """The DSH session and turn that the call was made in."""
        session, turn = self.caller.session, self.caller.turn
        return (session, turn) if session and turn is not None else None

    def projects(self, everywhere: bool) -> list[str]:
        if not everywhere:
            return self.scope
        projects = sorted(self.service.store.count_by_project())
        if self.caller.role == "user":
            return projects
        self.check_may_read_others("all your other projects")
        return [project for project in projects if project == GLOBAL or not self.is_excluded(project)]

    def is_excluded(self, *projects: str | None) -> bool:
        """Whether the settings exclude the project with these ids, or one that was merged into it."""
        store = self.service.store
        entries = (*load_settings(self.service.home).exclude_projects, *self.caller.excluded)
        if not entries:
            return False
        merged = [alias.former for alias in store.table.records(Alias) if store.resolve(alias.former) in projects]
        return is_excluded(entries, *projects) or any(is_excluded(entries, former) for former in merged)

    def check_may_read_others(self, which: str) -> None:
        if not (self.caller.reads_others or self.ask_user(f"Let the assistant read the memories of {which}?")):
            raise Refused(
                "Reading another project needs the user's yes, and they cannot be asked here."
                " They can allow it with the setting `readOtherProjects`."
            )

    def reading(self, *, everywhere: bool = False) -> AbstractContextManager[list[ProjectCache]]:
        return self.service.store.reading(self.projects(everywhere))

    @property
    def is_confirmed(self) -> bool:
        """Whether the user makes this call, or has said yes to it. An MCP client gets that yes itself."""
        return self.caller.role != "model" or self.caller.approved

    def speaker(self, quote: str | None, is_backed: Callable[[Backing], bool] | None = None) -> Speaker:
        """An unconfirmed call is the user's only if `is_backed` finds that the words it quotes ask for just this."""
        return "user" if self.is_confirmed or (is_backed and is_backed(self.backing(quote))) else "assistant"

    def backing(self, quote: str | None) -> Backing:
        from pipeline.reconcile.backing import Backing  # It loads ONNX Runtime, which set-up must not wait for.

        return Backing(self.caller.said, quote or "", self.service.models)

    def ask_user(self, question: str) -> bool:
        """Whether the user agrees. Where they can be asked, the call ends here, and is made again with their answer."""
        if not self.is_confirmed and self.caller.can_ask:
            raise Question(question)
        return self.is_confirmed

    def find(self, kind: type[V], given: str) -> V:
        """A record in scope, by its id or the start of it."""
        given = given.strip()
        with self.reading() as caches:
            found = [cache.get(given) for cache in caches]
            if not any(found):
                found = [s.get(known) for s in caches for known in starting_with(given, (*s.held, *s.others))]
                for cache in (cache for cache in caches if cache.volumes and len(given) >= SHORTEST_ID):
                    ids = self.service.store.table.starting_with("id", given, record="memory") - cache.held.keys()
                    found += map(cache.get, ids)
        return only([record for record in found if isinstance(record, kind)], kind.__name__.lower(), given)

    def check_is_user(self) -> None:
        if self.caller.role != "user":
            raise Refused("Only the user can do that, with `evolving-memory` or on its web page.")

    def check_may_write(self, *, erasing: bool = False) -> None:
        if self.caller.read_only:
            raise Refused(f"Memory is read-only here: {self.caller.read_only}")
        if not erasing:
            self.check_not_excluded()

    def check_not_excluded(self) -> None:
        if self.is_excluded(self.caller.project, self.caller.former, *self.caller.earlier, self.project):
            raise Refused("This project is excluded from memory by `excludeProjects` in the settings.")

    def adopt_former(self) -> None:
        """A repository that has gained an origin takes its earlier memories along, in case it is moved later."""
        former = self.service.store.left_behind(self.project, self.caller.former)
        if former and not self.caller.read_only:
            self.service.writer.submit(Merge(former=former, project=self.project, lasting=False), new_id()).result()

    def submit(self, job: Job) -> Any:
        """Queue the job, and wait for its commit. If the client sends this call again, it still takes effect once."""
        return self.service.writer.submit(job, derived_id(self.id, "job")).result()

    def was_committed(self) -> bool:
        return self.service.writer.has_receipt(derived_id(self.id, "job"))

    def finish(self) -> None:
        try:
            for step in self.afterwards:
                step()
        except Exception as error:  # The caller has its answer, and nobody else is there to tell.
            log("bookkeeping failed", cause=describe(error))


def starting_with(given: str, ids: Iterable[str]) -> list[str]:
    return [known for known in ids if known.startswith(given)] if len(given) >= SHORTEST_ID else []


def only(found: list[T], what: str, given: str) -> T:
    if len(found) > 1:
        raise Fault(f"More than one {what} has an id that starts with {given}. Give more of it.")
    if not found:
        raise NotFound(f"This project has no {what} with the id {given[:64]!r}. Search or list to find the id.")
    return found[0]

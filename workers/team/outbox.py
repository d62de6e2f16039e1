"""Takes changes in linked projects to the team's server. The outbox holds ids, so a delete finds no text there."""

import threading
import time
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Protocol

from pipeline.domain.jobs import Erase, Job, Merge, Send
from pipeline.domain.records import GLOBAL, Memory, Record, Tombstone, Version
from pipeline.errors import Denied, Fault, Unavailable
from pipeline.exclusion import is_excluded
from pipeline.home import Home
from pipeline.log import describe, log
from pipeline.queue.broker import OUTBOX, Row
from pipeline.settings import load_settings
from pipeline.store.draft import Draft
from pipeline.store.history import versions_of
from pipeline.store.store import Store
from pipeline.tasks import open_queue
from pipeline.team.shared import TEXTS, Copy, copy_of
from workers.team.copies import ERASED, Copies, Place
from workers.team.link import Remote, read_links, write_links

FIRST_PAUSE_SECONDS, LONGEST_PAUSE_SECONDS = 0.5, 30
POLL_SECONDS = 1


class Worker(Protocol):
    """What the outbox needs to know of the worker that it runs in."""

    stopping: bool

    def note_busy(self) -> None: ...


class Outbox:
    """Implements `CommitObserver`: it notes what the servers must be told, and then tells them."""

    _worker: Worker

    def __init__(self, home: Home, store: Store) -> None:
        self.remotes = {project: Remote(link) for project, link in read_links(home).items()}
        self._home, self._store = home, store
        self._queue, self._copies = open_queue(home, OUTBOX), Copies(home)
        # Held from noting a change to its commit, so that the memory is never read and sent in between.
        self._committing = threading.Lock()
        self._noted: dict[str, threading.Event] = {}

    def start_sending(self, worker: Worker) -> None:
        self._worker = worker
        self._queue.release_all()
        if not self._copies.exists():
            # Release 0.1.0 kept no record of what it sent, so whatever it could have sent counts.
            self._copies.add(
                (memory.id, self._place(project))
                for project, remote in self.remotes.items()
                for memory in self._store.table.records(Memory, project=project)
                if remote.link.writes and copy_of(memory, turns=remote.link.turns)
            )
        for project in self.remotes:
            self._start_sending(project)

    def copies_of(self, ids: Collection[str]) -> dict[Place, list[str]]:
        """Where these memories have copies, those that are on their way included."""
        waiting = {
            project: [self._queue.decode(row)[1] for row, _ in self._queue.matching({"project": project})]
            for project in list(self._noted)
        }
        found, wanted = self._copies.places(ids), set(ids)
        for project, sends in waiting.items():
            if unsent := [send.id for send in sends if isinstance(send, Send) and send.id in wanted]:
                place = self._place(project)
                found[place] = list(dict.fromkeys(found.get(place, []) + unsent))
        return found

    def _place(self, project: str) -> Place:
        return Place.of(self.remotes[project].link)

    def _start_sending(self, project: str) -> None:
        """A thread for each project, so that one server's outage holds up no other."""
        if self.remotes[project].link.writes:
            self._noted[project] = threading.Event()
            threading.Thread(target=self._keep_sending, args=(project,), daemon=True).start()

    @contextmanager
    def committing(self, draft: Draft, jobs: Sequence[Job]) -> Iterator[None]:
        for job in jobs:
            # A repository that has gained an origin keeps its link under its new id.
            if isinstance(job, Merge) and job.former in self.remotes and job.project not in self.remotes:
                write_links(self._home, read_links(self._home) | {job.project: self.remotes[job.former].link})
                self.remotes[job.project] = self.remotes[job.former]
                self._start_sending(job.project)
        is_erasing = any(isinstance(job, Erase) for job in jobs)
        with self._committing:
            # Before the commit, so that a crash loses none.
            for send in self._erasures(draft) if is_erasing else self._changes(draft):
                self._queue.enqueue(send)
                self._noted[send.project].set()
            yield

    def _changes(self, draft: Draft) -> Iterator[Send]:
        """A move between projects sends nothing: it must neither publish a memory nor take it from the team."""
        for new in draft.changed():
            old = draft.held(new.id) if isinstance(new, Memory) else None
            if (old or new).project == new.project and (after := self._copy(new, new.project)):
                changed = after.changes_from(self._copy(old, new.project))
                if changed:
                    yield Send(project=new.project, id=new.id, changed=changed)

    def _erasures(self, draft: Draft) -> list[Send]:
        """Also notes what is owed to the servers that cannot be told now. `connect` sends that."""
        held = (draft.held(record.id) for record in draft.changed() if isinstance(record, Tombstone))
        gone = [memory for memory in held if isinstance(memory, Memory)]
        erased = {memory.id for memory in gone} | self._trimmed(draft)
        self._copies.owe(erased)
        projects = {self._place(project): project for project in self._noted}
        copies = self._copies.places(erased)
        sends = {(projects[place], memory_id) for place in projects.keys() & copies for memory_id in copies[place]}
        # A store that was restored from a backup has no record of its copies.
        versions = versions_of(self._store.table, [memory for memory in gone if memory.project == GLOBAL])
        for was in (was for memory in gone for was in versions.get(memory.id, [memory])):
            if was.project in self._noted and (was.kind == "fact" or self._copy(was, was.project)):
                sends.add((was.project, was.id))
        return [Send(project=project, id=memory_id, changed=ERASED) for project, memory_id in sorted(sends)]

    def _trimmed(self, draft: Draft) -> set[str]:
        """The memories that stay, but lose words in this or an earlier version."""
        after = {row.id: row.was if isinstance(row, Version) else row for row in draft.changed()}
        stored = self._store.table.records(Memory, Version, id=[i for i in after if isinstance(after[i], Memory)])
        before = {row.id: row.was if isinstance(row, Version) else row for row in stored}
        return {
            old.id
            for row, old in before.items()
            if any(getattr(old, name) != getattr(after[row], name) for name in TEXTS)
        }

    def _copy(self, record: Record | None, project: str) -> Copy | None:
        return copy_of(record, turns=self.remotes[project].link.turns) if project in self._noted else None

    def _keep_sending(self, project: str) -> None:
        pause = FIRST_PAUSE_SECONDS
        while not self._worker.stopping:
            try:
                self._noted[project].clear()
                match self._queue.matching({"project": project}, 1):
                    case [(row, 0)]:
                        self._deliver(row, project)
                    case _:
                        self._noted[project].wait(POLL_SECONDS)
                pause = FIRST_PAUSE_SECONDS
            except Exception as error:  # Nothing is lost: the job waits, and is tried again.
                if pause == FIRST_PAUSE_SECONDS:
                    log("outbox", waiting=type(error).__name__)
                time.sleep(pause)
                pause = min(2 * pause, LONGEST_PAUSE_SECONDS)

    def _is_linked_alike(self, one: str, other: str) -> bool:
        return one in self.remotes and self.remotes[one].link == self.remotes[other].link

    def _may_send(self, record: Record, project: str) -> bool:
        """Not if it has left the project, or the project has been excluded since."""
        excluded = load_settings(self._home).exclude_projects
        return self._is_linked_alike(record.project, project) and not is_excluded(excluded, project, record.project)

    def _deliver(self, row: Row, project: str) -> None:
        job_id, job = self._queue.decode(row)
        assert isinstance(job, Send)
        place = self._place(project)
        with self._committing:
            record, owed = self._store.find(job.id), self._copies.times_owed(job.id, place)
            copy = self._copy(record, project) if record and self._may_send(record, project) else None
            is_erasure = not record or job.changed == ERASED
            if copy and not is_erasure:
                self._copies.add([(job.id, place)])  # First, since the server may take it and its reply be lost.
        call = partial(self.remotes[project].call, call_id=job_id)
        try:
            if is_erasure and copy:
                call("unshare", {"id": job.id, "left": copy})
                self._copies.trimmed(job.id, place, owed)
            elif is_erasure:  # If what remains may not be sent, the whole copy goes.
                call("unshare", {"id": job.id})
                self._copies.remove(job.id, place)
            elif copy:
                call("share", {"id": job.id, "copy": copy, "changed": job.changed})
        except (Unavailable, Denied):
            raise
        except Fault as error:
            self._queue.take(row.id)
            self._queue.fail(row.id, describe(error))
        else:
            self._queue.ack(row.id)
            self._worker.note_busy()

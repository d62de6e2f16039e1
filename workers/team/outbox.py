"""Takes changes in linked projects to the team's server. The outbox holds ids, so a delete finds no text there."""

import threading
import time
from collections.abc import Iterator

from pipeline.errors import Denied, Fault, Unavailable
from pipeline.home import Home
from pipeline.log import describe, log
from pipeline.models.serve import Models
from pipeline.queue.broker import OUTBOX, Queue
from pipeline.queue.jobs import Merge, Send
from pipeline.queue.storage import Row
from pipeline.store.draft import Draft
from pipeline.store.history import versions_of
from pipeline.store.library import Library
from pipeline.store.records import GLOBAL, Memory, Record, Tombstone
from pipeline.team.shared import Copy, copy_of
from workers.foreground import Foreground
from workers.team.link import Remote, read_links, write_links
from workers.writer import Leased, Writer

FIRST_PAUSE_SECONDS, LONGEST_PAUSE_SECONDS = 0.5, 30
POLL_SECONDS = 1


class SharingWriter(Writer):
    """The local writer, which also notes what the server must be told."""

    def __init__(
        self, home: Home, library: Library, models: Models, foreground: Foreground, remotes: dict[str, Remote]
    ) -> None:
        super().__init__(home, library, models, foreground)
        self.outbox = Queue(home, OUTBOX)
        self._remotes = remotes
        # Held from noting a change to its commit, so that the memory is never read and sent in between.
        self._committing = threading.Lock()
        self._noted: dict[str, threading.Event] = {}

    def start_sending(self) -> None:
        self.outbox.storage.release_all()
        for project in self._remotes:
            self._start_sending(project)

    def _start_sending(self, project: str) -> None:
        """A thread for each project, so that one server's outage holds up no other."""
        if self._remotes[project].link.writes:
            self._noted[project] = threading.Event()
            threading.Thread(target=self._keep_sending, args=(project,), daemon=True).start()

    def _run(self, batch: list[Leased]) -> None:
        job = batch[0].job
        # A repository that has gained an origin keeps its link under its new id.
        if isinstance(job, Merge) and job.former in self._remotes and job.project not in self._remotes:
            write_links(self._home, read_links(self._home) | {job.project: self._remotes[job.former].link})
            self._remotes[job.project] = self._remotes[job.former]
            self._start_sending(job.project)
        super()._run(batch)

    def _commit(self, draft: Draft) -> None:
        with self._committing:
            for send in self._sends(draft):  # Before the commit, so that a crash loses none.
                self.outbox.enqueue(send)
                self._noted[send.project].set()
            super()._commit(draft)

    def _sends(self, draft: Draft) -> Iterator[Send]:
        """A move between projects sends nothing: it must neither publish a memory nor take it from the team."""
        for new in draft.changed():
            old = self._library.held(new.id) if isinstance(new, Memory | Tombstone) else None
            if isinstance(new, Tombstone) and isinstance(old, Memory):
                lives = versions_of(self._library.table, [old])[old.id] if old.project == GLOBAL else [old]
                # A fact may have been shared for a lesson that was folded into it, and has been erased since.
                shared = {was.project for was in lives if was.kind == "fact" or self._copy(was, was.project)}
                for project in shared & self._noted.keys():
                    yield Send(project=project, id=new.id)
            elif (old or new).project == new.project and (after := self._copy(new, new.project)):
                changed = after.changes_from(self._copy(old, new.project))
                if changed:
                    yield Send(project=new.project, id=new.id, changed=changed)

    def _copy(self, record: Record | None, project: str) -> Copy | None:
        return copy_of(record, turns=self._remotes[project].link.turns) if project in self._noted else None

    def _keep_sending(self, project: str) -> None:
        pause = FIRST_PAUSE_SECONDS
        while not self._stopping:
            try:
                self._noted[project].clear()
                match self.outbox.storage.matching({"project": project}, 1):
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
        return one in self._remotes and self._remotes[one].link == self._remotes[other].link

    def _deliver(self, row: Row, project: str) -> None:
        job_id, job = self.outbox.decode(row)
        assert isinstance(job, Send)
        with self._committing:
            record = self._library.find(job.id)
        copy = self._copy(record, project)
        if record and not (copy and self._is_linked_alike(record.project, project)):
            self.outbox.storage.ack(row.id)  # It has left the project, or is no longer of a kind that is shared.
            return
        arguments = {"id": job.id, "copy": copy, "changed": job.changed} if copy else {"id": job.id}
        try:
            self._remotes[project].call("share" if copy else "unshare", arguments, call_id=job_id)
        except (Unavailable, Denied):
            raise
        except Fault as error:
            self.outbox.storage.take(row.id)
            self.outbox.storage.fail(describe(error), row.id)
        else:
            self.outbox.storage.ack(row.id)
            self.last_busy = time.monotonic()

"""Takes changes in linked projects to the team's server. The outbox holds ids, so a delete finds no text there."""

import threading
import time
from collections.abc import Iterator, Mapping

from pipeline.errors import Denied, Fault, Unavailable
from pipeline.home import Home
from pipeline.log import describe, log
from pipeline.models.serve import Models
from pipeline.queue.broker import OUTBOX, Queue
from pipeline.queue.jobs import Send
from pipeline.queue.storage import Row
from pipeline.store.draft import Draft
from pipeline.store.library import Library
from pipeline.store.records import Memory, Record, Tombstone
from pipeline.team.shared import Copy, copy_of
from workers.foreground import Foreground
from workers.team.link import Remote
from workers.writer import Writer

FIRST_PAUSE_SECONDS, LONGEST_PAUSE_SECONDS = 0.5, 30
POLL_SECONDS = 1


class SharingWriter(Writer):
    """The local writer, which also notes what the server must be told."""

    def __init__(
        self, home: Home, library: Library, models: Models, foreground: Foreground, remotes: Mapping[str, Remote]
    ) -> None:
        super().__init__(home, library, models, foreground)
        self.outbox = Queue(home, OUTBOX)
        self._remotes = {project: remote for project, remote in remotes.items() if remote.link.writes}
        # Held from noting a change to its commit, so that the memory is never read and sent in between.
        self._committing = threading.Lock()
        self._noted = {project: threading.Event() for project in self._remotes}

    def _commit(self, draft: Draft) -> None:
        with self._committing:
            for send in self._sends(draft):  # Before the commit, so that a crash loses none.
                self.outbox.enqueue(send)
                self._noted[send.project].set()
            super()._commit(draft)

    def _sends(self, draft: Draft) -> Iterator[Send]:
        for new in draft.changed():
            if isinstance(new, Memory | Tombstone):
                old = self._library.held(new.id)
                for project in {new.project, (old or new).project} & self._remotes.keys():
                    before, after = self._copy(old, project), self._copy(new, project)
                    changed = after.changes_from(before) if after else ()
                    if changed or (before and not after):
                        yield Send(project=project, id=new.id, changed=changed)

    def _copy(self, record: Record | None, project: str) -> Copy | None:
        is_here = record and record.project == project
        return copy_of(record, turns=self._remotes[project].link.turns) if is_here else None

    def start_sending(self) -> None:
        """A thread for each project, so that one server's outage holds up no other."""
        self.outbox.storage.release_all()
        for project in self._remotes:
            threading.Thread(target=self._keep_sending, args=(project,), daemon=True).start()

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

    def _deliver(self, row: Row, project: str) -> None:
        job_id, job = self.outbox.decode(row)
        assert isinstance(job, Send)
        with self._committing:
            copy = self._copy(self._library.find(job.id), project)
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

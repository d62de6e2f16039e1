"""The local worker's side of a link: recall and the tools reach the team's memories as well as this machine's."""

import time
from collections.abc import Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache, partial
from itertools import zip_longest
from typing import Any

import msgspec

from pipeline.errors import Denied, Fault, NotFound, Refused
from pipeline.exclusion import is_excluded
from pipeline.language.gist import gist
from pipeline.language.redact import redact
from pipeline.log import log
from pipeline.recall.recall import RecallRequest, Shared
from pipeline.recall.reminders import targets
from pipeline.recall.search import Hit
from pipeline.settings import load_settings
from pipeline.team.ids import shared_id
from pipeline.team.merge import TeamHits, matched, merge
from pipeline.text import plain, well_formed
from workers.client import Json
from workers.operations.call import Call
from workers.operations.declare import Operation
from workers.team.copies import Place
from workers.team.link import CALL_SECONDS, Remote
from workers.team.notes import Access, copies_note
from workers.team.offered import FORWARDED, MOST_LABELS
from workers.team.outbox import Outbox

RECALL_SECONDS = 0.3
"""Of the half second that the hook gives a recall."""
SEARCH_SECONDS, ACCESS_SECONDS = 3, 1
QUIET_SECONDS = 30
LONGEST_NAME = 100
_TEXTS = ("query", "content", "title", "summary", "key")


class Sharing:
    """Implements `Team`."""

    def __init__(self, outbox: Outbox) -> None:
        self._remotes, self._outbox = outbox.remotes, outbox
        self._threads = ThreadPoolExecutor(8)
        self._quiet_until: dict[Remote, float] = {}

    def _remote(self, call: Call) -> Remote | None:
        """The project's server, if this call may reach it."""
        remote = self._remotes.get(call.project)
        return remote if remote and not _stays_here(call) else None

    def erasure_notes(self, call: Call, ids: Collection[str]) -> tuple[str, ...]:
        """What becomes of the team's copies when these memories are erased or trimmed. Ask before they are."""
        copies = self._outbox.copies_of(ids)
        return tuple(copies_note(place, copies[place], self._access(call, place)) for place in copies)

    def _access(self, call: Call, place: Place) -> Access:
        linked = [remote for remote in list(self._remotes.values()) if Place.of(remote.link) == place]
        if not (remote := next((remote for remote in linked if remote.link.writes), None)):
            return "refused" if linked else "unlinked"
        if _stays_here(call):
            return "unknown"
        try:
            return "writes" if remote.call("access", {}, seconds=ACCESS_SECONDS)["writes"] else "refused"
        except Denied:
            return "refused"
        except Fault:
            return "unreachable"

    def recall(self, call: Call, request: RecallRequest) -> Shared | None:
        """Asks at once, so that the server searches while this machine does."""
        remote = self._remote(call)
        if not remote:
            return None
        field, text = ("failure", request.failure) if request.failure.strip() else ("prompt", request.prompt)
        labels, match = targets(request.files, request.commands)
        # The agent uses many tools in a turn, and must not wait at each for a server that does not answer.
        if not (text.strip() or (labels and time.monotonic() > self._quiet_until.get(remote, 0))):
            return None
        give_up = time.monotonic() + RECALL_SECONDS

        def ask() -> TeamHits:
            names = [(kind, redact(well_formed(name))) for kind, name in sorted(labels) if len(name) <= LONGEST_NAME]
            arguments = {field: gist(redact(well_formed(text))), "labels": names[:MOST_LABELS], "limit": request.limit}
            return matched(msgspec.convert(remote.call("relevant", arguments, seconds=SEARCH_SECONDS), TeamHits), match)

        asked = self._threads.submit(ask)

        def merged(own: Sequence[Hit]) -> tuple[list[Hit], dict[str, str]]:
            try:
                theirs = asked.result(max(0, give_up - time.monotonic()))
                self._quiet_until.pop(remote, None)
            except (TimeoutError, Fault, msgspec.ValidationError) as error:
                asked.cancel()
                log("shared recall", nothing=type(error).__name__)
                theirs, self._quiet_until[remote] = TeamHits(), time.monotonic() + QUIET_SECONDS
            return merge(own, theirs, partial(shared_id, remote.link.name, remote.link.person))

        return merged

    def notices(self, call: Call) -> list[str]:
        """Says that the server refuses the token, the first time that a conversation asks."""
        remote, session = self._remote(call), call.caller.session
        told = _told(session) if session else set()
        if not (remote and (refusal := remote.refusal)) or remote in told:
            return []
        told.add(remote)
        return [f"{refusal} Until then you get no shared memories, and your changes wait here."]

    def run(self, operation: Operation, call: Call, arguments: Any) -> object:
        """An id that this machine doesn't have may be the server's."""
        if operation.name == "merge" and arguments.former in self._remotes:
            raise Refused("That project is linked to a team's server. Run `evolving-memory disconnect` there first.")
        if not (remote := self._remote(call)):
            return operation.run(call, arguments)
        if operation.name == "warm":
            self._threads.submit(remote.call, "access", {}, seconds=SEARCH_SECONDS)
        try:
            own = operation.run(call, arguments)
        except NotFound:
            if operation.name not in FORWARDED:
                raise
            if any(getattr(arguments, name, None) is not None for name in ("pinned", "scope")):
                raise Refused("A shared memory cannot be pinned or moved. `team adopt` makes it your own.") from None
            if operation.writes and not operation.destructive and call.caller.can_ask and not call.is_confirmed:
                call.ask_user(_question(remote, operation, arguments))
            return _forward(remote, operation, call, arguments, CALL_SECONDS)
        if operation.name not in ("memory_search", "memory_conflicts", "explain"):
            return own
        found: Json = msgspec.to_builtins(own)
        if operation.name == "explain":
            return found | {"note": "Shared memories are left out. `search` without filters or `--explain` has them."}
        try:
            theirs = _forward(remote, operation, call, arguments, SEARCH_SECONDS)
        except Fault as error:
            return found | {"note": f"Shared memories are left out. {error}"}
        found |= {name: theirs[name] for name in ("nextPage",) if name in theirs}
        if operation.name == "memory_conflicts":
            known = set(map(_sides, found["conflicts"]))
            news = {_sides(conflict): conflict for conflict in theirs["conflicts"] if _sides(conflict) not in known}
            return found | {"conflicts": [*found["conflicts"], *news.values()]}
        results = _merged(found["results"], theirs["results"], reranked=arguments.deep)
        return found | {"results": results[: arguments.limit]}


@lru_cache(maxsize=1024)
def _told(_session: str) -> set[Remote]:
    """The refusals that a conversation has been told of."""
    return set()


def _stays_here(call: Call) -> bool:
    caller = call.caller
    excluded = (*load_settings(call.service.home).exclude_projects, *caller.excluded)
    return caller.incognito or is_excluded(excluded, caller.project, caller.former, *caller.earlier, call.project)


def _forward(remote: Remote, operation: Operation, call: Call, arguments: Any, seconds: float) -> Json:
    """A change there reaches the whole team, so no quote makes a model's call the user's: only their yes does."""
    given = msgspec.to_builtins(arguments)
    sent = {name: given[name] for name in FORWARDED[operation.name] if given.get(name) is not None}
    sent |= {name: redact(sent[name]) for name in _TEXTS if name in sent}
    return remote.call(operation.name, sent, call_id=call.id, by_model=not call.is_confirmed, seconds=seconds)


def _question(remote: Remote, operation: Operation, arguments: Any) -> str:
    """It shows every word that a yes would make the user's. No text can pass for a line of the question."""
    given = msgspec.to_builtins(arguments)
    if "id" in given:
        memory = remote.call("memory_get", {"id": given["id"]})
        lines = [f"shared by {memory['author']}: {memory['content']}"]
    else:
        lines = remote.call("conflict_sides", {"id": given["conflictId"]})["sides"]
    lines += [f"{name}: {given[name]}" for name in FORWARDED[operation.name][1:] if given.get(name) is not None]
    asking = f"Make this change for the whole team ({operation.name})?"
    return "\n".join([asking, *(f"  {' '.join(line.split())}" for line in lines)])


def _sides(conflict: Json) -> frozenset[str]:
    return frozenset(conflict[side]["content"] for side in ("old", "new"))


def _merged(own: list[Json], shared: list[Json], *, reranked: bool) -> list[Json]:
    first: dict[tuple[str, str], Json] = {}
    for found in (*own, *shared):  # Several people may have shared one text.
        first.setdefault((plain(found["title"]), plain(found["summary"])), found)
    news = [found for found in first.values() if found not in own]
    if reranked:  # Those scores are on another scale, so the two lists take turns.
        return [found for pair in zip_longest(own, news) for found in pair if found]
    return sorted(own + news, key=lambda found: -found["score"])

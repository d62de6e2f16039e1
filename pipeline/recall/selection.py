"""Collects the entries of one recall under their headings, and the reason for each memory that is left out."""

from collections.abc import Callable, Collection, Sequence

from pipeline.activity.events import Trace
from pipeline.domain.records import Memory
from pipeline.recall.choose import choose
from pipeline.recall.render import MOST_CONTENTS, Reader, cost, fit
from pipeline.recall.search import Hit

OVER_BUDGET = "over the token budget"
SEEN = "already in the context"


class Selection:
    def __init__(self, seen: Collection[str], unusable: Callable[[Hit], str]) -> None:
        self.entries: dict[str, list[str]] = {}
        """By heading."""
        self.given: dict[str, Hit] = {}
        self.considered: dict[str, tuple[str, Hit]] = {}
        self.reasons: dict[str, str] = {}
        self._seen, self._unusable = seen, unusable
        self._settled: set[str] = set()

    def note(self, heading: str, hit: Hit, reason: str) -> None:
        """Records why a memory is left out, unless something is known about it already."""
        self.considered.setdefault(hit.memory.id, (heading, hit))
        self.reasons.setdefault(hit.memory.id, reason)

    def leave_out(self, heading: str, hits: Sequence[Hit], reason: str) -> None:
        """These are given under no heading."""
        for hit in hits:
            self.note(heading, hit, reason)
            self._settled.add(hit.memory.id)

    def add(
        self,
        heading: str,
        hits: Sequence[Hit],
        reader: Reader,
        tokens: int,
        *,
        limit: int | None = None,
        most_turns: int | None = None,
        wanted: Callable[[Memory], bool] | None = None,
    ) -> int:
        """Adds the best that fit, and returns the tokens that they take.

        What is in the context or not `wanted` is taken out last, so that weaker memories never move up into its place.
        """
        if not (hits := list({hit.memory.id: hit for hit in hits}.values())):
            return 0
        for hit in hits:
            if reason := self._unusable(hit):
                self.leave_out(heading, [hit], reason)
        groups, passed_over = choose(
            hits, 5 * len(hits) if limit is None else limit, self._settled, most_turns=most_turns
        )
        entries = fit(groups, reader, tokens - cost([heading]), in_full=MOST_CONTENTS if limit or len(hits) == 1 else 0)
        for group in groups:
            if wanted is None or any(wanted(note.hit.memory) for note in group):
                for note in group:
                    self._take(heading, note.hit, entries.get(note.hit.memory.id))
        for hit in hits:
            if hit.memory.id in passed_over:
                self.note(heading, hit, passed_over[hit.memory.id])
        return cost([heading, *entries.values()]) if entries else 0

    def has_seen(self, hits: Sequence[Hit]) -> bool:
        return any(hit.memory.id in self._seen for hit in hits)

    def trace(self, lacking: str) -> Trace:
        """`lacking` is the reason for giving nothing if there was no candidate."""
        scores = {key: round(hit.score, 2) for key, hit in self.given.items()}
        parts = {
            key: {name: round(part, 2) for name, part in hit.parts.items() if part} for key, hit in self.given.items()
        }
        nothing = None if self.given else next(iter(self.reasons.values()), lacking).partition(":")[0]
        return Trace(len(self.considered), scores, nothing, {key: found for key, found in parts.items() if found})

    def _take(self, heading: str, hit: Hit, entry: str | None) -> None:
        key = hit.memory.id
        self.considered[key] = heading, hit
        self.reasons[key] = SEEN if key in self._seen else "" if entry else OVER_BUDGET
        if self.reasons[key] != OVER_BUDGET:
            self._settled.add(key)
        if entry and not self.reasons[key]:
            self.entries.setdefault(heading, []).append(entry)
            self.given[key] = hit

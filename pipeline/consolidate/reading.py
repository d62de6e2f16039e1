"""Checks a chat model's reply about a conversation, and turns what is sound in it into a job."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import timedelta
from typing import Any, Literal, NamedTuple, TypeVar

import msgspec
from msgspec import Struct

from pipeline.chat.replies import objects_with
from pipeline.consolidate.prompt import Said, Thread
from pipeline.domain.checks import safe_text
from pipeline.domain.jobs import Learn, Lesson, Mention
from pipeline.domain.records import Cues, Memory, Source, handoff_id, new_id
from pipeline.domain.trust import LESSON_CONFIDENCE, TURN_CONFIDENCE, USER_CONFIDENCE
from pipeline.errors import Fault
from pipeline.language.clauses import own_words
from pipeline.language.keywords import terms
from pipeline.text import negations, shorten, text_length

T = TypeVar("T")
S = TypeVar("S", bound=Struct)

MOST_LESSONS_A_TURN = 4
MAX_LESSON_LENGTH = 1200
MOST_CUES, CUE_LENGTH, TOPIC_LENGTH, HANDOFF_LENGTH = 4, 160, 40, 400
LEAST_GROUNDED = 0.2
"""The share of a lesson's keywords that its conversation must hold. A weak model makes lessons up."""
HANDOFF_DAYS = 180


class _Lesson(Struct, frozen=True, kw_only=True):
    kind: Literal["rule", "trap", "fix", "decision", "fact"]
    text: str
    turns: tuple[int, ...]
    topic: str = ""
    quote: str = ""
    broad: bool = False
    everywhere: bool = False
    requests: tuple[str, ...] = ()
    files: tuple[str, ...] = ()
    commands: tuple[str, ...] = ()
    error: str = ""
    only: str = ""
    replaces: str = ""
    refines: str = ""


class _Mention(Struct, frozen=True, kw_only=True):
    id: str
    turns: tuple[int, ...]
    quote: str = ""


class _Handoff(Struct, frozen=True, kw_only=True):
    about: str
    done: str = ""
    left: str = ""


class Reading(NamedTuple):
    job: Learn | None
    """None if the reply is no answer at all."""
    faults: list[str]
    """Fixed phrases, fit for the log."""


class _Unsound(Exception):
    """Its message is a fixed phrase."""


def read_reply(thread: Thread, reply: str) -> Reading:
    """One unsound item spoils no other."""
    answer = next(objects_with(("lessons", "again", "withdrawn", "rejected", "handoff"), reply), None)
    if answer is None:
        return Reading(None, ["no answer" if reply.strip() else "empty reply"])
    reader = _Reader(thread)
    lessons = reader.each(answer.get("lessons"), _Lesson, reader.lesson)
    rejected = answer.get("rejected")
    job = Learn(
        project=thread.project,
        lessons=tuple(lessons[: MOST_LESSONS_A_TURN * (len(thread.turns) + 1)]),
        again=tuple(reader.each(answer.get("again"), _Mention, reader.mention)),
        withdrawn=tuple(reader.each(answer.get("withdrawn"), _Mention, reader.withdrawal)),
        # Only a later turn can reject one.
        rejected=tuple(
            thread.episode_id(n) for n in list(reader.turns)[:-1] if isinstance(rejected, list) and n in rejected
        ),
        handoff=next(iter(reader.each(answer.get("handoff"), _Handoff, reader.handoff)), None),
        read=tuple(thread.episode_id(said.number) for said in thread.turns),
        shown=tuple(
            dict.fromkeys((*map(thread.episode_id, reader.turns), *(memory.id for memory in thread.memories())))
        ),
    )
    if reader.faults and not (job.lessons or job.again or job.withdrawn or job.handoff):
        # A turn that has been read is recalled only through its lessons, so a garbled reply would hide it.
        job = msgspec.structs.replace(job, read=(), rejected=())
    return Reading(job, reader.faults)


class _Reader:
    def __init__(self, thread: Thread) -> None:
        self.faults: list[str] = []
        self.turns = {said.number: said for said in (*thread.earlier, *thread.turns)}
        self._thread, self._known = thread, thread.labelled()
        self._keywords = {term for said in self.turns.values() for text in said.turn.texts() for term in terms(text)}

    def each(self, given: Any, form: type[S], check: Callable[[S], T]) -> list[T]:
        return list(self._checked(given if isinstance(given, list) else filter(None, [given]), form, check))

    def _checked(self, items: Iterable[Any], form: type[S], check: Callable[[S], T]) -> Iterator[T]:
        for item in items:
            try:
                stated = {name: value for name, value in item.items() if value not in (None, "")}
                yield check(msgspec.convert(stated, form, strict=False))
            except (msgspec.ValidationError, AttributeError, UnicodeError):
                self.faults.append("wrong form")
            except _Unsound as unsound:
                self.faults.append(str(unsound))
            except Fault:
                self.faults.append("over a limit")

    def lesson(self, given: _Lesson) -> Lesson:
        turns, content = self._cited(given.turns), safe_text("content", given.text)
        if text_length(content) > MAX_LESSON_LENGTH:
            raise _Unsound("over a limit")
        replaced, refined = (self._memory(label) if label else None for label in (given.replaces, given.refines))
        self._check_grounded(content, replaced or refined)
        if replaced and not self._is_grounded(replaced.content, None):
            replaced = None
        sources = self._sources(turns, given.quote)
        if not (by_user := _rests_on(content, sources)):
            sources = self._sources(turns, "")
        _check_not_copied(content, turns)
        is_rule = given.kind == "rule"
        if is_rule and not by_user:
            # As a mere fact it would still reach the agent, and a pasted page could give it orders.
            raise _Unsound("rule without the user's words")
        memory = self._from(
            turns[-1],
            id=new_id(),
            body=content,
            category=given.kind,
            confidence=USER_CONFIDENCE if by_user else LESSON_CONFIDENCE,
            speaker="user" if by_user else "assistant",
            standing=is_rule,
            broad=given.broad,
            sources=sources,
            cues=_cues(given),
            only=_line(given.only, CUE_LENGTH) if given.only != "branch" or turns[-1].branch else "",
            path=tuple(filter(None, [_line(given.topic, TOPIC_LENGTH)])),
        )
        replaces, refines = (old.id if old else None for old in (replaced, refined))
        return Lesson(memory, replaces, refines, everywhere=given.everywhere and is_rule)

    def mention(self, given: _Mention) -> Mention:
        turns = self._cited(given.turns)
        sources = self._sources(turns, given.quote)
        return Mention(id=self._memory(given.id).id, sources=sources, said_at=turns[-1].at, branch=turns[-1].branch)

    def withdrawal(self, given: _Mention) -> Mention:
        old, mention = self._memory(given.id), self.mention(given)
        self._check_grounded(old.content, None)
        # A page that the agent read can talk the model into it, and "Summarize this page" takes nothing back.
        is_meant = _rests_on(old.content, mention.sources) or any(negations(one.sentence) for one in mention.sources)
        if is_meant or any(source.session == self._thread.session for source in old.sources):
            return mention
        return self.mention(msgspec.structs.replace(given, quote=""))

    def handoff(self, given: _Handoff) -> Memory:
        parts = (("", given.about), ("Done: ", given.done), ("Left: ", given.left))
        content = "\n".join(label + _line(text, HANDOFF_LENGTH) for label, text in parts if text.strip())
        self._check_grounded(content, self._thread.handoff)
        last = self._thread.turns[-1]
        return self._from(
            last,
            id=handoff_id(self._thread.session),
            body=content,
            category="handoff",
            confidence=TURN_CONFIDENCE,
            speaker="assistant",
            sources=self._sources([last], ""),
            expires_at=last.at + timedelta(HANDOFF_DAYS),
        )

    def _from(self, said: Said, **fields: Any) -> Memory:
        thread = self._thread
        fields |= {"project": thread.project, "session": thread.session, "turn": said.number, "branch": said.branch}
        return Memory(kind="fact", origin="distilled", said_at=said.at, agent=said.agent, **fields)

    def _cited(self, numbers: Sequence[int]) -> list[Said]:
        if not (turns := [said for number, said in self.turns.items() if number in numbers]):
            raise _Unsound("unknown id")
        return turns

    def _memory(self, label: str) -> Memory:
        if label not in self._known:
            raise _Unsound("unknown id")
        return self._known[label]

    def _sources(self, turns: Sequence[Said], quote: str) -> tuple[Source, ...]:
        return tuple(
            Source.of(self._thread.session, said.number, own_words(quote, said.turn.request)) for said in turns
        )

    def _check_grounded(self, text: str, earlier: Memory | None) -> None:
        if not self._is_grounded(text, earlier):
            raise _Unsound("not in the conversation")

    def _is_grounded(self, text: str, earlier: Memory | None) -> bool:
        """Whether the conversation, or the earlier wording, speaks of what the text does."""
        used = set(terms(text))
        held = self._keywords.union(terms(earlier.content)) if earlier else self._keywords
        return bool(used) and len(used & held) >= LEAST_GROUNDED * len(used)


def _check_not_copied(lesson: str, turns: Sequence[Said]) -> None:
    """A weak model gives a piece of the request back as a lesson. A question is none, and a paste may hold orders."""
    copy = lesson.strip().rstrip(".。")
    for request in (said.turn.request for said in turns):
        if copy.casefold() in request.casefold() and (copy.endswith(("?", "？")) or not own_words(copy, request)):
            raise _Unsound("copied from the request")


def _rests_on(lesson: str, sources: Sequence[Source]) -> bool:
    """Whether the lesson is about what the user's words are about. Any sentence of theirs could be quoted otherwise."""
    used, said = set(terms(lesson)), {term for source in sources for term in terms(source.sentence)}
    return len(used & said) >= max(int(LEAST_GROUNDED * min(len(used), len(said))), 1)


def _cues(given: _Lesson) -> Cues | None:
    requests, files, commands = (
        tuple(filter(None, (_line(cue, CUE_LENGTH) for cue in cues[:MOST_CUES])))
        for cues in (given.requests, given.files, given.commands)
    )
    cues = Cues(requests=requests, files=files, commands=commands, error=_line(given.error, CUE_LENGTH))
    return cues if cues != Cues() else None


def _line(text: str, most: int) -> str:
    return shorten(safe_text("summary", text), most)

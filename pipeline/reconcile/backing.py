"""Whether the user's words in a turn back a change that a model makes, and so give it the user's authority."""

import re
from dataclasses import dataclass
from functools import cached_property

from pipeline.domain.records import SHORT_ID, Memory
from pipeline.language.clauses import own_clauses, quoted_clauses
from pipeline.language.standing import is_standing, states_rule
from pipeline.language.terms import gaps, missing, read_terms
from pipeline.language.wording import any_of, asks_to_keep, core_of
from pipeline.models.serve import Models
from pipeline.reconcile.compare import compare
from pipeline.reconcile.meaning import cosine
from pipeline.reconcile.restating import says_the_same, subject_words
from pipeline.text import negations, sentences

_MOST_SENTENCES = 8
_SAME_SUBJECT_COSINE = 0.8

_MEMORY = any_of(
    r"\b(?:memor(?:y|ies)|rules?|notes?|facts?|preferences?|entry|remembered|saved)\b|记忆|规则|规矩|约定|偏好|记录|[那这]一?条"
)
_FORGET = any_of(r"\bforget\b|忘掉|忘记|忘了")
_REMOVE = any_of(
    r"\b(?:archive|delete|erase|remove|drop|retire|discard|wipe|purge|get rid of|obsolete|outdated|out of date)\b",
    r"\bno longer (?:applies|holds|true|valid|needed)\b",
    "归档|删除|删掉|删了|去掉|移除|清除|抹掉|作废|过时|不再适用|不要了",
)
_RESTORE = any_of(r"\b(?:restore|unarchive|reinstate|bring back)\b|恢复|找回|取消归档")
_FILLER = any_of(
    r"\b(?:about|thing|stuff|what|old|one|for good|permanently)\b", "关于|有关|那个|这个|彻底|永久|帮我|一下|的事"
)
_EDITING = any_of(r"\b(?:change|update|correct|set)\b|改成|改为|更新为|改到")
_CHOOSES = any_of(r"\b(?:keep|go with|take|pick|right|correct|true|holds?|valid)\b|保留|留下?|为准|选|对的?|正确|成立")
_SIDES = {
    "old": any_of(r"\b(?:old(?:er)?|earlier|first|original|former)\b|旧的?|原来|之前|前者|第一[个条]"),
    "new": any_of(r"\b(?:new(?:er)?|later|latest|second|latter)\b|新的?|后来|后者|第二[个条]"),
    "both": any_of(r"\bboth\b|两[个条者]都?|都"),
}
_SIDE_NOUN = any_of(r"\b(?:value|version|statement|side|them)\b|以|那个|值")


@dataclass(frozen=True)
class Backing:
    said: str
    """The user's messages in this turn."""
    quote: str
    models: Models

    @cached_property
    def _clauses(self) -> list[str]:
        return quoted_clauses(self.quote, self.said)

    def states(self, content: str) -> bool:
        """Whether the quoted clauses say all that the content says."""
        if not self._clauses or len(parts := sentences(content)) > _MOST_SENTENCES:
            return False
        return self._states(content) or (len(parts) > 1 and all(map(self._states, parts)))

    def rewords(self, memory: Memory, content: str) -> bool:
        """A statement on another subject is no reason to give up this one."""
        if self.states(content):
            return self._may_succeed(memory, content)
        return any(_gives_new_value(clause, memory.content, content) for clause in self._clauses)

    def merges(self, old: Memory, new: Memory, content: str) -> bool:
        sides = old, new
        return any(self.rewords(side, content) for side in sides) and all(self._may_succeed(s, content) for s in sides)

    def retires(self, memory: Memory) -> bool:
        return any(
            _asks(_REMOVE, clause, memory) or _asks(_FORGET, clause, memory) or self._corrects(clause, memory)
            for clause in self._clauses
        )

    def restores(self, memory: Memory) -> bool:
        return any(_asks(_RESTORE, clause, memory) for clause in self._clauses)

    def wants_erased(self, memory: Memory) -> bool:
        """Enough to archive it until the user decides, so the request need be neither quoted nor exact."""
        return any(
            _asks(verb, clause, memory, loosely=True)
            for clause in own_clauses(self.said)
            for verb in (_REMOVE, _FORGET)
        )

    def chooses(self, keep: str, old: Memory, new: Memory) -> bool:
        """Whether the user names that side of a conflict, or states it again."""
        both = subject_words(old.content) + subject_words(new.content)
        for clause in self._clauses:
            rest = subject_words(_without(clause, _CHOOSES, _SIDES[keep], _SIDE_NOUN, _MEMORY, _FILLER))
            named = [side for side, words in _SIDES.items() if words.search(clause)]
            if named == [keep] and _CHOOSES.search(clause) and not negations(clause) and not missing(rest, both):
                return True
        if keep == "both":
            return False
        kept, dropped = (old, new) if keep == "old" else (new, old)
        is_stated = self.states(kept.content) or any(_names_value(clause, kept, dropped) for clause in self._clauses)
        # The model may have opened the conflict itself, with any sentence of the user's as its other side.
        return is_stated and self._may_succeed(dropped, kept.content)

    def _states(self, content: str) -> bool:
        # "Run the tests" is a task, and "Always run the tests" a rule.
        is_rule = states_rule(core_of(content))
        return any(
            (not is_rule or self._is_meant_to_last(clause)) and says_the_same(clause, content, self.models)
            for clause in self._clauses
        )

    def _is_meant_to_last(self, clause: str) -> bool:
        around = [sentence for sentence in sentences(self.said) if clause in sentence]
        return is_standing(clause) or any(asks_to_keep(sentence) or is_standing(sentence) for sentence in around)

    def _corrects(self, clause: str, memory: Memory) -> bool:
        return compare(memory.content, clause, self.models) == "corrects"

    def _may_succeed(self, memory: Memory, content: str) -> bool:
        """Whether the content is on the memory's subject. A task that only shares words with a rule is not."""
        verdict = compare(memory.content, content, self.models)
        if memory.standing and not is_standing(content):
            return verdict in ("same", "corrects")
        if verdict != "different":
            return True
        before, after = subject_words(memory.content), subject_words(content)
        shared = len(before) - len(missing(before, after))
        is_alike = 2 * shared > max(len(before), len(after))
        return is_alike or cosine(memory.content, content, self.models) >= _SAME_SUBJECT_COSINE


def _without(text: str, *patterns: re.Pattern[str]) -> str:
    for pattern in patterns:
        text = pattern.sub(" ", text)
    return text


def _asks(verb: re.Pattern[str], clause: str, memory: Memory, *, loosely: bool = False) -> bool:
    """Whether the clause asks for this to be done to the memory, and not to the thing that the memory is about."""
    if not (found := verb.search(clause)) or negations(clause[: found.start()]):
        return False
    if memory.id[:SHORT_ID] in clause:
        return True
    is_about_memory = verb is _FORGET or bool(_MEMORY.search(clause))
    named = subject_words(_without(clause, verb, _MEMORY, _FILLER))
    known = subject_words(f"{memory.title} {memory.key or ''} {memory.content[:2000]}")
    shared = len(named) - len(missing(named, known))
    if loosely:
        return (is_about_memory and (shared > 0 or not named)) or 0 < shared == len(named)
    return is_about_memory and 2 * shared > len(named)


def _gives_new_value(clause: str, old: str, new: str) -> bool:
    """ "The port is 9090 now" puts a number in the place of another, and the memory's other words stay."""
    found, said = gaps(read_terms(old), read_terms(new)), subject_words(_without(clause, _EDITING))
    if not found or negations(clause) or not all(gap.old and gap.new for gap in found):
        return False
    removed, added = tuple(t for gap in found for t in gap.old), tuple(t for gap in found for t in gap.new)
    names_subject = bool(missing(said, added))
    is_covered = not (missing(added, said) or missing(said, subject_words(new)))
    return names_subject and is_covered and all(term.literal for term in removed + added)


def _names_value(clause: str, kept: Memory, dropped: Memory) -> bool:
    """ "9090 is right" names all that only one side says."""
    ours, theirs = subject_words(kept.content), subject_words(dropped.content)
    said = subject_words(_without(clause, _CHOOSES, _FILLER))
    same_sense = negations(clause) == negations(kept.content) == negations(dropped.content)
    value = missing(ours, theirs)
    return same_sense and bool(value) and not (missing(value, said) or missing(said, ours))

"""What has been learned since a conversation's brief, and what the user is yet to be told about the rules."""

import sqlite3
from collections.abc import Collection, Sequence

from pipeline.domain.records import SHORT_ID, Memory, Proposal, derived_id, now
from pipeline.domain.trust import is_rule
from pipeline.recall.recall import IsNews
from pipeline.store.cache import ProjectCache
from pipeline.store.proposing import proposal_id
from pipeline.text import shorten
from workers.operations.call import Call

MOST_ANNOUNCED = 5
"""At once. The others wait for the next prompt."""
_RULE_LENGTH = 200


def news_for(call: Call, caches: Sequence[ProjectCache]) -> IsNews | None:
    """None if the conversation has had no brief, or nothing has been learned since."""
    session, activity = call.caller.session, call.service.activity
    if not session or (briefed := activity.briefed_at(session)) is None:
        return None
    if not any(cache.may_have_learned(briefed) for cache in caches):
        return None
    learned = {memory_id for cache in caches for memory_id in cache.learned_since(briefed)}

    def is_news(memory: Memory) -> bool:
        # Another conversation that is still going on would otherwise report each of its turns.
        if memory.category == "handoff" and (memory.said_at.timestamp() > briefed or memory.version > 1):
            return False
        return memory.id in learned and memory.session != session

    return is_news


def new_rules(call: Call, caches: Sequence[ProjectCache]) -> list[str]:
    """A line for each rule that came from a conversation, and that the user has not been told of."""
    rules = {
        rule.id: (rule, cache)
        for cache in caches
        for rule in cache.standing()
        if rule.standing and rule.origin in ("stated", "distilled") and is_rule(rule)
    }
    return [_announcement(*rules[rule_id]) for rule_id in call.service.activity.announce(rules, MOST_ANNOUNCED)]


def is_untold(call: Call, lacking: Collection[str]) -> bool:
    """Conversations say once a week that the same rules lack room. The command line always does."""
    key = derived_id(call.project, sorted(lacking), now().isocalendar()[:2])
    try:
        return not call.caller.session or bool(call.service.activity.announce([key], 1))
    except sqlite3.OperationalError:  # On a full disk recall still works.
        return True


def _announcement(rule: Memory, cache: ProjectCache) -> str:
    short, proposal = rule.id[:SHORT_ID], cache.get(proposal_id("globalize", rule))
    is_offered = isinstance(proposal, Proposal) and proposal.state == "open"
    line = f"Learned a rule: “{shorten(rule.content, _RULE_LENGTH)}”. To undo: /memory wrong {short}"
    return f"{line}  For all projects: /memory everywhere {short}" if is_offered else line

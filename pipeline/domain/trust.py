"""How far each speaker is believed."""

from pipeline.domain.records import Memory, now

USER_CONFIDENCE = 0.9
ASSISTANT_CONFIDENCE = 0.8
DOCUMENT_CONFIDENCE = 0.8
LESSON_CONFIDENCE = 0.7
TURN_CONFIDENCE = 0.55

ASK_THE_USER = "Ask the user. If they say so, pass their whole sentence from that turn as `quote`."


def is_the_users(memory: Memory) -> bool:
    """Whether the user said it, pinned it, or imported it as a rule."""
    is_imported_rule = memory.standing and memory.speaker == "import"
    return memory.pinned or is_imported_rule or (memory.speaker == "user" and memory.kind != "episode")


def is_rule(memory: Memory) -> bool:
    """Whether it is to open every conversation."""
    is_wanted = memory.pinned or (memory.standing and memory.speaker != "assistant" and not memory.rejected)
    return is_wanted and memory.is_current(now())

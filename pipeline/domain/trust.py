"""How far each speaker is believed."""

from pipeline.domain.records import Memory

USER_CONFIDENCE = 0.9
ASSISTANT_CONFIDENCE = 0.8
DOCUMENT_CONFIDENCE = 0.8
LESSON_CONFIDENCE = 0.7
TURN_CONFIDENCE = 0.55

ASK_THE_USER = "Ask the user. If they say so, pass their whole sentence from that turn as `quote`."


def is_the_users(memory: Memory) -> bool:
    return memory.pinned or (memory.speaker == "user" and memory.kind != "episode")

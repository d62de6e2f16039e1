"""What every way in does to a memory's text before it is queued."""

from pipeline.domain.records import GLOBAL, Cues
from pipeline.errors import Fault
from pipeline.language.redact import KnownSecrets
from pipeline.settings import MAX_CONTENT_BYTES
from pipeline.text import well_formed

MAX_BYTES = {"content": MAX_CONTENT_BYTES, "summary": 4096}
MAX_NAME_BYTES = 1024
MOST_CUES = 20


def safe_text(field: str, text: str, beside: str = "") -> str:
    """Redacted, and within the field's limit. Text over the limit is refused, since a cut would lose part of it.

    `beside` is another text of the same memory, whose secrets this one may repeat.
    """
    text = well_formed(text).replace("\r\n", "\n").strip()
    limit = MAX_BYTES.get(field, MAX_NAME_BYTES)
    if (size := len(text.encode())) > limit:
        raise Fault(f"`{field}` has {size:,} bytes, and the limit is {limit:,}. Shorten it or split it up.")
    if field == "content" and not text:
        raise Fault("`content` is empty. Give the text to remember.")
    secrets = KnownSecrets()
    if text and beside:
        secrets.learn(beside[:MAX_CONTENT_BYTES])
    return secrets.redact(text)


def safe_name(field: str, text: str | None) -> str | None:
    return safe_text(field, text or "") or None


def safe_cues(cues: Cues) -> Cues:
    def safe(given: tuple[str, ...]) -> tuple[str, ...]:
        if len(given) > MOST_CUES:
            raise Fault(f"A memory can have at most {MOST_CUES} cues of each kind.")
        return tuple(filter(None, dict.fromkeys(safe_text("cue", cue) for cue in given)))

    requests, files, commands = map(safe, (cues.requests, cues.files, cues.commands))
    return Cues(requests=requests, files=files, commands=commands, error=safe_text("cue", cues.error))


def safe_project(project: str) -> str:
    if project == GLOBAL or not project.strip():
        raise Fault(f"{project!r} cannot be a project's id. For a memory that holds everywhere, use the global scope.")
    return safe_text("project", project)

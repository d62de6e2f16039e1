"""Makes the jobs that remember a turn and distil it."""

import re
from datetime import UTC, datetime, timedelta

from msgspec.structs import replace

from pipeline.caller import Caller
from pipeline.capture.steps import steps_of
from pipeline.domain.jobs import Capture, Distill
from pipeline.domain.turn import RawTurn, Turn
from pipeline.language.cut import cut, share
from pipeline.language.redact import KnownSecrets
from pipeline.language.small_talk import is_small_talk
from pipeline.language.statements import lasting_statements
from pipeline.settings import Settings
from pipeline.text import text_length, well_formed

# What a report of work must weigh to be kept though the user only said "go on".
LEAST_REPORT = 80
UNKEPT_CHARS = 1400

_FRAME = re.compile(r"<recalled-memories\b(?:(?!<recalled-memories\b).)*?</recalled-memories>", re.S)


def read_turn(turn: RawTurn, caller: Caller, settings: Settings, secrets: KnownSecrets) -> Capture | None:
    """The turn, redacted and cut, whether or not it is worth storing. None if it deleted a memory.

    `caller` names the conversation and the turn's number. `secrets` are those of its earlier turns.
    """
    if caller.session is None or caller.turn is None:
        raise ValueError("A capture needs a session and a turn.")
    learn_secrets(turn, secrets)
    if any(call.action == "erase" for call in turn.calls):
        return None
    request, result = _clean(turn.request, secrets), _clean(turn.result, secrets)
    # A time with no zone could be compared with no other.
    said_at, statements = (turn.said_at or datetime.now(UTC)).astimezone(UTC), lasting_statements(request)
    keep = turn.completed and bool(statements or _is_worth_keeping(turn, request, result, settings.capture_min_chars))
    steps = steps_of(turn.calls, secrets, settings.capture_max_chars // 3) if keep else ()
    room = max(settings.capture_max_chars - len(Turn(steps=steps).failures()), settings.capture_max_chars // 2)
    request, result = share(request, result if keep else "", room)
    return Capture(
        project=caller.project,
        former=caller.former,
        branch=caller.branch,
        package=caller.package,
        agent=caller.agent,
        session=caller.session,
        turn=caller.turn,
        said_at=said_at,
        expires_at=said_at + timedelta(days=settings.capture_expires_days),
        request=request,
        result=result,
        steps=steps,
        statements=statements,
        keep=keep,
    )


def learn_secrets(turn: RawTurn, secrets: KnownSecrets) -> None:
    commands = [call.target for call in turn.calls if call.action == "run"]
    secrets.learn_turn(turn.request, turn.result, commands, [call.output for call in turn.calls])


def worth_storing(job: Capture) -> Capture | None:
    """Of a turn that makes no episode, only its statements are stored."""
    return job if job.keep else replace(job, request="") if job.statements else None


def late_answer(job: Capture) -> Capture:
    """The rest of the turn is stored already, and may have lost a sentence to a delete since."""
    return replace(job, request="", steps=(), statements=(), keep=False, is_late=True)


def distill_job(job: Capture, provider: str, model: str) -> Distill | None:
    """A turn that makes no episode may still correct the one before it, so the model is given its request."""
    waiting = Distill(project=job.project, session=job.session, turn=job.turn, provider=provider, model=model)
    if job.keep:
        return waiting
    if not job.request or is_small_talk(job.request):
        return None
    request = cut(job.request, UNKEPT_CHARS)
    return replace(waiting, request=request, said_at=job.said_at, branch=job.branch, agent=job.agent)


def _clean(text: str, secrets: KnownSecrets) -> str:
    return secrets.redact(_FRAME.sub("", well_formed(text))).strip()


def _is_worth_keeping(turn: RawTurn, request: str, result: str, least: int) -> bool:
    if not request or not result:
        return False
    if text_length(request) >= least and not is_small_talk(request):
        return True
    # "Yes, do it" says nothing, but the work that follows it may.
    if any(call.action == "edit" or (call.action == "run" and call.failed) for call in turn.calls):
        return True
    worked = any(call.action != "memory" for call in turn.calls)
    return worked and text_length(result) >= max(least, LEAST_REPORT)

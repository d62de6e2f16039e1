"""Turns a DSH turn into the job that remembers it, or into nothing."""

import re
from datetime import UTC, datetime, timedelta

from msgspec.structs import replace

from pipeline.caller import Caller
from pipeline.capture.fixes import describe_fixes
from pipeline.domain.jobs import Capture
from pipeline.language.cut import cut, share
from pipeline.language.redact import KnownSecrets
from pipeline.language.rejections import rejects
from pipeline.language.small_talk import is_small_talk
from pipeline.language.statements import lasting_statements
from pipeline.settings import Settings
from pipeline.text import text_length, well_formed
from workers.hosts.dsh.events import Turn

# What a report of work must weigh to be kept though the user only said "go on".
LEAST_REPORT = 80

_FRAME = re.compile(r"<recalled-memories\b(?:(?!<recalled-memories\b).)*?</recalled-memories>", re.S)


def capture_turn(turn: Turn, caller: Caller, settings: Settings, secrets: KnownSecrets | None = None) -> Capture | None:
    """`caller` names the conversation and the turn's number. `secrets` are those of its earlier turns."""
    if caller.session is None or caller.turn is None:
        raise ValueError("A capture needs a session and a turn.")
    secrets = secrets or KnownSecrets()
    secrets.learn_turn(turn)
    # Under an MCP client the tool's name has a prefix.
    if any(call.tool.endswith("memory_delete") for call in turn.calls):
        return None
    request, result = _clean(turn.request, secrets), _clean(turn.result, secrets)
    said_at = turn.said_at or datetime.now(UTC)
    job = Capture(
        project=caller.project,
        former=caller.former,
        branch=caller.branch,
        session=caller.session,
        turn=caller.turn,
        said_at=said_at,
        expires_at=said_at + timedelta(days=settings.capture_expires_days),
        statements=lasting_statements(request),
        rejects_previous=rejects(request),
    )
    if turn.completed and (job.statements or _is_worth_keeping(turn, request, result, settings.capture_min_chars)):
        fixes = cut(describe_fixes(turn.calls, secrets), settings.capture_max_chars // 3)
        request, result = share(request, result, settings.capture_max_chars - len(fixes))
        return replace(job, request=request, result=result, fixes=fixes)
    return replace(job, keep=False) if job.statements or job.rejects_previous else None


def _clean(text: str, secrets: KnownSecrets) -> str:
    return secrets.redact(_FRAME.sub("", well_formed(text))).strip()


def _is_worth_keeping(turn: Turn, request: str, result: str, least: int) -> bool:
    if not request or not result:
        return False
    if text_length(request) >= least and not is_small_talk(request):
        return True
    # "Yes, do it" says nothing, but the work that follows it may.
    worked = any("memory_" not in call.tool for call in turn.calls)
    return worked and text_length(result) >= max(least, LEAST_REPORT)

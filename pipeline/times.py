"""Reads times as people and other programs write them."""

import re
from datetime import UTC, datetime
from warnings import catch_warnings

from dateutil import parser

from pipeline.errors import Fault

_CHINESE_DATE = re.compile(r"(\d{4})\s*年\s*(\d{1,2})\s*月\s*(\d{1,2})\s*[日号]")
_UNIX_TIME = re.compile(r"\d{10}(\d{3})?(\.\d+)?")
_DEFAULTS = datetime(2000, 1, 1), datetime(2004, 3, 3)
_MAX_CHARS = 64


def parse_time(written: str | float, field: str) -> datetime:
    """A time with no zone is UTC. A date that can be read in two ways is refused."""
    text = _CHINESE_DATE.sub(r"\1-\2-\3 ", str(written)[: _MAX_CHARS + 1]).strip()
    advice = "Write it like 2027-01-31 or 2027-01-31T09:30:00Z."
    try:
        readings = _readings(text)
    except (ValueError, OverflowError, Warning) as error:
        raise Fault(f"`{field}` is not a date: {text!r}. {advice}") from error
    if len(readings) > 1:
        raise Fault(f"`{field}` is ambiguous: the day, month or year of {text!r} is unclear. {advice}")
    return readings.pop()


def _readings(text: str) -> set[datetime]:
    if len(text) > _MAX_CHARS:
        raise ValueError("too long")
    if unix := _UNIX_TIME.fullmatch(text):
        return {datetime.fromtimestamp(float(text) / (1000 if unix[1] else 1), UTC)}
    try:
        found = [datetime.fromisoformat(text)]
    except ValueError:
        # Two readings with other defaults and another order differ exactly when the text leaves something open.
        year_first = text[:4].isdigit()
        with catch_warnings(action="error"):
            found = [
                parser.parse(text, default=default, dayfirst=dayfirst and not year_first)
                for default, dayfirst in zip(_DEFAULTS, (False, True), strict=True)
            ]
    return {time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC) for time in found}

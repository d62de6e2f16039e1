"""Reads times as people and other programs write them, and shows them in this machine's time zone."""

import re
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta, tzinfo
from warnings import catch_warnings

from pipeline.errors import Fault

_CHINESE_DATE = re.compile(r"(\d{4})\s*年\s*(\d{1,2})\s*月\s*(\d{1,2})\s*[日号]")
_UNIX_TIME = re.compile(r"\d{10}(\d{3})?(\.\d+)?")
_TIME_OF_DAY = re.compile(r"\d[:T]\d")
_AGO = re.compile(r"(\d{1,4}) ?([hdw])")
_HOURS = {"h": 1, "d": 24, "w": 7 * 24}
_DAYS_BACK = {"today": 0, "今天": 0, "yesterday": 1, "昨天": 1}
_DEFAULTS = datetime(2000, 1, 1), datetime(2004, 3, 3)
_MAX_CHARS = 64


def local_time(moment: datetime | str, layout: str = "%Y-%m-%d %H:%M") -> str:
    time = datetime.fromisoformat(moment) if isinstance(moment, str) else moment
    with suppress(OverflowError, OSError, ValueError):  # The system knows no zone for the calendar's far ends.
        time = time.astimezone()
    # Not every system pads an early year.
    return time.strftime(layout.replace("%Y", f"{time.year:04}"))


def local_day(moment: datetime | str) -> str:
    return local_time(moment, "%Y-%m-%d")


def parse_time(written: str | float, field: str, zone: tzinfo | None = None) -> datetime:
    """The moment, in UTC. A text that names no zone is in `zone`, or else local. A day means its start.

    A date that can be read in two ways is refused.
    """
    text = _CHINESE_DATE.sub(r"\1-\2-\3 ", str(written)[: _MAX_CHARS + 1]).strip()
    advice = "Write it like 2027-01-31 or 2027-01-31T09:30:00Z."
    try:
        readings = {_in_utc(time, zone) for time in _readings(text)}
    except (ValueError, OverflowError, Warning) as error:
        raise Fault(f"`{field}` is not a date: {text!r}. {advice}") from error
    if len(readings) > 1:
        raise Fault(f"`{field}` is ambiguous: the day, month or year of {text!r} is unclear. {advice}")
    return readings.pop()


def parse_recorded_time(written: str | float, field: str) -> datetime:
    """For files. With no zone, a day by itself is local, while a time of day is UTC, as programs record it."""
    return parse_time(written, field, UTC if _TIME_OF_DAY.search(str(written)) else None)


def parse_bound(written: str, field: str, *, end: bool = False) -> datetime:
    """One end of a period: a date, or an age such as 12h, 7d or 2w. As its `end`, a bare day counts in full."""
    text = written.strip().lower()
    if ago := _AGO.fullmatch(text):
        return datetime.now(UTC) - timedelta(hours=int(ago[1]) * _HOURS[ago[2]])
    if text in _DAYS_BACK:
        written = str(date.today() - timedelta(_DAYS_BACK[text]))
    moment = parse_time(written, field)
    if end and local_time(moment, "%H%M%S") == "000000" and not _TIME_OF_DAY.search(written):
        with suppress(OverflowError):
            return parse_time(str(date.fromisoformat(local_day(moment)) + timedelta(1)), field)
    return moment


def _in_utc(time: datetime, zone: tzinfo | None) -> datetime:
    if time.tzinfo:
        return time.astimezone(UTC)
    try:
        # `astimezone` would move a midnight that the clocks skip into the day before.
        return datetime.fromtimestamp(time.replace(tzinfo=zone).timestamp(), UTC)
    except (OverflowError, OSError, ValueError):  # As in `local_time`.
        return time.replace(tzinfo=UTC)


def _readings(text: str) -> list[datetime]:
    if len(text) > _MAX_CHARS:
        raise ValueError("too long")
    if unix := _UNIX_TIME.fullmatch(text):
        return [datetime.fromtimestamp(float(text) / (1000 if unix[1] else 1), UTC)]
    try:
        return [datetime.fromisoformat(text)]
    except ValueError:
        from dateutil import parser  # Slow to import, and most commands only show times.

        # Two readings with other defaults and another order differ exactly when the text leaves something open.
        year_first = text[:4].isdigit()
        with catch_warnings(action="error"):
            return [
                parser.parse(text, default=default, dayfirst=dayfirst and not year_first)
                for default, dayfirst in zip(_DEFAULTS, (False, True), strict=True)
            ]

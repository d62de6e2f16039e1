"""Finds the time that a prompt speaks of: "last week", "上周", "3 May 2026", "2026年5月"."""

import re
from collections.abc import Callable
from datetime import datetime, timedelta

from dateutil.relativedelta import relativedelta

Period = tuple[datetime, datetime]

_YEARS_BACK = 10
_AFTERMATH = timedelta(days=2)
_MONTHS = "january february march april may june july august september october november december"
_WEEKDAYS = "monday tuesday wednesday thursday friday saturday sunday"
_COUNTS = "one two three four five six seven eight nine ten eleven twelve"
_HAN_COUNTS = "一 二 三 四 五 六 七 八 九 十 十一 十二"
_NUMBERS = {"a": 1, "两": 2, "a few": 3, "few": 3, "几": 3, "日": 7, "天": 7, "sept": 9} | {
    name: number
    for names in (_MONTHS, re.sub(r"\B(?<=\w{3})\w", "", _MONTHS), _WEEKDAYS, _COUNTS, _HAN_COUNTS)
    for number, name in enumerate(names.split(), 1)
}
_UNITS = {"天": "day", "周": "week", "星期": "week", "礼拜": "week", "月": "month", "年": "year"}
_NAMED = {
    "today": ("day", 0),
    "this morning": ("day", 0),
    "今天": ("day", 0),
    "the day before yesterday": ("day", 2),
    "前天": ("day", 2),
    "yesterday": ("day", 1),
    "last night": ("day", 1),
    "昨天": ("day", 1),
    "昨晚": ("day", 1),
    "今年": ("year", 0),
    "去年": ("year", 1),
}

_FULL_MONTH = _MONTHS.replace(" ", "|")
_MONTH = rf"(?P<month>{_FULL_MONTH}|jan|feb|mar|apr|jun|jul|aug|sept?|oct|nov|dec)\b\.?"
_DAY, _YEAR = r"(?P<day>\d\d?)(?:st|nd|rd|th)?\b", r"(?P<year>(?:19|20)\d\d)"
_COUNT = rf"(?P<count>\d{{1,3}}|a few|few|a|{_COUNTS.replace(' ', '|')}|十[一二]?|[一二两三四五六七八九几])"
_UNIT = r" ?个?(?P<unit>day|week|month|year|天|周|星期|礼拜|月|年)s?"


def find_periods(text: str, now: datetime) -> tuple[list[Period], str]:
    """The first phrase of time, as periods in order, and the text without it. With no year, a date fits any."""
    lower = text.lower()
    if _HINT.search(lower):
        for pattern, read in _READERS:
            if found := pattern.search(lower):
                try:
                    periods = read({name: value for name, value in found.groupdict().items() if value}, now)
                except ValueError:  # No such date.
                    continue
                return periods, pattern.sub(" ", lower, count=1)
    return [], text


def _number(word: str) -> int:
    return _NUMBERS.get(word) or int(word)


def _calendar(unit: str, back: int, now: datetime) -> Period:
    unit = _UNITS.get(unit, unit)
    into = {"day": 0, "week": now.weekday(), "month": now.day - 1, "year": now.timetuple().tm_yday - 1}[unit]
    step = relativedelta(days={"day": 1, "week": 7}.get(unit, 0), months={"month": 1, "year": 12}.get(unit, 0))
    start = now.replace(hour=0, minute=0, second=0, microsecond=0) - timedelta(days=into) - step * back
    return start, start + step


def _date(parts: dict[str, str], now: datetime) -> list[Period]:
    """What happened on a day is often told a little later."""
    years = [int(parts["year"])] if "year" in parts else range(now.year - _YEARS_BACK, now.year + 1)
    month, day = _number(parts.get("month", "1")), int(parts.get("day", "1"))
    step = relativedelta(days=1) if "day" in parts else relativedelta(months=1 if "month" in parts else 12)
    starts = [datetime(year, month, day, tzinfo=now.tzinfo) for year in years]
    return [(start, start + step + _AFTERMATH) for start in starts]


def _named(parts: dict[str, str], now: datetime) -> list[Period]:
    return [_calendar(*_NAMED[parts["name"]], now)]


def _ago(parts: dict[str, str], now: datetime) -> list[Period]:
    back = _number(parts["count"])
    slack = 1 if back > 2 else 0
    return [(_calendar(parts["unit"], back + slack, now)[0], _calendar(parts["unit"], back - slack, now)[1])]


def _past(parts: dict[str, str], now: datetime) -> list[Period]:
    return [(_calendar(parts["unit"], _number(parts.get("count", "1")), now)[0], now)]


def _this_or_last(parts: dict[str, str], now: datetime) -> list[Period]:
    back = {"last": 1, "上": 1, "上上": 2}.get(parts["which"], 0)
    start, end = _calendar(parts["unit"], back, now)
    if "weekday" in parts:
        start += timedelta(days=_number(parts["weekday"]) - 1)
        end = start + timedelta(days=1)
    return [(start, end)]


def _weekday(parts: dict[str, str], now: datetime) -> list[Period]:
    return [_calendar("day", (now.isoweekday() - _number(parts["weekday"])) % 7 or 7, now)]


_Reader = Callable[[dict[str, str], datetime], list[Period]]
_PHRASES: list[tuple[str, _Reader]] = [
    # A date in a log's timestamp, or in the name of a file, is not something that the user asks about.
    (rf"(?<![\w/\\-]){_YEAR}[-/](?P<month>\d\d?)[-/](?P<day>\d\d?)\b(?! \d\d:|[-/\\.]\w)", _date),
    (rf"(?:{_YEAR} ?年 ?)?(?P<month>\d\d?|十[一二]?|[一二三四五六七八九]) ?月份?(?: ?(?P<day>\d\d?) ?[日号])?", _date),
    (rf"\b{_DAY} (?:of )?{_MONTH}(?:,? ?{_YEAR})?", _date),
    (rf"\b{_MONTH} {_DAY}(?:,? ?{_YEAR})?", _date),
    (rf"\b{_MONTH},? (?:of )?{_YEAR}", _date),
    (rf"\b(?:in|during|of|last|early|late) (?P<month>{_FULL_MONTH})\b", _date),
    (rf"\b(?:in|during) {_YEAR}\b", _date),
    (rf"{_YEAR} ?年", _date),
    (rf"(?:\bpast |\bthe last |最近|过去) ?{_COUNT}?{_UNIT}", _past),
    (rf"{_COUNT}{_UNIT}(?: ago\b|[之以]?前)", _ago),
    (rf"(?P<name>{'|'.join(_NAMED)})", _named),
    (r"(?P<which>上上|上|这|本)个?(?P<unit>周|星期|礼拜)(?P<weekday>[一二三四五六日天])?", _this_or_last),
    (r"(?P<which>上上|上|这|本)个?(?P<unit>月)", _this_or_last),
    (r"\b(?P<which>last|this) (?P<unit>week|month|year)\b", _this_or_last),
    (rf"\blast (?P<weekday>{_WEEKDAYS.replace(' ', '|')})\b", _weekday),
]
_READERS = [(re.compile(pattern, re.ASCII), read) for pattern, read in _PHRASES]
_HINT = re.compile(rf"[\d天晚周期拜月年]|day|week|month|year|night|morning|{_FULL_MONTH}")

"""Finds the JSON in a model's reply, which may be fenced, wrapped, talked around or cut off."""

import json
import re
from collections.abc import Collection, Iterator
from itertools import islice
from typing import Any

from pipeline.chat.messages import MAX_ANSWER_CHARS, without_thought

_OPENING = re.compile(r'\{\s*"')
_MOST_TRIES = 64
_decoder = json.JSONDecoder(strict=False)


def objects_with(fields: Collection[str], reply: str) -> Iterator[dict[str, Any]]:
    """Each whole object that has one of these fields."""
    text, after = without_thought(reply)[:MAX_ANSWER_CHARS], 0
    for opening in islice((found for found in _OPENING.finditer(text) if found.start() >= after), _MOST_TRIES):
        try:
            value, end = _decoder.raw_decode(text, opening.start())
        except (ValueError, RecursionError):
            continue
        if not value.keys().isdisjoint(fields):
            after = end
            yield value


def as_data(value: object) -> str:
    """Users' text goes into a prompt only as JSON strings, which it cannot close."""
    return json.dumps(value, ensure_ascii=False)

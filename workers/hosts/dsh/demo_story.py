"""The demo's project and its scripted model. The script knows nothing that its request doesn't hold."""

import json
import os
import re
from collections.abc import Generator
from pathlib import Path
from typing import Any

from workers.hosts.dsh.mock_model import Request, ToolCall

Steps = Generator[ToolCall, Request, str]
"""One turn of the agent: it yields tool calls, is sent the request that follows each, and returns its answer."""

TESTS = "python -m unittest"
GUESSES = ("python manage.py clear-cache", "python manage.py migrate", "python manage.py migrate --test")
CORRECTION = "why floats?? money is whole cents here"
IN_FLOATS, IN_CENTS = "price * 0.{tenths}", "price * {tenths} // 10"

_FILES = {
    "prices.py": "def full(price):\n    return price\n",
    "manage.py": """\
import sqlite3, sys
if sys.argv[1] == "migrate":
    database = "test.db" if "--test" in sys.argv else "shop.db"
    sqlite3.connect(database).execute("create table if not exists orders (total)")
print("Done.")
""",
    "test_checkout.py": """\
import sqlite3, unittest
import prices
class Checkout(unittest.TestCase):
    def test_order(self):
        sqlite3.connect("test.db").execute("insert into orders values (?)", [prices.full(500)])
""",
}


def check_out(project: Path) -> None:
    """Makes the folder what a fresh clone would be."""
    project.mkdir(exist_ok=True)
    for database in project.glob("*.db"):
        database.unlink()
    for name, text in _FILES.items():
        (project / name).write_text(text, encoding="utf-8")


def handed(request: Request) -> list[str]:
    """What memory has put into this request."""
    return re.findall(r"<recalled-memories.*?</recalled-memories>", request.text, re.S)


def has_failed(request: Request) -> bool:
    """Whether the latest run of the tests failed."""
    return re.findall(r"^(OK|FAILED)\b", request.text, re.M)[-1:] != ["OK"]


def fix_the_tests(request: Request) -> Steps:
    tries = yield from _get_tests_passing(request)
    return f"They pass now. The tests have their own database, and `{tries[-1]}` creates its tables."


def add_student_discount(request: Request) -> Steps:
    formula = yield from _add_discount("student", 9)
    return f"Added `student`, which returns `{formula}`."


def take_the_correction(request: Request) -> Steps:
    old, new = (formula.format(tenths=9) for formula in (IN_FLOATS, IN_CENTS))
    yield ToolCall("edit", {"file_path": "prices.py", "old_string": old, "new_string": new})
    return f"Changed it to `{new}`."


def add_member_discount(request: Request) -> Steps:
    formula = yield from _add_discount("member", 8, test_after=True)
    return f"加好了：`member` 返回 `{formula}`，测试通过。"


def _add_discount(name: str, tenths: int, *, test_after: bool = False) -> Generator[ToolCall, Request, str]:
    request = yield ToolCall("read", {"file_path": "prices.py"})
    formula = (IN_CENTS if "whole cents" in "".join(handed(request)) else IN_FLOATS).format(tenths=tenths)
    added = f"def {name}(price):\n    return {formula}\n\n\ndef full("
    request = yield ToolCall("edit", {"file_path": "prices.py", "old_string": "def full(", "new_string": added})
    if test_after:
        yield from _get_tests_passing(request)
    return formula


def _get_tests_passing(request: Request) -> Generator[ToolCall, Request, list[str]]:
    """Does what memory advises if it advises anything, and otherwise guesses. Returns what it tried."""
    tries: list[str] = []
    if not _advised(request):
        request = yield _run(TESTS)
    while has_failed(request) and (left := [each for each in (*_advised(request), *GUESSES) if each not in tries]):
        tries.append(left[0])
        yield _run(left[0])
        request = yield _run(TESTS)
    return tries


def _advised(request: Request) -> list[str]:
    return [command for command in GUESSES if f"run `{command}` first" in "".join(handed(request))]


def _run(command: str) -> ToolCall:
    return ToolCall("pwsh" if os.name == "nt" else "bash", {"command": command, "description": "Run it"})


def distil(request: Request) -> str:
    """Answers the worker's question about a conversation. It gives a lesson only if it is shown what teaches it."""
    try:
        turns = json.loads(request.texts[-1])["new"]
    except (ValueError, LookupError):
        return "Shop"  # DSH wants a title.
    lessons: list[dict[str, Any]] = []
    for turn in turns:
        shown = json.dumps(turn)
        if "no such table: orders" in shown and GUESSES[-1] in shown:
            lessons.append(_FIX | {"turns": [turn["turn"]]})
        if CORRECTION in turn.get("user", ""):
            lessons.append(_RULE | {"turns": [turn["turn"]]})
    return json.dumps({"lessons": lessons, "handoff": _HANDOFF} if lessons else {"lessons": []})


_FIX: dict[str, Any] = {
    "kind": "fix",
    "text": f"The tests fail with “no such table: orders” until their own database is migrated: run `{GUESSES[-1]}` "
    "first. Clearing the cache and a plain migrate don't help.",
    "topic": "Tests",
    "broad": True,
    "requests": ["run the tests"],
    "commands": [TESTS],
    "error": "sqlite3.OperationalError: no such table: orders",
}
_RULE: dict[str, Any] = {
    "kind": "rule",
    "text": "Keep money in whole cents, never in floats.",
    "topic": "Money",
    "quote": CORRECTION,
}
_HANDOFF = {
    "about": "The checkout tests, and a student discount.",
    "done": "The tests pass; `student` is in prices.py.",
}

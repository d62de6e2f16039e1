"""Finds the secrets in a table's column, and among cookies."""

import re
from collections.abc import Iterator

from pipeline.language.redact.values import NAME, Span, is_placeholder, is_random, looks_like_password

_ROWS = re.compile(r"(?m)^[^\n|,\t]*+(?P<bar>[|,\t]).*+(?:\n[^\n]*?(?P=bar).*+)++")
_HEADING = rf"(?i)[\s*`\"]*+(?:[\w-]{{1,20}} )?[\w-]{{0,20}}?{NAME}[\s*`\"]*+"
_CELL = re.compile(r"[\s*`\"]*+(?P<value>[!-~]{1,512}?)(?:\*\*|[`\"])?\s*+")
_COOKIES = r"""(?i)(?:cookies?["']? ?[:=：] ?|--cookie[ =]|curl\b[^\n]{0,300}? -b )["']?(?P<pairs>[^\n"'`]++)"""
_COOKIE = re.compile(r"(?:^|; ?)(?P<name>[\w.-]{1,80})=(?P<value>[!#-&(-:<-~]++)")
_ATTRIBUTES = ("path", "domain", "expires", "max-age", "samesite")


def find_in_columns(text: str) -> Iterator[Span]:
    """In Markdown, CSV or a database client's output, under a heading such as "Password"."""
    for table in _ROWS.finditer(text):
        columns: dict[int, bool] = {}
        start = table.start()
        for row in table[0].split("\n"):
            # A line that ends in a comma is from a list in code.
            is_heading = not columns and not row.rstrip().endswith(",")
            for column, cell in enumerate(row.split(table["bar"])):
                if is_heading:
                    if len(cell) < 60 and (heading := re.fullmatch(_HEADING, cell)):
                        columns[column] = bool(heading["password"])
                elif column in columns and (found := _CELL.fullmatch(cell)):
                    is_secret = looks_like_password if columns[column] else is_random
                    if is_secret(found["value"]) and not is_placeholder(found["value"]):
                        yield start + found.start("value"), start + found.end("value")
                start += len(cell) + 1


def find_in_cookies(text: str) -> Iterator[Span]:
    """Only the values, as the names and attributes are often the lesson."""
    for header in re.finditer(_COOKIES, text):
        for cookie in _COOKIE.finditer(header["pairs"]):
            name, value = cookie["name"].lower(), cookie["value"].rstrip(".,)")
            is_login = re.search("sess|sid|auth|token", name) and len(value) >= 6
            if (is_login or is_random(value)) and name not in _ATTRIBUTES and not is_placeholder(value):
                start = header.start("pairs") + cookie.start("value")
                yield start, start + len(value)

"""A project's name in a token, which an admin types, and its id on a machine, which comes from the git origin."""

import re
from collections.abc import Collection
from pathlib import Path

from pipeline.project import normalise_origin

_ADDRESS = re.compile(r"\w[\w+]*://|[\w.-]+[@.][\w.-]+:(?!\d+/)")
"""A URL, or git's short form for SSH."""


def name_for_token(typed: str, known: Collection[str]) -> str:
    """The spelling that other tokens have. Failing that, a repository's address gives the id that its clones have."""
    if typed in known:
        return typed
    tidy = _tidy(typed)
    return next((name for name in sorted(known, key=lambda name: name != tidy) if _tidy(name) == tidy), tidy)


def names_of(project: str, names: Collection[str]) -> list[str]:
    """Those that may stand for this project: itself, or else its other spellings, with or without the host."""
    return [project] if project in names else [name for name in names if is_alike(name, project)]


def is_alike(one: str, other: str) -> bool:
    shorter, longer = sorted((_tidy(one), _tidy(other)), key=len)
    return shorter == longer or (_is_repository(shorter) and longer.partition("/")[2] == shorter)


def _tidy(name: str) -> str:
    if _ADDRESS.match(name):
        return normalise_origin(name, Path.cwd())
    return normalise_origin(f"https://{name}", Path.cwd()) if _is_repository(name) else name


def _is_repository(name: str) -> bool:
    """As `acme/shop` is, and neither a plain name nor a folder's path."""
    first, _, rest = name.partition("/")
    return bool(rest) and "@" not in name and first[:1].isalnum() and not first.endswith(":")

"""What git's own files say about a repository. They are read directly: git may be absent, and takes milliseconds."""

import re
import struct
from collections.abc import Iterator

_REMOTE = re.compile(
    r'^[ \t]*\[(?i:remote)[ \t]+"([^"\n]*)"\](?:(?!\n[ \t]*\[).)*?(?<!\S)(?i:url)[ \t]*=[ \t]*([^\n]*)', re.M | re.S
)
_VALUE = re.compile(r'"([^"]*)"|(.*?)(?:\s[;#]|$)')
_IGNORES_ALL = re.compile(r"^/?\*\*?(?:/\*{0,2})?[ \t]*$", re.M)
_HIDES_UNTRACKED = re.compile(r"^[ \t]*showUntrackedFiles[ \t]*=[ \t]*(?:no|false|off|0)\b", re.M | re.I)
_SHA256 = re.compile(r"^[ \t]*objectFormat[ \t]*=[ \t]*sha256", re.M | re.I)

_INDEX_HEADER = struct.Struct(">4sII")
_STAT_BYTES = 40
_EXTENDED = 0x40


def remotes(config: str) -> dict[str, str]:
    """Each remote's first URL, by its name."""
    found: dict[str, str] = {}
    for name, line in _REMOTE.findall(config):
        if (value := _VALUE.match(line)) and (url := (value[1] or value[2] or "").strip()):
            found.setdefault(name, url)
    return found


def branch(head: str) -> str | None:
    on_branch = head.startswith("ref: refs/heads/") and not head.endswith("/.invalid")  # That one is reftable's stub.
    return head.removeprefix("ref: refs/heads/") if on_branch else None


def cloned_from(first_log_entry: str) -> str | None:
    message = first_log_entry.partition("\t")[2]
    return message.removeprefix("clone: from ") if message.startswith("clone: from ") else None


def tracks_only_chosen(config: str, *ignore_files: str) -> bool:
    """Whether the repository disregards everything that was not added by hand, as one of dotfiles does."""
    return bool(_HIDES_UNTRACKED.search(config)) or any(map(_IGNORES_ALL.search, ignore_files))


def tracks(index: bytes, config: str, folder: bytes) -> bool:
    """Whether the index lists a file under the folder, whose path is relative to the root."""
    try:
        return any(path.startswith(folder + b"/") for path in _paths(index, 32 if _SHA256.search(config) else 20))
    except (struct.error, ValueError, IndexError):  # There is no index yet, or it is damaged.
        return False


def _paths(index: bytes, hash_bytes: int) -> Iterator[bytes]:
    """The format is in gitformat-index(5)."""
    _, version, entries = _INDEX_HEADER.unpack_from(index)
    start, path = _INDEX_HEADER.size, b""
    for _ in range(entries):
        flags = start + _STAT_BYTES + hash_bytes
        name = flags + (4 if index[flags] & _EXTENDED else 2)
        if version < 4:
            end = index.index(b"\0", name)
            path = index[name:end]
            start += (end - start + 8) & ~7
        else:  # Each path is the one before, less so many bytes, and then its own.
            dropped = index[name] & 0x7F
            while index[name] & 0x80:
                name += 1
                dropped = (dropped + 1) << 7 | index[name] & 0x7F
            end = index.index(b"\0", name + 1)
            path = path[: len(path) - dropped] + index[name + 1 : end]
            start = end + 1
        yield path

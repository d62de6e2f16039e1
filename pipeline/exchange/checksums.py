"""The checksums in a Markdown or OKF export, which tell an import what the texts were before anybody edited them."""

import zlib

from msgspec.structs import replace

from pipeline.domain.records import Memory


def checksum(text: str) -> str:
    return f"{zlib.crc32(text.strip().encode(errors='replace')):08x}"


def text_checksum(memory: Memory) -> str:
    return checksum("\n".join((memory.content, memory.title, memory.summary)))


def with_checksum(filed: Memory, exported: str) -> Memory:
    """Adds a file's `text_checksum` to the memory read from it. It travels in `entry`, which the writer sets anew."""
    return replace(filed, entry=f"{filed.entry}/{exported}")


def entry_and_checksum(filed: Memory) -> tuple[str, str]:
    """Of the version that was exported. Either is empty if the file doesn't give it."""
    entry, _, exported = filed.entry.partition("/")
    return entry, exported

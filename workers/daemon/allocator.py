"""Keeps the worker's resident memory near what it uses. Left alone, the allocators hold on to every peak."""

import ctypes
import os
import platform

_M_ARENA_MAX = -8
_glibc = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


def be_frugal() -> None:
    """To be called before Arrow and LanceDB are imported."""
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    os.environ.setdefault("MIMALLOC_PURGE_DELAY", "0")
    if _glibc:
        _glibc.mallopt(_M_ARENA_MAX, 2)  # Otherwise each of the dozens of threads has a heap of its own.


def release_unused() -> None:
    if _glibc:
        _glibc.malloc_trim(0)

"""The local operations that a team's server offers too, each with the arguments that it takes there."""

MOST_LABELS = 1000
"""Of files and commands, in one recall."""

FORWARDED: dict[str, tuple[str, ...]] = {
    "memory_search": ("query", "limit", "includeExpired", "includeArchived", "page"),
    "memory_conflicts": ("page",),
    "memory_get": ("id", "before"),
    "memory_revise": ("id", "content", "key", "title", "summary", "confidence", "expiresAt"),
    "memory_archive": ("id", "restore"),
    "memory_delete": ("id", "confirm", "spare", "preview", "offset"),
    "memory_conflict_resolve": ("conflictId", "keep", "content"),
    "reject": ("id",),
}

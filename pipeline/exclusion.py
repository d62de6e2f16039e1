"""Which projects `excludeProjects` keeps out of memory."""

from collections.abc import Collection


def is_excluded(entries: Collection[str], *projects: str | None) -> bool:
    """Whether the setting's entries name any of these ids, which are one project's."""
    return any(project in entries for project in projects)

"""Every operation of the worker, declared once. The routes, DSH's tools and the MCP tools derive from these."""

from workers.operations import (
    admin,
    browse,
    catalog,
    chat,
    deletes,
    evolution,
    exports,
    health,
    projects,
    reads,
    recalling,
    review,
    rules,
    timeline,
    week,
    writes,
)
from workers.operations.declare import OPERATIONS, tool_schemas

__all__ = [
    "OPERATIONS",
    "admin",
    "browse",
    "catalog",
    "chat",
    "deletes",
    "evolution",
    "exports",
    "health",
    "projects",
    "reads",
    "recalling",
    "review",
    "rules",
    "timeline",
    "tool_schemas",
    "week",
    "writes",
]

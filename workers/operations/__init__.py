"""Every operation of the worker, declared once. The routes, DSH's tools and the MCP tools derive from these."""

from workers.operations import admin, catalog, exports, lending, reads, recalling, review, writes
from workers.operations.declare import OPERATIONS, tool_schemas

__all__ = [
    "OPERATIONS",
    "admin",
    "catalog",
    "exports",
    "lending",
    "reads",
    "recalling",
    "review",
    "tool_schemas",
    "writes",
]

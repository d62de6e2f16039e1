"""The programs: the worker and its API, the hook, the DSH plugin, the CLI and the MCP server."""

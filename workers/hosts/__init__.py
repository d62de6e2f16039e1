"""One adapter for each agent that memory serves."""

HOSTS = ("claude-code", "codex", "gemini", "opencode")
"""The agents beside DSH. Each has a `HOST` in the module `host` of its package."""

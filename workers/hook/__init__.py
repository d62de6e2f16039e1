"""The hook: one light process for each DSH process, speaking JSON Lines on stdio. `docs/hook.md` has the protocol."""

from workers.hook.serve import run_hook

__all__ = ["run_hook"]

"""The hook: what stands between an agent and the worker. `docs/hook.md` has its protocol."""

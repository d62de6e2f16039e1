"""Asks a chat model: the agent's own, or an endpoint that the user configured."""

"""Codex's adapter."""

"""Lessons, the catalog and governance."""

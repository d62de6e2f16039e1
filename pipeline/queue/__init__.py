"""Huey storage and the jobs."""

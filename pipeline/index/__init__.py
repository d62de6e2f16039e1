"""Cuts memories into chunks, and searches one project's chunks by vector and by keyword."""

"""Patterns from repeated lessons, and the skills and guards that come of them."""

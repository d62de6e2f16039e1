"""Decides how a later statement stands to an earlier one."""

from typing import Literal

from pipeline.models.serve import Models
from pipeline.text import plain

Verdict = Literal["different", "same", "conflicts", "corrects"]

NEIGHBOUR_COSINE = 0.6


def compare(old: str, new: str, models: Models) -> Verdict:
    return "same" if plain(old) == plain(new) else "different"

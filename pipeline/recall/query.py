"""What a prompt asks for, in the forms that the index is searched by."""

import re
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from pipeline.domain.records import now
from pipeline.language.gist import gist
from pipeline.language.keywords import terms
from pipeline.language.periods import find_periods
from pipeline.models.calibration import Calibration, calibration_of, unit
from pipeline.models.serve import Models, Vector
from pipeline.recall.intent import asks_about_the_past, asks_to_resume
from pipeline.text import shorten, text_length, well_formed, wide_characters

_MOST_TOKENS = 160
_FOLLOW_UP_LENGTH = 100
_PREVIOUS_LENGTH = 240
_PREVIOUS_SHARE = 0.8
_REFERS_BACK = re.compile(
    r"\b(?:same|again|too|also|instead|it|them|those|there|(?:what|how) about|as well)\b|^(?:and|now)\b"
    r"|\b(?:that|this)\W*$|\b(?:do|does|did|is|was) (?:that|this)\b|同样|一样|也|再|它|那|刚才|呢\W*$",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Query:
    text: str
    """The prompt, or the gist of a long one."""
    vector: Vector
    """Its product with a unit vector is in standard deviations of chance."""
    calibration: Calibration
    terms: NDArray[np.uint32]
    edges: NDArray[np.float64]
    """The starts and ends of the periods that it speaks of, in order."""
    only_time: bool
    """It asks about a time and hardly anything else."""
    past: bool = False
    """It asks what happened in an earlier conversation."""
    resumes: bool = False
    """It asks where earlier work stopped."""


def understand(text: str, models: Models, *, previous: str = "") -> Query:
    text = well_formed(gist(text))
    calibration = calibration_of(models)
    vector = calibration.own(models.embed_query(text, max_tokens=_MOST_TOKENS))
    resumes = asks_to_resume(text, vector, models, is_first=not previous.strip())
    if previous.strip() and text_length(text) <= _FOLLOW_UP_LENGTH and _REFERS_BACK.search(text):
        earlier = well_formed(shorten(gist(previous), _PREVIOUS_LENGTH))
        vector = unit(vector + _PREVIOUS_SHARE * calibration.own(models.embed_query(earlier, max_tokens=_MOST_TOKENS)))
    periods, rest = find_periods(text, now().astimezone())
    return Query(
        text=text,
        vector=vector / (calibration.chinese if wide_characters(text) * 6 > len(text) else calibration.english),
        calibration=calibration,
        terms=np.array(list(dict.fromkeys(terms(text))), np.uint32),
        edges=np.sort([moment.timestamp() for period in periods for moment in period]),
        only_time=bool(periods) and len(terms(rest)) <= 1,
        past=asks_about_the_past(text, names_a_time=bool(periods)),
        resumes=resumes,
    )

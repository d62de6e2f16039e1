"""What a prompt asks for, in the forms that the index is searched by."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from pipeline.models.serve import Models, Vector
from pipeline.recall.terms import terms


@dataclass(frozen=True)
class Query:
    text: str
    vector: Vector
    terms: NDArray[np.uint32]


def understand(text: str, models: Models, *, previous: str = "") -> Query:
    text = text if len(text) <= 1200 else f"{text[:600]}\n{text[-600:]}"
    return Query(text, models.embed_query(text), np.unique(np.array(terms(text), np.uint32)))

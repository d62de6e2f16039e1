"""A memory's searchable pieces, as they go into the table and as they come out."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray


class Chunk(NamedTuple):
    text: str
    vector: NDArray[np.float32]
    terms: NDArray[np.uint32]
    """Hashed keywords, with repeats."""


@dataclass(frozen=True)
class ChunkColumns:
    """Many chunks, of any memories, in any order."""

    owners: list[str]
    """Each chunk's memory."""
    numbers: NDArray[np.int32]
    """Each chunk's place among those of its memory."""
    embedded: NDArray[np.bool_]
    """False where another model made the vector. Until it is made again, only keywords find that chunk."""
    vectors: NDArray[np.float32]
    """One unit row for each embedded chunk."""
    terms: NDArray[np.uint32]
    """The terms of all the chunks, one chunk after another."""
    term_counts: NDArray[np.int32]

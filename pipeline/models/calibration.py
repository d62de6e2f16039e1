"""Puts any embedder's cosines on one scale: how far above the likeness of unrelated texts they are."""

from dataclasses import dataclass
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from pipeline.models.probes import CHINESE, ENGLISH
from pipeline.models.serve import Models, Vector

_LEAST_LENGTH = 0.05


@dataclass(frozen=True)
class Calibration:
    common: NDArray[np.float32]
    """Orthonormal columns: the directions that all texts share, or all of one language."""
    own_length: float
    """How much of a typical vector is left without those."""
    english: float
    chinese: float
    """The standard deviation of the cosine between what is left of two unrelated texts, in each language."""

    def own(self, vector: Vector) -> Vector:
        """The direction of what is particular to this text."""
        return unit(vector - self.common @ (vector @ self.common))

    def own_lengths(self, vectors: NDArray[np.float32]) -> NDArray[np.float32]:
        shared = np.square(vectors @ self.common).sum(axis=1)
        lengths: NDArray[np.float32] = np.sqrt(np.maximum(1 - shared, _LEAST_LENGTH**2))
        return lengths


_measured: WeakKeyDictionary[Models, Calibration] = WeakKeyDictionary()


def calibration_of(models: Models) -> Calibration:
    """Measured on first use, which takes about a tenth of a second."""
    if models not in _measured:
        _measured[models] = _measure(models)
    return _measured[models]


def unit(vector: Vector) -> Vector:
    return vector / max(float(np.linalg.norm(vector)), 1e-9)


def _measure(models: Models) -> Calibration:
    card = models.embedder.card
    notes = asks = [np.array([models.embed_document(text) for text in probes]) for probes in (ENGLISH, CHINESE)]
    means = [vectors.mean(axis=0) for vectors in notes]
    if card.query_prompt != card.document_prompt:
        asks = [np.array([models.embed_query(text) for text in probes]) for probes in (ENGLISH, CHINESE)]
        means += [vectors.mean(axis=0) for vectors in asks]
    unscaled = Calibration(np.linalg.qr(np.array(means).T).Q.astype(np.float32), 1, 1, 1)
    spreads = []
    for asked, noted in zip(asks, notes, strict=True):
        cosines = np.array([unscaled.own(vector) for vector in asked]) @ noted.T / unscaled.own_lengths(noted)
        spreads.append(float(cosines[~np.eye(len(noted), dtype=bool)].std()))
    return Calibration(unscaled.common, float(unscaled.own_lengths(notes[0]).mean()), *spreads)

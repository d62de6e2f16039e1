"""Arrays of one length that grow at the end."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray


class Columns:
    def __init__(self, kinds: Mapping[str, DTypeLike]) -> None:
        self._arrays = {name: np.zeros(0, kind) for name, kind in kinds.items()}
        self._length = self._room = 0

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, name: str) -> NDArray[Any]:
        return self._arrays[name][: self._length]

    def define(self, name: str, kind: DTypeLike) -> None:
        self._arrays[name] = np.zeros(self._room, kind)

    def grow(self, count: int) -> slice:
        """Add rows of zeros. The system lends no memory for the spare room until it is written to."""
        start, end = self._length, self._length + count
        if end > self._room:
            self._room = end * 2
            for name, old in self._arrays.items():
                self._arrays[name] = np.zeros((self._room, *old.shape[1:]), old.dtype)
                self._arrays[name][:start] = old[:start]
        self._length = end
        return slice(start, end)

    def keep(self, kept: NDArray[np.bool_]) -> None:
        self._arrays = {name: self[name][kept] for name in self._arrays}
        self._length = self._room = int(kept.sum())

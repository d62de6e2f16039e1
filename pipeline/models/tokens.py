"""Text becomes a model's token ids."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import sentencepiece
import tokenizers

Tokenize = Callable[[str], list[int]]

PIECES, PIECE_IDS, TOKENIZER = "pieces.model", "piece-ids.npy", "tokenizer.json"


def load_tokenizer(folder: Path) -> Tokenize:
    """For a multilingual vocabulary SentencePiece takes 30 MB where `tokenizers` takes 280, so the export prefers it."""
    if (folder / PIECES).exists():
        pieces = sentencepiece.SentencePieceProcessor(model_proto=(folder / PIECES).read_bytes())
        ids = np.load(folder / PIECE_IDS)
        return lambda text: ids[pieces.encode(text)].tolist()
    tokenizer = tokenizers.Tokenizer.from_file(str(folder / TOKENIZER))
    tokenizer.no_padding()
    tokenizer.no_truncation()
    return lambda text: list(tokenizer.encode(text, add_special_tokens=False).ids)

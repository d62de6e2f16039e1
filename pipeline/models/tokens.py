"""Text becomes a model's token ids."""

from collections.abc import Callable
from pathlib import Path

import sentencepiece
import tokenizers

Tokenize = Callable[[str], list[int]]

PIECES, TOKENIZER = "unigram.model", "tokenizer.json"


def load_tokenizer(folder: Path) -> Tokenize:
    """For a large vocabulary SentencePiece takes 30 MB where `tokenizers` takes 280, so the export prefers it."""
    if (folder / PIECES).exists():
        pieces = sentencepiece.SentencePieceProcessor(model_proto=(folder / PIECES).read_bytes())
        return lambda text: list(pieces.encode(text))
    tokenizer = tokenizers.Tokenizer.from_file(str(folder / TOKENIZER))
    tokenizer.no_padding()
    tokenizer.no_truncation()
    return lambda text: list(tokenizer.encode(text, add_special_tokens=False).ids)

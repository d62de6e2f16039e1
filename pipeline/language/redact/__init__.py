"""Takes secrets out of text, and leaves hashes, placeholders and ordinary code. Best effort, in linear time.

A secret is known by its shape, by the name beside it, or by having been seen as one before. Randomness alone would take
commit hashes and ids too.
"""

from pipeline.language.redact.known import KnownSecrets, SecretsBySession
from pipeline.language.redact.values import MARK

__all__ = ["MARK", "KnownSecrets", "SecretsBySession", "redact"]


def redact(text: str) -> str:
    return KnownSecrets().redact(text)

"""Where exported models are kept, and what each one's folder says about it."""

import hashlib
import os
from pathlib import Path
from typing import Literal

import msgspec
import platformdirs

from pipeline.errors import Fault

Role = Literal["embedder", "judge", "reranker"]

EXPORT_FORMAT = 1
REVISIONS = {
    "ibm-granite/granite-embedding-107m-multilingual": "d6cffd338414d6a1c1f5decfad5fec62eebc90d5",
    "cross-encoder/mmarco-mMiniLMv2-L12-H384-v1": "1427fd652930e4ba29e8149678df786c240d8825",
    "cross-encoder/nli-deberta-v3-xsmall": "a150876415327c80daeff35ca6f68f5ed8cf5c24",
}


class Card(msgspec.Struct, frozen=True, kw_only=True):
    """What the worker must know to serve a model without sentence-transformers."""

    max_tokens: int
    opening: tuple[int, ...]
    between: tuple[int, ...]
    closing: tuple[int, ...]
    query_prompt: str = ""
    document_prompt: str = ""
    labels: tuple[str, ...] = ()


def cache_root() -> Path:
    chosen = os.environ.get("EVOLVING_MEMORY_MODEL_CACHE")
    return Path(chosen).expanduser().absolute() if chosen else platformdirs.user_cache_path("evolving-memory", False)


def model_id(name: str) -> str:
    """A name for the export that is safe as a folder, and that stored vectors are labelled with."""
    digest = hashlib.sha256(f"{name}@{REVISIONS.get(name)}/{EXPORT_FORMAT}".encode()).hexdigest()
    return f"{Path(name).name}-{digest[:8]}"


def model_folder(name: str) -> Path:
    return cache_root() / model_id(name)


def read_card(name: str) -> Card:
    try:
        return msgspec.json.decode((model_folder(name) / "card.json").read_bytes(), type=Card)
    except (OSError, msgspec.DecodeError) as error:
        raise Fault(f"The model {Path(name).name} is not prepared. Run `evolving-memory setup`.") from error

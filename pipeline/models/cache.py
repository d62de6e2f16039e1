"""Where exported models are kept, and what each one's folder says about it."""

import hashlib
import os
from pathlib import Path
from typing import Literal

import msgspec
import platformdirs

from pipeline.home import write_private

Role = Literal["embedder", "judge", "reranker"]

EXPORT_FORMAT = 1
REVISIONS = {
    "ibm-granite/granite-embedding-107m-multilingual": "d6cffd338414d6a1c1f5decfad5fec62eebc90d5",
    "cross-encoder/mmarco-mMiniLMv2-L12-H384-v1": "1427fd652930e4ba29e8149678df786c240d8825",
    "cross-encoder/nli-deberta-v3-xsmall": "a150876415327c80daeff35ca6f68f5ed8cf5c24",
    "MoritzLaurer/mDeBERTa-v3-base-xnli-multilingual-nli-2mil7": "b5113eb38ab63efdd7f280f8c144ea8b13f978ce",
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


class Source(msgspec.Struct, frozen=True, kw_only=True):
    """The files that a model's name stood for when it was last exported."""

    id: str
    digest: str
    stamp: str
    """Their sizes and times. While these stay the same, the files are not hashed again."""


def cache_root() -> Path:
    chosen = os.environ.get("EVOLVING_MEMORY_MODEL_CACHE")
    return Path(chosen).expanduser().absolute() if chosen else platformdirs.user_cache_path("evolving-memory", False)


def model_id(name: str) -> str:
    """The id of a model's current export. It names the export's folder, and stored vectors are labelled with it."""
    source = read_source(name)
    return source.id if source else _id_by_name(name)


def model_id_of(digest: str) -> str:
    return f"weights-{digest[:16]}-{EXPORT_FORMAT}"


def _id_by_name(name: str) -> str:
    """For a model whose revision is pinned, which fixes its weights, and for an export that recorded no source."""
    digest = hashlib.sha256(f"{name}@{REVISIONS.get(name)}/{EXPORT_FORMAT}".encode()).hexdigest()
    return f"{Path(name).name}-{digest[:8]}"


def model_folder(name: str) -> Path:
    return cache_root() / model_id(name)


def unfinished_folder() -> Path:
    """Downloads and exports that are under way. The cache may be a folder of the user's, so the name is ours alone."""
    return cache_root() / "evolving-memory-unfinished"


def download_folder(name: str) -> Path:
    return unfinished_folder() / _id_by_name(name)


def _source_file(name: str) -> Path:
    return cache_root() / f"{_id_by_name(name)}.json"


def read_source(name: str) -> Source | None:
    try:
        return None if name in REVISIONS else msgspec.json.decode(_source_file(name).read_bytes(), type=Source)
    except (OSError, msgspec.DecodeError):
        return None


def write_source(name: str, source: Source) -> None:
    write_private(_source_file(name), msgspec.json.encode(source))


def read_card(folder: Path) -> Card | None:
    """None if the folder holds no finished export."""
    try:
        return msgspec.json.decode((folder / "card.json").read_bytes(), type=Card)
    except (OSError, msgspec.DecodeError):
        return None

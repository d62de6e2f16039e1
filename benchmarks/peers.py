"""The alternatives, on the same texts and the same model. Each `search` takes a prompt and returns the hits."""

import os
import time
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import lancedb
import numpy as np
import pyarrow as pa
from lancedb.index import FTS, IvfSq
from lancedb.query import MatchQuery

from pipeline.models.serve import Models
from pipeline.settings import Settings

LIMIT = 6
TIMED_WRITES = 500


@cache
def torch_model():
    from sentence_transformers import SentenceTransformer

    return SentenceTransformer(Settings().embedder, device="cpu", model_kwargs={"dtype": "float32"})


def indexed_table(folder, name, vectors):
    """A compacted LanceDB table with its vector and keyword indexes: the best case for both."""
    matrix = np.stack(list(vectors.values()))
    data = pa.table(
        {"text": list(vectors), "vector": pa.FixedSizeListArray.from_arrays(matrix.ravel(), matrix.shape[1])}
    )
    table = lancedb.connect(folder).create_table(name, data, mode="overwrite")
    table.create_index("text", config=FTS(base_tokenizer="icu/split", max_token_length=128, remove_stop_words=False))
    table.create_index("vector", config=IvfSq(distance_type="cosine"))
    return table


def plain_stack(table):
    """sentence-transformers, then LanceDB's hybrid query."""

    def search(prompt):
        query = table.search(query_type="hybrid").vector(torch_model().encode(prompt, show_progress_bar=False))
        return query.text(MatchQuery(prompt, "text")).distance_type("cosine").limit(LIMIT).to_list()

    return search


def tuned_stack(table):
    """Our int8 embedder, with LanceDB's vector and keyword queries side by side, and no fusion, gate or hook."""
    models, meanwhile = Models(Settings()), ThreadPoolExecutor(1)

    def search(prompt):
        words = meanwhile.submit(table.search(MatchQuery(prompt, "text")).select(["text", "_score"]).limit(50).to_list)
        near = table.search(models.embed_query(prompt)).distance_type("cosine").select(["text", "_distance"])
        return near.limit(50).to_list() + words.result()

    return search


def open_mem0(folder, width, embedder):
    """mem0 on its embedded Qdrant, with BM25 and spaCy on. Its chat model is never called."""
    os.environ |= {"MEM0_TELEMETRY": "False", "OPENAI_API_KEY": "unused", "MEM0_DIR": str(folder)}
    import spacy
    from fastembed import SparseTextEmbedding
    from mem0 import Memory
    from spacy.lang.en import STOP_WORDS

    # Without spaCy's model, or offline without stop words, mem0 silently searches by vector alone.
    spacy.load("en_core_web_sm")
    qdrant = {"provider": "qdrant", "config": {"path": str(folder / "qdrant"), "embedding_model_dims": width}}
    memory = Memory.from_config(
        {"embedder": embedder, "vector_store": qdrant, "history_db_path": str(folder / "history.db")}
    )
    bm25 = SparseTextEmbedding("Qdrant/bm25", specific_model_path=str(folder), stopwords=STOP_WORDS)
    memory.vector_store._bm25_encoder = bm25
    return memory


def mem0_stack(folder, vectors):
    """mem0 with `infer=False`. Returns its writes a second too."""
    model = {"model": Settings().embedder, "model_kwargs": {"device": "cpu", "model_kwargs": {"dtype": "float32"}}}
    memory = open_mem0(folder, len(next(iter(vectors.values()))), {"provider": "huggingface", "config": model})
    texts = list(vectors)
    memory.add(texts[0], user_id="bench", infer=False)
    started = time.perf_counter()
    for text in texts[1 : TIMED_WRITES + 1]:
        memory.add(text, user_id="bench", infer=False)
    rate = TIMED_WRITES / (time.perf_counter() - started)
    # The rest is only filling, so it takes the vectors that are there.
    embed = memory.embedding_model.embed
    memory.embedding_model.embed = lambda text, *_: vectors[text].tolist()
    for text in texts[TIMED_WRITES + 1 :]:
        memory.add(text, user_id="bench", infer=False)
    memory.embedding_model.embed = embed
    return lambda prompt: memory.search(prompt, top_k=LIMIT, filters={"user_id": "bench"}), rate

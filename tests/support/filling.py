"""Fills a store quickly, for tests and benchmarks of size: the vectors are made up, around a few real ones."""

from itertools import islice

import numpy as np

from pipeline.domain.records import Memory, new_id, now
from pipeline.index.chunking import chunk_texts
from pipeline.store import sealing
from pipeline.store.draft import Draft

AT_ONCE, REAL_VECTORS, NOISE = 5000, 20, 0.02


def fill(worker, project, texts, place=lambda number: {}, known=None, **fields):
    """`place` gives the fields that differ from one memory to the next, and `known` real vectors, by their texts."""
    rng, texts, centres = np.random.default_rng(0), enumerate(texts), None
    fields = {"project": project, "kind": "fact", "confidence": 0.8, "speaker": "import", "said_at": now()} | fields
    worker.store.cache(project)  # As an import does. Only a cached project is sealed.
    while memories := [Memory(id=new_id(), body=text, **fields | place(n)) for n, text in islice(texts, AT_ONCE)]:
        chunks = [text for memory in memories for text in chunk_texts(memory)]
        if centres is None:
            centres = np.stack([worker.models.embed_document(text) for text in chunks[:REAL_VECTORS]])
        vectors = centres[rng.integers(len(centres), size=len(chunks))]
        vectors += NOISE * rng.standard_normal(vectors.shape, np.float32)
        vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
        draft = Draft(worker.store, worker.models, known or dict(zip(chunks, vectors, strict=True)), lambda: None)
        for memory in memories:
            draft.change("created", "imported", "import", memory)
        draft.commit()
        sealing.seal_some(worker.store, lambda: None)

"""Caches filled directly, for tests of recall that need the real embedder but no table."""

from contextlib import nullcontext
from functools import cache

import numpy as np

from pipeline.domain.records import Memory, derived_id, now, turn_id
from pipeline.domain.turn import Turn
from pipeline.index.chunking import chunk_terms, chunk_texts
from pipeline.index.chunks import ChunkColumns
from pipeline.recall.query import understand
from pipeline.recall.recall import Conversation, RecallRequest, recall
from pipeline.recall.search import search
from pipeline.store.cache import ProjectCache


def fact(content, **fields):
    defaults = {"kind": "fact", "confidence": 0.9, "speaker": "user", "said_at": now(), "version": 1}
    return Memory(body=content, **defaults | {"id": derived_id(content)} | fields)


def lesson(content, category="fact", **fields):
    return fact(content, **{"origin": "distilled", "category": category, "speaker": "assistant"} | fields)


def turn(request, result="", *steps, **fields):
    body = Turn(request=request, result=result, steps=steps)
    return fact(body, **{"kind": "episode", "origin": "captured", "confidence": 0.55} | fields)


def talk(*turns, session="earlier", **fields):
    """The turns of one conversation, each a request, a result and maybe steps."""
    return [
        turn(*said, id=turn_id(session, number), session=session, turn=number, **fields)
        for number, said in enumerate(turns, 1)
    ]


def columns(memories, embed):
    rows = [(memory, number, text) for memory in memories for number, text in enumerate(chunk_texts(memory))]
    terms = [chunk_terms(text) for memory, _, text in rows]
    vectors = [embed(text) for _, _, text in rows]
    return ChunkColumns(
        owners=[memory.id for memory, _, _ in rows],
        numbers=np.array([number for _, number, _ in rows], np.int32),
        embedded=np.array([vector is not None for vector in vectors]),
        vectors=np.array([vector for vector in vectors if vector is not None], np.float32),
        terms=np.concatenate(terms),
        term_counts=np.array([len(found) for found in terms], np.int32),
    )


@cache
def embedder(models):
    return cache(models.embed_document)


class Store:
    def __init__(self, models, *memories):
        self.models, self.cache = models, ProjectCache("shop")
        self.caches = [self.cache, ProjectCache("*")]
        self.add(*memories)

    def add(self, *memories):
        if memories:
            self.cache.put(memories)
            self.cache.index.add_chunks(columns(memories, embedder(self.models)))

    def search(self, text, limit=10, **options):
        return search(self.caches, understand(text, self.models), limit=limit, **options)

    def recall(self, prompt="", branch=None, **fields):
        request = RecallRequest(prompt=prompt, **fields)
        return recall(request, self.models, lambda: nullcontext(self.caches), Conversation(request.session, branch))

    def given(self, prompt="", **fields):
        return [memory.id for memory in self.recall(prompt, **fields).memories]

"""The alternatives in a replay. Each stores whole turns, with our embedder, and gives the best six for every prompt.

A turn can be found once its conversation is over, and is given at most once in a conversation. mem0 runs with
`infer=False`: no chat model extracts facts for it, so this measures its search (vectors, BM25, spaCy), not its
extraction. That holds with `--config` too.
"""

from functools import cache
from types import SimpleNamespace

import numpy as np

from benchmarks.history import Entry, Handed
from benchmarks.peers import LIMIT, open_mem0
from pipeline.models.serve import Models
from pipeline.settings import Settings

STORED_CHARS = Settings().capture_max_chars
SHORT_CHARS = 440
"""Six turns of this length take about the tokens that one of our recalls may."""


@cache
def _models():
    return Models(Settings())


@cache
def _embed(text, purpose):
    return _models().embed_query(text) if purpose == "search" else _models().embed_document(text)


def text_of(turn, most=STORED_CHARS):
    """The request has a third of the room, or what the result leaves."""
    request = turn.request[: max(most // 3, most - len(turn.result))]
    return f"User: {request}\nAgent: {turn.result[: most - len(request)]}"


class NearestTurns:
    def __init__(self, _folder):
        self._ids, self._vectors = [], []

    def add(self, turn):
        self._ids.append(turn.id)
        self._vectors.append(_embed(text_of(turn), "add"))

    def search(self, prompt):
        nearness = np.stack(self._vectors) @ _embed(prompt, "search")
        return [self._ids[place] for place in np.argsort(-nearness)[:LIMIT]]


class Mem0:
    def __init__(self, folder):
        # The provider is only a placeholder, and is replaced before anything is embedded.
        self._memory = open_mem0(folder, len(_embed("width", "add")), {"provider": "openai"})
        self._memory.embedding_model = SimpleNamespace(
            embed=lambda text, purpose="add": _embed(text, purpose).tolist(),
            embed_batch=lambda texts, purpose="add": [_embed(text, purpose).tolist() for text in texts],
        )

    def add(self, turn):
        self._memory.add(text_of(turn), user_id="bench", metadata={"turn": turn.id}, infer=False)

    def search(self, prompt):
        found = self._memory.search(prompt, top_k=LIMIT, filters={"user_id": "bench"})
        return [hit["metadata"]["turn"] for hit in found["results"]]


PEERS = {"nearest": ("six nearest turns", NearestTurns), "mem0": ("mem0, no chat model", Mem0)}


def replay_peer(key, history, folder):
    """What the peer hands over, by name: with its turns as stored, and with the same turns cut short."""
    name, peer = PEERS[key]
    found = list(_found(peer(folder), history))
    return {
        f"{name}, {most:,} characters each": [_handed(history, turn, ids, most) for turn, ids in found]
        for most in (SHORT_CHARS, STORED_CHARS)
    }


def _found(peer, history):
    for number, turns in enumerate(history.conversations()):
        given = set()
        for turn in turns:
            prompt = turn.request[:STORED_CHARS].strip()
            if number and prompt and (new := [each for each in peer.search(prompt) if each not in given]):
                given.update(new)
                yield turn.id, new
        for turn in turns:
            peer.add(turn)


def _handed(history, turn, ids, most):
    entries = [Entry(text=text_of(history.turns[each], most), sources=frozenset([each]), is_turn=True) for each in ids]
    return Handed(turn=turn, occasion="prompt", text="\n".join(entry.text for entry in entries), entries=tuple(entries))

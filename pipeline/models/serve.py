"""Runs the exported models with ONNX Runtime.

Texts run one at a time: on a CPU a padded batch is no faster, and int8 would make a vector depend on its batch.
"""

import os
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnxruntime
from numpy.typing import NDArray

from pipeline.errors import Fault
from pipeline.models.cache import Card, Role, cache_root, model_id, read_card
from pipeline.models.prepare import chosen_models
from pipeline.models.tokens import load_tokenizer
from pipeline.settings import Settings

Vector = NDArray[np.float32]

CORES = min(4, os.cpu_count() or 1)


class Network:
    """One exported model: a text, or a pair of texts, in; a row of numbers out."""

    def __init__(self, folder: Path, card: Card) -> None:
        self.card = card
        self.tokenize = load_tokenizer(folder)
        options = onnxruntime.SessionOptions()
        # Callers get parallelism from threads of their own, so background work never takes a recall's cores.
        options.intra_op_num_threads = 1
        options.log_severity_level = 3
        self._session = onnxruntime.InferenceSession(folder / "model.onnx", options, ["CPUExecutionProvider"])
        self._inputs = [node.name for node in self._session.get_inputs()]

    def run(self, text: str, second: str | None = None, *, max_tokens: int | None = None) -> Vector:
        card = self.card
        room = min(max_tokens or card.max_tokens, card.max_tokens) - len(card.opening + card.between + card.closing)
        tail = [] if second is None else self.tokenize(second)
        head = self.tokenize(text)[: max(room // 2, room - len(tail))]
        ids = [*card.opening, *head]
        if second is not None:
            ids += [*card.between, *tail[: room - len(head)]]
        row = np.array([[*ids, *card.closing]], dtype=np.int64)
        segments = np.zeros_like(row)
        if second is not None:
            segments[0, len(card.opening) + len(head) + len(card.between) :] = 1
        feed = {"input_ids": row, "attention_mask": np.ones_like(row), "token_type_ids": segments}
        output: Vector = self._session.run(None, {name: feed[name] for name in self._inputs})[0][0]
        return output


class Inference(NamedTuple):
    """How likely it is that one text contradicts, entails or says nothing about another."""

    contradiction: float
    entailment: float
    neutral: float


class Models:
    """The three models that the settings name, each loaded on first use."""

    def __init__(self, settings: Settings) -> None:
        self.names = chosen_models(settings)
        # Fixed now, so that a later export never serves under the id of an earlier one.
        self._ids = {role: model_id(name) for role, name in self.names.items()}
        self.embedder_id = self._ids["embedder"]

    def is_outdated(self) -> bool:
        """Whether one of the models has been exported again since, from other weights."""
        return any(model_id(name) != self._ids[role] for role, name in self.names.items())

    @cached_property
    def embedder(self) -> Network:
        return self._load("embedder")

    @cached_property
    def judge(self) -> Network:
        return self._load("judge")

    @cached_property
    def reranker(self) -> Network:
        return self._load("reranker")

    def embed_query(self, text: str, *, max_tokens: int | None = None) -> Vector:
        return self.embedder.run(self.embedder.card.query_prompt + text, max_tokens=max_tokens)

    def embed_document(self, text: str) -> Vector:
        return self.embedder.run(self.embedder.card.document_prompt + text)

    def infer(self, premise: str, hypothesis: str) -> Inference:
        logits = self.judge.run(premise, hypothesis)
        odds = np.exp(logits - logits.max())
        return Inference(**dict(zip(self.judge.card.labels, (odds / odds.sum()).tolist(), strict=True)))

    def rerank(self, query: str, text: str, *, max_tokens: int | None = None) -> float:
        """A logit: the higher, the better the text answers the query."""
        return float(self.reranker.run(query, text, max_tokens=max_tokens)[0])

    def _load(self, role: Role) -> Network:
        folder, name = cache_root() / self._ids[role], Path(self.names[role]).name
        if (card := read_card(folder)) is None:
            raise Fault(f"The model {name} is not prepared. Run `evolving-memory setup`.")
        try:
            return Network(folder, card)
        except Exception as error:  # ONNX Runtime and the tokenizers each have errors of their own.
            raise Fault(f"The model {name} is damaged. Run `evolving-memory doctor --fix`.") from error

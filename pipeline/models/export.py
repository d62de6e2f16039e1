"""Exports a sentence-transformers model to int8 ONNX. Only set-up imports this, since it brings torch."""

import base64
import json
import logging
import re
import shutil
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import onnx
import torch
from onnxruntime.quantization import quantize_dynamic
from sentence_transformers import CrossEncoder, SentenceTransformer
from sentencepiece.sentencepiece_model_pb2 import ModelProto

from pipeline.errors import Fault
from pipeline.models.cache import Card, Role, unfinished_folder
from pipeline.models.serve import Inference, Network
from pipeline.models.tokens import PIECES, TOKENIZER, load_tokenizer

PROBES = (
    "The staging server listens on port 8080.",
    "The staging server does not listen on port 8080.",
    "部署前先改API配置，再重跑 gen-docs。",
    "def parse_config(path: str) -> dict:\n    return tomllib.loads(read(path))  # naïve",
    "We moved from npm to pnpm last week, because installs took too long in CI.",
)
PAIRS = [(first, second) for first in PROBES for second in PROBES]
MIN_PARITY = 0.95
MAX_TOKENS = 512


class _Graph(torch.nn.Module):  # type: ignore[misc]
    """The whole model, with its own pooling, as a function of plain tensors."""

    def __init__(self, model: Any, role: Role, inputs: list[str]) -> None:
        super().__init__()
        self.model, self.role, self.inputs = model, role, inputs

    def forward(self, *tensors: Any) -> Any:
        features = dict(zip(self.inputs, tensors, strict=True))
        if self.role == "embedder":
            return torch.nn.functional.normalize(self.model(features)["sentence_embedding"], dim=-1)
        return self.model.model(**features).logits


def export(source: Path, role: Role, target: Path) -> None:
    """The target folder appears only once the export is whole and agrees with the original."""
    load = SentenceTransformer if role == "embedder" else CrossEncoder
    try:
        model = load(
            str(source),
            device="cpu",
            local_files_only=True,
            model_kwargs={"dtype": torch.float32, "attn_implementation": "eager"},
        )
    except Exception as error:  # Each format of weights has errors of its own.
        raise Fault(f"sentence-transformers cannot load the {role}: {error}") from error
    card = _describe(model, role)
    unfinished_folder().mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=unfinished_folder(), prefix="exporting-") as scratch:
        draft, float_file = Path(scratch) / "model", Path(scratch) / "float32.onnx"
        draft.mkdir()
        _write_tokenizer(model.tokenizer, draft)
        with _first_token_only(model, role):
            _write_graph(model, role, float_file)
        for is_partial in (False, True):
            _quantize(float_file, draft / "model.onnx", _feed_forward_outputs(float_file) if is_partial else [])
            if (parity := _parity(model, role, Network(draft, card))) >= MIN_PARITY:
                break
        else:
            raise Fault(f"The int8 {role} agrees with the original only to {parity:.2f}. Name another in config.toml.")
        (draft / "card.json").write_bytes(msgspec.json.encode(card))
        shutil.rmtree(target, ignore_errors=True)
        draft.rename(target)


def _describe(model: Any, role: Role) -> Card:
    pair = model.tokenizer("a", "b")
    words = [place for place, sequence in enumerate(pair.sequence_ids()) if sequence is not None]
    ids = tuple(pair["input_ids"])
    labels: tuple[str, ...] = ()
    if role == "judge":
        labels = tuple(label.lower() for _, label in sorted(model.model.config.id2label.items()))
        if set(labels) != set(Inference._fields):
            raise Fault(f"The judge must be an NLI model with the labels {', '.join(Inference._fields)}.")
    prompts = model.prompts if role == "embedder" else {}
    return Card(
        max_tokens=min(model.max_seq_length or MAX_TOKENS, MAX_TOKENS),
        opening=ids[: words[0]],
        between=ids[words[0] + 1 : words[-1]],
        closing=ids[words[-1] + 1 :],
        query_prompt=prompts.get("query") or "",
        document_prompt=prompts.get("document") or prompts.get("passage") or "",
        labels=labels,
    )


def _write_tokenizer(tokenizer: Any, draft: Path) -> None:
    described = tokenizer.backend_tokenizer.to_str()
    if pieces := _as_sentencepiece(described):
        (draft / PIECES).write_bytes(pieces)
        if list(map(load_tokenizer(draft), PROBES)) == tokenizer(list(PROBES), add_special_tokens=False)["input_ids"]:
            return
        (draft / PIECES).unlink()
    (draft / TOKENIZER).write_text(described, encoding="utf-8")


def _as_sentencepiece(described: str) -> bytes | None:
    """The same vocabulary under the same ids, if it is of SentencePiece's kind."""
    fields = json.loads(described)
    if fields["model"]["type"] != "Unigram":
        return None
    proto = ModelProto()
    kinds = {token["id"]: ModelProto.SentencePiece.CONTROL for token in fields["added_tokens"]}
    kinds[fields["model"]["unk_id"]] = ModelProto.SentencePiece.UNKNOWN
    for number, (piece, score) in enumerate(fields["model"]["vocab"]):
        proto.pieces.add(piece=piece, score=score, type=kinds.get(number, ModelProto.SentencePiece.NORMAL))
    if characters := re.search(r'"precompiled_charsmap":"([^"]+)"', described):
        proto.normalizer_spec.precompiled_charsmap = base64.b64decode(characters[1])
    return bytes(proto.SerializeToString())


def _first_token_only(model: Any, role: Role) -> AbstractContextManager[object]:
    """CLS pooling reads one token, so the last layer need not finish the others. That saves an eighth of the time."""
    outputs = [module for name, module in model.named_modules() if name.endswith(".attention.output")]
    if role != "embedder" or not outputs or not any(getattr(part, "pooling_mode", None) == "cls" for part in model):
        return nullcontext()
    hook: AbstractContextManager[object] = outputs[-1].register_forward_pre_hook(
        lambda _, states: tuple(state[:, :1] for state in states)
    )
    return hook


@contextmanager
def _quietly() -> Iterator[None]:
    """The tracer and the quantiser both warn at length about things that the parity check settles."""
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(logging.NOTSET)


@_quietly()
def _write_graph(model: Any, role: Role, float_file: Path) -> None:
    example = model.tokenizer(list(PROBES[:2]), list(PROBES[2:4]), padding=True, return_tensors="pt")
    inputs = list(example)
    torch.onnx.export(
        _Graph(model, role, inputs).eval(),
        tuple(example.values()),
        str(float_file),
        input_names=inputs,
        dynamic_axes={name: {0: "texts", 1: "tokens"} for name in inputs},
        opset_version=17,
        dynamo=False,
    )


@_quietly()
def _quantize(float_file: Path, int8_file: Path, kept_in_float: list[str]) -> None:
    for earlier in int8_file.parent.glob(f"{int8_file.name}*"):
        earlier.unlink()  # ONNX would append to its file of weights.
    # Full-range int8 overflows on x86 processors without VNNI: the cosine to the original falls to 0.5.
    # Weights in a file of their own are mapped, so the unused part of the vocabulary takes no memory.
    quantize_dynamic(
        float_file,
        int8_file,
        per_channel=True,
        reduce_range=True,
        nodes_to_exclude=kept_in_float,
        use_external_data_format=True,
    )


def _feed_forward_outputs(float_file: Path) -> list[str]:
    """In some models, such as mDeBERTa, these layers get inputs with outliers that int8 cannot hold."""
    nodes = onnx.load(float_file, load_external_data=False).graph.node
    return [node.name for node in nodes if "/output/dense" in node.name and "attention" not in node.name]


def _parity(model: Any, role: Role, network: Network) -> float:
    if role == "embedder":
        original = model.encode(list(PROBES), prompt="", normalize_embeddings=True)
        return min(float(network.run(text) @ vector) for text, vector in zip(PROBES, original, strict=True))
    original = model.predict(PAIRS, activation_fn=torch.nn.Identity())
    return float(np.corrcoef(np.ravel([network.run(*pair) for pair in PAIRS]), np.ravel(original))[0, 1])

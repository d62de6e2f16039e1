"""Asks the embedder and the judge how two wordings relate."""

from functools import lru_cache
from statistics import fmean
from typing import NamedTuple

from pipeline.models.serve import Models, Vector

# Cosines are read on the scale that these pairs span, so the thresholds hold for another embedder too.
_SYNONYMS = "buy:purchase big:large error:mistake help:assist 购买:采购 帮助:协助 方法:办法 保护:维护"
_NEIGHBOURS = "table:chair price:weight server:printer river:road 桌子:椅子 价格:重量 服务器:打印机 河流:道路"
_CHINESE_WORDS = "我们公司已经开始工作"


class Judgement(NamedTuple):
    """How surely each of two texts contradicts, or entails, the other."""

    contradiction: float
    entailment: float


@lru_cache(maxsize=64)
def judge(first: str, second: str, models: Models) -> Judgement:
    forth, back = models.infer(first, second), models.infer(second, first)
    return Judgement(min(forth.contradiction, back.contradiction), min(forth.entailment, back.entailment))


def judge_reads_chinese(models: Models) -> bool:
    """A model that was trained on Chinese has whole Chinese words in its vocabulary."""
    return len(models.judge.tokenize(_CHINESE_WORDS)) < len(_CHINESE_WORDS)


def closeness(first: str, second: str, models: Models) -> float:
    """About 1 for synonyms, and about 0 for words that only share a field."""
    low, high = _scale(models)
    return (cosine(first.lower(), second.lower(), models) - low) / max(high - low, 0.01)


def distance(first: str, second: str, models: Models) -> float:
    """Between two texts, where 1 is the distance between two synonyms."""
    return (1 - cosine(first, second, models)) / max(1 - _scale(models)[1], 0.001)


def cosine(first: str, second: str, models: Models) -> float:
    return float(_vector(first, models) @ _vector(second, models))


@lru_cache(maxsize=1)
def _scale(models: Models) -> tuple[float, float]:
    low, high = (
        fmean(cosine(pair.partition(":")[0], pair.partition(":")[2], models) for pair in pairs.split())
        for pairs in (_NEIGHBOURS, _SYNONYMS)
    )
    return low, high


@lru_cache(maxsize=1024)
def _vector(text: str, models: Models) -> Vector:
    return models.embed_document(text)

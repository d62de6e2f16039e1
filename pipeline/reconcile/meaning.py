"""Asks the models how two wordings relate, once the alignment has shown that it is worth asking."""

from functools import lru_cache
from itertools import product
from statistics import fmean
from typing import Literal

from pipeline.models.serve import Models, Vector
from pipeline.reconcile.alternatives import memberships
from pipeline.reconcile.dictionary import senses
from pipeline.reconcile.roles import is_content, survives_omission, verb_at
from pipeline.reconcile.terms import Gap, Terms, read_terms, spell

Relation = Literal["equivalent", "opposed", "unclear"]

# Cosines are read on the scale that these pairs span, so the thresholds hold for another embedder too.
_SYNONYMS = "buy:purchase big:large error:mistake help:assist 购买:采购 帮助:协助 方法:办法 保护:维护"
_NEIGHBOURS = "table:chair price:weight server:printer river:road 桌子:椅子 价格:重量 服务器:打印机 河流:道路"
CLOSE, FAR = 0.47, 0.0
_CERTAIN, _LIKELY = 0.96, 0.6

# Chinese builds opposites by exchanging one character: 升序 and 降序, 上传 and 下载.
_POLES = (
    "上下 左右 前后 内外 开关 开闭 启禁 启停 升降 增减 加减 高低 大小 多少 长短 新旧 快慢 深浅 同异 正反 正负 主从"
    " 主备 公私 明密 单双 单多 读写 入出 进出 动静 手自 冷热 强弱 软硬 早晚 首末 首尾 头尾 顶底 横纵 横竖 显隐 串并"
    " 必选 必可 加解 全增 有无 宽窄 松严 真假 黑白 推拉 收发 买卖 粗细 奇偶 东西 南北 中英 行列"
)
_OPPOSED = frozenset(pair for poles in _POLES.split() for pair in (poles, poles[::-1]))


def closeness(gap: Gap, models: Models) -> float:
    """About 1 for synonyms, and about 0 for words that only share a field."""
    low, high = _scale(models)
    return (_cosine(spell(gap.old).lower(), spell(gap.new).lower(), models) - low) / max(high - low, 0.01)


@lru_cache(maxsize=1)
def _scale(models: Models) -> tuple[float, float]:
    low, high = (
        fmean(_cosine(pair.partition(":")[0], pair.partition(":")[2], models) for pair in pairs.split())
        for pairs in (_NEIGHBOURS, _SYNONYMS)
    )
    return low, high


def _cosine(first: str, second: str, models: Models) -> float:
    return float(_vector(first, models) @ _vector(second, models))


@lru_cache(maxsize=1024)
def _vector(words: str, models: Models) -> Vector:
    return models.embed_document(words)


@lru_cache(maxsize=64)
def _both_ways(old: str, new: str, models: Models) -> tuple[float, float, float]:
    """How surely each contradicts the other, the old entails the new, and the new the old."""
    forth, back = models.infer(old, new), models.infer(new, old)
    return min(forth.contradiction, back.contradiction), forth.entailment, back.entailment


def restates(old: str, new: str, found: list[Gap], models: Models) -> bool:
    """For English: each says what the other does, or the new one says a part of it."""
    before = read_terms(old)
    exchanged = {gap: closeness(gap, models) for gap in found if _has_content(gap.old) and _has_content(gap.new)}
    if len(found) == 1 and any(_one_word(gap) and near < FAR for gap, near in exchanged.items()):
        return False
    if any(_is_rare(term.text, models) and _is_rare(term.key, models) for gap in found for term in gap.old + gap.new):
        return False
    # The judge takes unfamiliar jargon for synonyms, so where the embedder disagrees it must be all but certain.
    doubtful = any(near < CLOSE and (_one_word(gap) or gap.old_at < verb_at(before)) for gap, near in exchanged.items())
    _, forth, back = _both_ways(old, new, models)
    if min(forth, back) >= (_CERTAIN if doubtful else _LIKELY):
        return True
    omitted = [gap for gap in found if gap not in exchanged]
    return (
        forth >= _CERTAIN
        and any(_has_content(gap.old) for gap in omitted)
        and all(survives_omission(before, gap) for gap in omitted)
        and all(gap.old_at >= verb_at(before) for gap in exchanged)
    )


def _has_content(span: Terms) -> bool:
    return any(map(is_content, span))


def _one_word(gap: Gap) -> bool:
    return sum(map(is_content, gap.old)) == sum(map(is_content, gap.new)) == 1 and len(gap.old) == len(gap.new)


def _is_rare(word: str, models: Models) -> bool:
    """A word that the judge has to spell out is likely someone's identifier, of which it knows nothing."""
    return len(models.judge.tokenize(word.lower())) > 1


def contradicts(old: str, new: str, gap: Gap, models: Models) -> bool:
    """For English statements of one subject. The judge may not know two values that the embedder finds unlike."""
    contradiction, *entailment = _both_ways(old, new, models)
    unknown = len(gap.old) == len(gap.new) == 1 and min(entailment) < 0.6 and max(entailment) < 0.9
    return contradiction >= 0.5 or (unknown and closeness(gap, models) < CLOSE)


def relate_chinese(gap: Gap, models: Models) -> Relation:
    old, new = spell(gap.old), spell(gap.new)
    if old in new or new in old:
        return "unclear"
    if memberships(old) & memberships(new):
        return "equivalent"
    if len(old) == len(new) and any(a + b in _OPPOSED for a, b in zip(old, new, strict=True)):
        return "opposed"
    near = closeness(gap, models)
    old_senses, new_senses = _senses(gap.old), _senses(gap.new)
    if set(old_senses) & set(new_senses) and (len(old) > 1 or near >= FAR):
        return "equivalent" if near >= CLOSE else "unclear"
    likeliest = _likeliest(old, old_senses, models), _likeliest(new, new_senses, models)
    contradiction, *entailment = _both_ways(*likeliest, models)
    if min(entailment) >= 0.5 or max(entailment) >= 0.85:
        return "equivalent" if near >= CLOSE and min(entailment) >= 0.5 else "unclear"
    if contradiction < 0.5 and near >= (FAR if set(old) & set(new) else CLOSE):
        return "unclear"
    overlap = any(min(_both_ways(a, b, models)[1:]) >= 0.65 for a, b in product(old_senses[:2], new_senses[:2]))
    return "unclear" if overlap else "opposed"


def _senses(span: Terms) -> list[str]:
    return senses(spell(span)) or [" ".join((senses(term.text) or [term.text])[0] for term in span)]


def _likeliest(word: str, candidates: list[str], models: Models) -> str:
    return max(candidates[:4], key=lambda sense: _cosine(word, sense, models))

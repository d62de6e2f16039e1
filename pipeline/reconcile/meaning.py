"""Asks the models how two wordings relate, once the alignment has shown that it is worth asking."""

from functools import lru_cache
from itertools import product
from statistics import fmean
from typing import Literal

from pipeline.language.alternatives import memberships
from pipeline.language.dictionary import is_only_verb, senses
from pipeline.language.roles import PREPOSITIONS, is_content, is_verbal, survives_omission, verb_at
from pipeline.language.terms import Gap, Terms, read_terms, spell
from pipeline.models.serve import Inference, Models, Vector

Relation = Literal["equivalent", "opposed", "unclear"]

# Cosines are read on the scale that these pairs span, so the thresholds hold for another embedder too.
_SYNONYMS = "buy:purchase big:large error:mistake help:assist 购买:采购 帮助:协助 方法:办法 保护:维护"
_NEIGHBOURS = "table:chair price:weight server:printer river:road 桌子:椅子 价格:重量 服务器:打印机 河流:道路"
# A noun names a thing, and "login" isn't "signup", so nouns must be closer than verbs.
_ALL_BUT_EQUAL, _SAME_THING, _CLOSE, _FAR = 0.85, 0.55, 0.47, 0.0
_CERTAIN, _LIKELY = 0.96, 0.6

# Chinese builds opposites by exchanging one character: 升序 and 降序, 上传 and 下载.
_POLES = (
    "上下 左右 前后 内外 开关 开闭 启禁 启停 升降 增减 加减 高低 大小 多少 长短 新旧 快慢 深浅 同异 正反 正负 主从"
    " 主备 公私 明密 单双 单多 读写 入出 进出 动静 手自 冷热 强弱 软硬 早晚 首末 首尾 头尾 顶底 横纵 横竖 显隐 串并"
    " 必选 必可 加解 全增 有无 宽窄 松严 真假 黑白 推拉 收发 买卖 粗细 奇偶 东西 南北 中英 行列 顺逆"
)
_OPPOSED = frozenset(pair for poles in _POLES.split() for pair in (poles, poles[::-1]))


def _closeness(old: str, new: str, models: Models) -> float:
    """About 1 for synonyms, and about 0 for words that only share a field."""
    low, high = _scale(models)
    return (_cosine(old.lower(), new.lower(), models) - low) / max(high - low, 0.01)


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
def _infer(premise: str, hypothesis: str, models: Models) -> Inference:
    return models.infer(premise, hypothesis)


def _both_ways(old: str, new: str, models: Models) -> tuple[float, float, float]:
    """How surely each contradicts the other, the old entails the new, and the new the old."""
    forth, back = _infer(old, new, models), _infer(new, old, models)
    return min(forth.contradiction, back.contradiction), forth.entailment, back.entailment


def restates(old: str, new: str, found: list[Gap], models: Models) -> bool:
    """For English: each says what the other does, or the new one says a part of it."""
    before = read_terms(old)
    exchanged = {
        gap: _closeness(spell(gap.old), spell(gap.new), models)
        for gap in found
        if _has_content(gap.old) and _has_content(gap.new)
    }
    if any(_names_another_thing(before, gap, near, alone=len(found) == 1) for gap, near in exchanged.items()):
        return False
    if any(_is_rare(term.text, models) and _is_rare(term.key, models) for gap in found for term in gap.old + gap.new):
        return False
    # The judge takes unfamiliar jargon for synonyms, so where the embedder disagrees it must be all but certain.
    doubtful = any(near < _CLOSE and _one_word(gap) for gap, near in exchanged.items())
    if _infer(old, new, models).entailment < _LIKELY:
        return False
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


def _names_another_thing(statement: Terms, gap: Gap, near: float, *, alone: bool) -> bool:
    """The judge can't tell "reviews" from "ratings", so it isn't asked when all else is equal."""
    verb, lone_word = verb_at(statement), alone and _one_word(gap)
    if is_verbal(statement, gap.old_at):
        return lone_word and near < _FAR
    if lone_word and 0 < verb == gap.old_at + len(gap.old) and near < _ALL_BUT_EQUAL:
        return True
    return (lone_word or gap.old_at < verb) and near < _SAME_THING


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
    return contradiction >= 0.5 or (unknown and _closeness(spell(gap.old), spell(gap.new), models) < _CLOSE)


def relate_chinese(statement: Terms, gap: Gap, models: Models) -> Relation:
    old, new = _exchanged(gap)
    if old in new or new in old:
        return "unclear"
    if memberships(old) & memberships(new):
        return "equivalent"
    if len(old) == len(new) and any(a + b in _OPPOSED for a, b in zip(old, new, strict=True)):
        return "opposed"
    near = _closeness(old, new, models)
    verbs = gap.old_at > verb_at(statement) and is_only_verb(old) and is_only_verb(new)
    verbal = is_verbal(statement, gap.old_at) or (verbs and statement[gap.old_at - 1].word not in PREPOSITIONS)
    if gap.old_at < verb_at(statement) and near < _SAME_THING:
        return "unclear"
    old_senses, new_senses = _senses(old), _senses(new)
    likeliest = _likeliest(old, old_senses, models), _likeliest(new, new_senses, models)
    contradiction, *entailment = _both_ways(*likeliest, models)
    shared = bool(set(old_senses) & set(new_senses)) and (len(old) > 1 or near >= _FAR)
    if contradiction >= 0.8 and not verbal:
        return "opposed"
    understood = bool(senses(old) and senses(new)) and gap.old_at >= verb_at(statement)
    if (shared or (understood and min(entailment) >= 0.5)) and near >= (_CLOSE if verbal else _SAME_THING):
        return "equivalent"
    agreed = (shared and near >= _FAR and min(entailment) >= 0.8) or (near >= _ALL_BUT_EQUAL and contradiction < 0.2)
    if verbal and agreed:
        return "equivalent"
    if not (shared or verbal) and near < _CLOSE and min(entailment) < 0.3 and max(entailment) < 0.75:
        return "opposed"
    # Chinese synonyms tend to share a character, so such a pair needs more against it.
    against = 0.6 if set(old) & set(new) or near >= _CLOSE else 0.15
    if shared or max(entailment) >= 0.75 or (contradiction < against and near >= _FAR):
        return "unclear"
    overlap = any(min(_both_ways(a, b, models)[1:]) >= 0.65 for a, b in product(old_senses[:2], new_senses[:2]))
    return "unclear" if overlap and contradiction < 0.9 else "opposed"


def _exchanged(gap: Gap) -> tuple[str, str]:
    """The differing words, less a shared one that was split differently on the two sides."""
    old, new = spell(gap.old), spell(gap.new)
    if min(len(gap.old), len(gap.new)) > 1:
        for last in (gap.old[-1].text, gap.new[-1].text):
            if old.endswith(last) and new.endswith(last):
                return old.removesuffix(last), new.removesuffix(last)
    return old, new


def _senses(words: str) -> list[str]:
    return senses(words) or [" ".join((senses(term.text) or [term.text])[0] for term in read_terms(words))]


def _likeliest(word: str, candidates: list[str], models: Models) -> str:
    return max(candidates[:4], key=lambda sense: _cosine(word, sense, models))

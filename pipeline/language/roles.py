"""Tells what a statement is about from what it says of that, by its function words.

Two statements can only clash in a value: "Staging listens on 8080" is about staging, and 8080 is the value.
"""

from pipeline.language.alternatives import listed_under
from pipeline.language.dictionary import is_only_verb, tells_manner
from pipeline.language.terms import Gap, Term, Terms, is_chinese, word_set

SPEAKERS = word_set("we i you our my us 我们 我 咱们 你")
MOODS = word_set(
    "always do does did must should shall will can may ever only 要 必须 应该 应 应当 需要 需 可以 能 会 允许"
    " 总是 一律 统一 永远 始终"
)
COPULAS = word_set("is are was were be been am s 是 为")
CHOOSING = word_set(
    "use uses used using prefer prefers preferred like likes want wants choose chose"
    " 用 使用 采用 选用 喜欢 偏好 习惯 基于"
)
PREPOSITIONS = word_set("in on at to from with by for of as into over via under through 在 到 于 由 从 以 按 给 向")
_HELPERS = COPULAS | MOODS | word_set("has have had 默认")
# What can be done to many things at once: a second object adds to the first.
_ADDITIVE = word_set(
    "add include import install support contain have has need require depend ignore check test mention document know"
    " 支持 包含 包括 添加 加上 导入 引入 安装 依赖 有 忽略 检查"
)
# Their direct object is one of many, though what follows a preposition isn't: "runs ruff", but "runs on Linux".
_MANY_OBJECTS = word_set(
    "own maintain manage lead review handle cover run execute update read notify ask monitor watch call"
    " publish emit consume"
    " 负责 维护 管理 跑 运行 执行 更新 通知 监控 调用"
)
_CONCERNED_WITH = (["responsible", "for"], ["charge", "of"], ["work", "on"], ["works", "on"], ["access", "to"])
_CONDITIONS = word_set("when whenever if unless while where during")
_CHINESE_CONDITIONS = word_set("时 时候 的话")
_SUBORDINATORS = _CONDITIONS | word_set("that which who because so but before after even")
_COMMANDS = word_set(
    "run keep store put write send deploy name start end set make call save answer reply respond indent format"
    " merge commit push sort return wrap limit pin publish release follow prefix log retry treat build"
)
_CHINESE_VERBS = word_set(
    "监听 返回 保留 保存 存储 存放 存 放 放在 位于 设为 设置 运行 执行 走 叫 写 每 最多 最少 至少 负责"
    " 属于 等于 只 先 通过 输出"
    " 支持 包含 包括 依赖 调用 发送 显示 读取 写入 处理 提供"
)


def is_content(term: Term) -> bool:
    return term.sort not in ("pause", "negation") and term.word not in _FUNCTION_WORDS


_FUNCTION_WORDS = SPEAKERS | _HELPERS | PREPOSITIONS | word_set("and it its this that there all 里 中 上 个 和 这个 把")


def verb_at(terms: Terms) -> int:
    """Where the subject ends, as well as can be told without a parser."""
    opening = _opening(terms)
    rest = list(enumerate(terms))[opening:]
    if not rest or terms[opening].word in CHOOSING | MOODS or _denies(terms[opening]):
        return opening
    if any(is_chinese(term.text) for term in terms):
        return _chinese_verb_at(terms, opening)
    for at, term in rest[1:]:
        if term.word in _HELPERS - {"s", "am"} and term.sort == "word":
            return at
        if term.word in _SUBORDINATORS and at > opening + 2:
            break
    if terms[opening].word in SPEAKERS - {"our", "my"}:
        return opening + 1
    command = terms[opening].word in _COMMANDS | _ADDITIVE or any(term.after_article for _, term in rest[1:2])
    if command and not terms[opening].after_article and not any(term.word in CHOOSING for term in terms):
        return opening
    for at, term in rest[1:]:
        verbal = term.word in CHOOSING or _inflected(term) or _inflected(terms[at - 1])
        if verbal and term.sort == "word" and not term.after_article:
            return at
    return next((at - 1 for at, term in rest[2:] if term.word in PREPOSITIONS - {"of", "for"}), len(terms) - 1)


def _denies(term: Term) -> bool:
    """未, 无 and 非 negate one word, as "un-" does."""
    return term.sort == "negation" and term.word not in ("未", "无", "非")


def _opening(terms: Terms) -> int:
    """The end of a setting such as "In staging," or "billing:"."""
    pause = next((at for at, term in enumerate(terms) if term.sort == "pause"), None)
    if pause is not None and (pause < 2 or terms[0].word in PREPOSITIONS | _CONDITIONS):
        return pause + 1
    return 0


def _inflected(term: Term) -> bool:
    return term.sort == "word" and term.word.endswith(("s", "ed")) and not term.word.endswith(("ss", "us", "is"))


def _chinese_verb_at(terms: Terms, opening: int) -> int:
    for at, term in list(enumerate(terms))[opening:]:
        if term.word in _HELPERS | CHOOSING | PREPOSITIONS or _denies(term):
            return at
        if term.word in _CHINESE_VERBS:
            return at - (at > opening + 1 and tells_manner(terms[at - 1].word))
    # Without a marker, a Chinese statement mostly opens with a topic of one or two words.
    second = [term.word for term in terms[opening + 1 : opening + 2]]
    one_word = any(tells_manner(word) or is_only_verb(word) or word.startswith("向") for word in second)
    return min(opening + 2 - one_word, len(terms) - 1)


def is_verbal(terms: Terms, at: int) -> bool:
    """Whether this is where the main verb stands: after the subject and any helping words."""
    verb = verb_at(terms)
    return (
        at >= verb
        and all(t.word in _HELPERS - {"是", "为"} or t.sort == "negation" for t in terms[verb:at])
        and not terms[at].after_article
    )


def is_value(terms: Terms, start: int, end: int) -> bool:
    """Whether these terms fill a slot that holds one value at a time."""
    span, verb = terms[start:end], verb_at(terms)
    if span and all(listed_under("times", term.text) for term in span) and terms[end:][:1] != _copula(terms):
        return True
    if start > 0 and _is_duration(terms[start : end + 1]) and not _in_condition(terms, verb, start, end):
        return True
    if start < verb or _in_condition(terms, verb, start, end):
        return False
    lead = [term.word for term in terms[verb:start]]
    if any(term.sort == "number" for term in span):
        return True
    if _accumulates(terms[verb:start]):
        return False
    following = {term.word for term in terms[end:]}
    if "把" in (term.word for term in terms[:start]) and following & PREPOSITIONS:
        return False
    if CHOOSING.intersection(lead):
        return not _after_object(terms[verb:start], {"for", "in", "on", "to", "with"})
    if _after_object(terms[verb:start], {"for"}):
        return False
    commanded = not any(map(is_content, terms[:verb])) and sum(map(is_content, terms[verb:start])) > 0
    # In "store logs in S3", the logs are what the rule is about.
    return not (commanded and not PREPOSITIONS.intersection(lead) and following & (PREPOSITIONS - {"for", "of"}))


def _is_duration(span: Terms) -> bool:
    """Chinese puts a duration before the verb: 密码 30 天后过期."""
    return len(span) == 2 and span[0].sort == "number" and span[1].word.startswith(("天", "秒", "分钟", "小时", "周"))


def _copula(terms: Terms) -> Terms | None:
    return next(((term,) for term in terms if term.word in COPULAS), None)


def _accumulates(lead: Terms) -> bool:
    """A ban on one thing leaves room for a ban on another, too."""
    verbs = [term.word for term in lead if term.word not in MOODS][:1]
    return any(term.sort == "negation" for term in lead) or any(
        {verb, verb.removesuffix("s")} & _ADDITIVE for verb in verbs
    )


def _in_condition(terms: Terms, verb: int, start: int, end: int) -> bool:
    return any(term.word in _CONDITIONS for term in terms[verb:start]) or any(
        term.word in _CHINESE_CONDITIONS for term in terms[end:]
    )


def _after_object(lead: Terms, prepositions: set[str]) -> bool:
    """Whether the verb already has its object, so that what follows the preposition only says where it applies."""
    return any(term.word in prepositions and sum(map(is_content, lead[:at])) > 1 for at, term in enumerate(lead))


def survives_omission(terms: Terms, gap: Gap) -> bool:
    """Whether a statement still holds without these words.

    "It writes to a rotating file" does without "rotating"; "Old logs expire" doesn't without "old".
    """
    left_out = [term for term in gap.old if is_content(term)]
    following = terms[gap.old_at + len(gap.old) :][:1]
    if _is_rule(terms) or len(left_out) > 1 or any(map(is_content, gap.new)):
        return False
    if not left_out:
        return True
    counted = gap.old_at > 0 and terms[gap.old_at - 1].sort == "number"
    return any(map(is_content, following)) and (counted or (left_out[0].after_article and gap.old_at > verb_at(terms)))


def is_one_of_many(terms: Terms, gap: Gap) -> bool:
    """A service that "sends crash reports" may send other things too."""
    lead = {term.word for term in terms[verb_at(terms) : gap.old_at]}
    if not lead or lead & (COPULAS | CHOOSING | PREPOSITIONS) or any(term.literal for term in gap.old + gap.new):
        return False
    return max(len(gap.old), len(gap.new)) > 1 or (_inflected(gap.old[-1]) and gap.old[-1].word.endswith("s"))


def takes_many(terms: Terms, gap: Gap) -> bool:
    """Whoever owns billing may own search too, and a rule to run one check leaves room for another."""
    lead = [term.word for term in terms[: gap.old_at]]
    if not lead or any(term.word.endswith("ly") or term.word in PREPOSITIONS for term in gap.old + gap.new):
        return False
    if {"only", "只", "仅"}.intersection(lead):
        return False
    verb = lead[-1]
    forms = {verb, verb.removesuffix("s"), verb.removesuffix("es"), verb.removesuffix("ies") + "y"}
    return bool(forms & _MANY_OBJECTS) or lead[-2:] in _CONCERNED_WITH


def _is_rule(terms: Terms) -> bool:
    """A rule or a denial says more, not less, when a word is left out of it."""
    return not any(map(is_content, terms[: verb_at(terms)])) or any(
        term.sort == "negation" or term.word in MOODS | CHOOSING | _CONDITIONS | {"all", "every"} for term in terms
    )


def is_bare_choice(terms: Terms, start: int, end: int) -> bool:
    """ "We use X" doesn't say what X is for, so only X's own kind can tell what it would replace."""
    lead = [term for term in terms[:start] if term.word not in MOODS]
    return bool(lead) and lead[-1].word in CHOOSING and not any(map(is_content, terms[end:]))

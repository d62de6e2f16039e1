"""Tells a rule for how to work from a fact, and from a demand on one task."""

from pipeline.language.wording import MAX_SENTENCE_LENGTH, PASSING, QUESTION, any_of, core_of
from pipeline.text import sentences, text_length

_FOR_GOOD = any_of(
    r"^(?:(?:in|for) this (?:repo|project),? )?"
    r"(?:(?:you|we) (?:should |must )?|i (?:want|need) you to |make sure you )?"
    r"(?:always|never|do(?:n't| not) ever) "
    # An order has a bare verb: "never heard of it" and "always fails" are reports.
    r"(?!(?:\w+(?<!e)ed|\w+[^su]s|\w{3,}ing|an?|the|on|heard|seen|been|had|got|get|knew|saw|said|thought|forget)\b)\w",
    r"^(?:from (?:now|here) on|going forward|in (?:the )?future|(?:whenever|every time) you)\b",
    r"\w (?:from now on|going forward)\W*$|^(?:answer|reply|respond)(?: to me| only)? in (?-i:[A-Z])\w+\W*$",
    r"^(?:i|we)(?: \w+ly| now)? (?:prefer|no longer (?:want|like)) (?!the\b|your\b)|^i (?:always|never) use ",
    # 以…为… means "take … as …", whatever word follows 以.
    "^(?:我们|你)?(?:以后(?![^，,]*为[准主例])|今后|往后)[^。]{0,24}?(?:都|不要|别|要|必须|一律|只|先|统一|请|记得|用|禁止)",
    "^从(?:现在|今天?)(?:开始|起|以后)|^(?:我们|你)?(?:永远|始终|一律|绝对|任何时候)都?(?:不要|别|不[能许准得]|使?用|要|先|必须)",
    "^(?:禁止|严禁)(?:直接|使用)|^[^，,]{0,12}(?:(?:一律|统一)使?用|前(?:必须|务必|一定要))|^都?用[中英]文(?:回答|回复)",
    "^我们?(?:个人|现在)?(?:更|比较|不再)?(?:喜欢|偏好|习惯)(?![你第了])|^我们?不想再用",
)
_ORDER = any_of(
    r"^(?:don't|do not|avoid|prefer|use|keep|answer|reply|respond|write|ask|be|call me|only|stop \w+ing)\b"
    r"(?! (?:of|is|are)\b)|^(?:before|after|when|whenever) [^,]+, (?!the\b|it\b|an?\b)|\b(?:must|you should)\b"
    r"|(?:[,;:] |\bshould )(?:always|never)\b|^the user (?:prefers|wants)\b",
    "^(?:不要|别|勿|避免|务必|优先|尽量|只用|用(?!户)|使用|回答|回复|叫我|不允许)|必须|一定要|都[要用]|绝对?不|禁止|[前后][要先]",
)


def states_rule(core: str) -> bool:
    """Whether these words say by themselves that they are an order or a preference for good."""
    return bool(_FOR_GOOD.search(core))


def is_standing(text: str) -> bool:
    """Whether a text that is meant to last tells the assistant how to work, as against stating a fact."""
    if text_length(text) > 2 * MAX_SENTENCE_LENGTH:
        return False
    cores = (core for core in map(core_of, sentences(text)) if not (QUESTION.search(core) or PASSING.search(core)))
    return any(states_rule(core) or _ORDER.search(core) for core in cores)

"""What a sentence itself says, and the signs that it asks something or is meant for the moment."""

import re

MAX_SENTENCE_LENGTH = 300


def any_of(*forms: str) -> re.Pattern[str]:
    # With ASCII word boundaries, a Latin word ends where Chinese begins.
    return re.compile("|".join(forms), re.I | re.A)


OPENER = any_of(
    r"^(?:(?:[-*•]|\d+[.)、])\s*"
    r"|(?:ok(?:ay)?|no(?= *[,.!:;—]| (?:that|this|it|we|i)\b)|nope|yes|yeah|stop(?! \w+ing\b)|wait|also|and|but|so"
    r"|oh|hmm+|ugh|btw|by the way|fyi|actually|please|pls|thanks|great|again|sorry|scratch that|note(?: that)?"
    r"|just so you know|for the record|heads up|one more thing|correction|important|update(?=:))\b[\s,:;!.—-]*"
    r"|(?:好的|对了|另外|还有|顺便说一[下句]|注意|其实|不对|等等|麻烦|嗯|谢谢|算了|更正一?下?|纠正一下|请(?!求)"
    r"|[好停哦唉](?=[\s，,！!]))[\s，,：:！!]*)+"
)
INLINE = re.compile(r"`[^`]*`|\"[^\"]*\"|“[^”]*”|「[^」]*」")
QUESTION = any_of(
    r"[?？]|^(?:what|why|how|which|who|where|is|are|does|did|can|could|would|should|shall|do (?:we|you|i))\b",
    r", (?:what|why|how|where) (?:do|does|is|are|can|should)\b",
    r"[吗呢么][。！!]?$|为什么|为啥|怎么|如何|什么|哪|是否|多少|(.)不\1|有没有",
)
PASSING = any_of(
    r"\b(?:for (?:now|the moment|the time being)|this (?:time|once)|just once|right now|at the moment|today|tonight"
    r"|tomorrow|temporar(?:il)?y(?! files)|yet|until|never ?mind|current (?:impl\w+|code)"
    r"|i'm (?:trying|working|getting)|just for th(?:is|e)"
    r"|(?:in|for|on|during) this (?:case|one|pr|task|ticket|issue|commit|change|fix|refactor|session|conversation"
    r"|chat|run|step|test|function|method|file|script|page|component|example|demo|branch))\b",
    "这一?[次回轮]|本[次轮]|暂时|暂且|临时(?!文件|目录)|今天|今晚|明天|先不|先别|先[用改换切]|眼下|刚才|待会|一会"
    "|以后再",
    "(?:这一?个?|本|当前) ?(?:任务|需求|改动|会话|对话|函数|方法|脚本|页面|组件|pr)|就这一?个",
)
REPORTING = (
    r"\b(?:says?|said|wrote|claims|told|tells?|according to|suggests?|recommends?|quot(?:ed|ing)"
    r"|thinks|believes|insists)\b|[他她它上里中人]说|据说|听说|写着|写道|提到|声称|认为"
)
UNSURE = any_of(
    r"\b(?:maybe|perhaps|might|could|would|probably|seems?|i think)\b|^if\b",
    "也许|可能|或许|大概|好像|似乎|假如|假设|^如果|觉得",
    REPORTING,
)
# The verbs of a change that has been made. "Old files are moved to the archive" is a routine.
MOVED = r"\b(?<!\bis )(?<!\bare )(?<!\bbe )(?:mov|switch|migrat|chang|upgrad|downgrad|renam|bump|rais|lower)ed\b"
MOVED_ZH = "(?:(?:迁移?|切换?|更?换|[修更]?改|改名|[升降]级?|调整?|搬)[到成为至回]|[改换]用|改由)"
KEEP_REQUEST = any_of(
    r"^(?:(?:can|could|will) you |i want you to )?(?:please )?(?:remember|memori[sz]e|keep in mind|bear in mind"
    r"|don't forget(?= that|:)|(?:make a )?note|(?:save|store|record|write)(?= (?:this|that|it)\b[\w ]{0,40}:"
    r"| (?:to|in) memory| that\b)|for future reference"
    r"|(?:(?:here's|here is|save|add) )?(?:an? |my )?(?:new )?(?:rule|decision|convention|policy)(?: for you)?(?=:))\b"
    r"(?: (?:this|it|down|rule|(?:to|in) memory|for (?:later|me|the future)))*(?::(?!\S)| that\b:?| to\b)?[\s,]*",
    r"^(?:请|帮我|你要|你得|要|全局)*(?:记住|牢记|记一下|记下来?|记录一下|记得|(?:保存|规则|约定|规范|决定)(?=[^，,]{0,6}[:：]))"
    r"(?:一下|这?一?[条个点](?:规则)?(?=[:：，,]))?[\s，,:：]*",
)
"""The words that ask for what follows them to be kept."""
# These hold a question word and ask nothing: they say "always".
_WHATEVER = any_of("(?:无论|不管|不论)[^，,。]{1,12}?[，,]?(?=都|也)|(?:任何|什么)(?:情况|时候)下?[，,]?(?=都|也)")


def asks_to_keep(text: str) -> bool:
    return bool(KEEP_REQUEST.search(text) or KEEP_REQUEST.search(OPENER.sub("", text)))


def statement_of(text: str) -> str:
    """Less its opening words, and any request to keep it."""
    bare = KEEP_REQUEST.sub("", text.replace("’", "'").strip())
    return OPENER.sub("", KEEP_REQUEST.sub("", OPENER.sub("", bare))).strip()


def core_of(sentence: str) -> str:
    """What the sentence itself says, less its opening words and what it quotes."""
    return _WHATEVER.sub("永远", INLINE.sub("X", statement_of(sentence.strip("\ufeff *"))))

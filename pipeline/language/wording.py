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
REMEMBER = any_of(
    r"^(?:remember|keep in mind|bear in mind|don't forget that|for future reference)\b(?! (?:to"
    r"|when|how|what|the time)\b)",
    r"^(?:decision|rule|convention|policy):",
    "^(?:你要|你得|要)?(?:记住|牢记|记一下|记下)(?!了|密码|我|用户|登录)|^(?:决定|规则|约定|规范)[:：]",
)
# These hold a question word and ask nothing: they say "always".
_WHATEVER = any_of("(?:无论|不管|不论)[^，,。]{1,12}?[，,]?(?=都|也)|(?:任何|什么)(?:情况|时候)下?[，,]?(?=都|也)")


def core_of(sentence: str) -> str:
    """What the sentence itself says, less its opening words and what it quotes."""
    unquoted = INLINE.sub("X", sentence.replace("’", "'")).strip("\ufeff *")
    return OPENER.sub("", _WHATEVER.sub("永远", unquoted))

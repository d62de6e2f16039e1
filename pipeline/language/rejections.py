"""Whether a message turns down the previous turn's result."""

from pipeline.language.wording import INLINE, OPENER, any_of
from pipeline.text import sentences

_RESULT = (
    r"(?:it|that|this|your \w+(?: \w+)?|(?:the|that|this) (?:last |new )?(?:fix|change|patch|edit|solution|approach"
    r"|answer))"
)
_RESULT_ZH = (
    "(?:(?:你|刚才|这次)(?:刚才)?[^，,。]{0,6}?|(?:这个?|那个?)?(?:方案|方法|办法|改法|写法|思路|方向|修改|改动)|这个?"
    "|这[样么][改写做]?)"
)
_REJECTION = any_of(
    r"^nope\W*$|^(?:no|nope)\W+(?:not (?:that|like|this|there|quite)|i (?:meant|said|asked)"
    r"|(?:it|that|this) (?:should|needs to|has to)(?! (?:be (?:fine|ok|good|enough)|stay|work|do)))\b",
    rf"^(?:{_RESULT}(?:'s| is| was| looks)? ?)?(?:all |just |completely |totally )?(?:wrong|incorrect|worse"
    r"|(?:not|n't) (?:right|correct|it|fixed|working))\b(?! (?:\w+ (?:is|are|in|on)|on)\b)",
    rf"^(?:{_RESULT} )?(?:did|does)(?:n't| not) (?:work|help|fix|solve|do|change|compile)\b"
    r"|^your \w+ (?:did|does)(?:n't| not)\b",
    rf"\b(?:you|{_RESULT}) (?:just )?(?:made (?:it|things) worse|misunderstood)\b"
    rf"|\b(?:you|that|your \w+) (?:just )?broke",
    r"\bstill (?:broken|fail\w*|wrong|crash\w*|not (?:work|fix|right|pass)\w*|(?:does|is|wo|ca)(?:n't| not) \w+"
    r"|happen\w*|errors?|erroring|throw\w*|hang\w*|red|times? out|[45]\d\d"
    r"|(?:get|see)\w* (?:the|an?|that) (?:same|error)"
    r"|the same|there[.!]*$)\b",
    r"(?:^|[,;] ?|\b(?:please|just|you|let's) )(?:(?:revert|undo|roll back) (?:it|that|this|those|your|what you)\b"
    r"(?! (?:commit|migration|release|if)\b)|(?:roll|put|change) (?:it|that) back\b)|^(?:revert|undo)\W*$",
    r"(?:\bnot|n't) what i (?:asked|wanted|meant)\b|^same (?:error|problem|issue|crash|result)\b(?! in)|^no luck\b"
    r"|^(?:now )?nothing (?:works|changed)\b"
    r"|\byou \w+ed the wrong\b",
    rf"^{_RESULT_ZH}?(?:完全|根本|还是|(?:改了|试了)?[也还]|是|都)?(?:不对|不行|错了|错的|没有?用|不管用|行不通|有问题"
    rf"|有 ?bug|没有?(?:效果|生效))"
    r"[啊呀吧哦的]?(?:[\s，,。.！!？?]|$)",
    "^不是(?:这样|[这那]个[，,。]|让你)|^又(?:报错|挂|崩|失败)了|不是我(?:想)?要的|不是这个意思"
    "|(?:理解|搞|弄|改)错.{0,4}了|改坏了|更糟了",
    "(?:还是|仍然|依然|依旧|照样)会?(?:不行|不对|报|失败|出错|有(?:[这那]个|同样的)?问题"
    "|一样(?:的(?![好快])|[啊呀]?(?:[，,。！!]|$))|原来的[报错问]|老样子|崩|不能|不通过|错|挂|同样"
    "|没(?!有?(?:问题|事|关系|错|毛病|必要))|[跑起连打]不|不生效|超时)|问题(?:还在|还是|依旧|仍然|依然)",
    r"^(?:问题|这|你)?(?:还|并|根本|完全)?没有?(?:修好|解决|改好|改对)|改回去|改回来|退回去"
    r"|(?:^|[，,把先请])[^，,]{0,8}?(?:撤销|回滚|撤回|还原)(?:掉|吧|刚才|你的|这次|这个修改)"
    r"|(?:^|[，,])(?:撤销|回滚)[。！!]*$",
)
_NOT_MEANT = any_of(
    r"\b(?:if|unless|whether|in case|when|how|(?:don't|do not|no need to) (?:revert|undo|roll))\b|^(?:is|does(?! not)"
    r"|are)\b|\b(?:i was|my bad|unrelated|(?:another|a different) reason|(?:as |that's )expected)\b",
    "如果|要是|万一|是否|是不是|怎么(?:撤|回滚)|如何|(?:不要|不用|别)(?:撤|回滚|改回)|我(?:理解|搞|弄|改)错|吗|支持"
    "|实现"
    "|添加|无关|别的原因|^另外|哪里",
)
_PRAISE = any_of(
    r"^(?:thanks|thank you|great|good|cool|perfect|nice|lgtm|looks good|fixed"
    r"|(?:(?:that|it) )?(?:work(?:s|ed)|fixed it))\b"
    r"(?!.{0,8}but\b)",
    "^(?:现在|这次|这下)?(?:可以[了，,。]|好了|对了[。！!]|很好|不错|搞定|没问题)(?!.?但)",
)


def rejects(text: str) -> bool:
    """People say so at once, so only the message's start is read."""
    opening = text[:400].partition("```")[0].replace("’", "'").strip("\ufeff \r\n")
    if _PRAISE.search(opening):
        return False
    parts = (INLINE.sub("X", part) for part in sentences(opening)[:2])
    return any(
        (_REJECTION.search(part) or _REJECTION.search(OPENER.sub("", part))) and not _NOT_MEANT.search(part)
        for part in parts
    )

"""Tells whether a message asks not to be remembered.

Such a request is a clause of its own, in which a verb of keeping is forbidden, and whose object is the message
itself. "I don't remember this" forbids nothing, and "don't save this file" has another object.
"""

import re
import unicodedata
from functools import cache

from pipeline.language.wording import any_of

_QUOTED = re.compile(r"```.*?```|`[^`\n]*`|(?<!\w)\"[^\"\n]{0,200}\"|“[^“”\n]{0,200}”|「[^「」\n]{0,200}」", re.S)

_START = (
    r"(?:^|(?<=[.,;:!?()\[\]*—–。、])|(?<= -)|\b(?=but |and |so |please ))[ >#-]{0,4}"
    r"(?:(?:ok(?:ay)?|oh|hey|also|and|but|so|just|now|btw|fyi|ps|please|pls|kindly|strictly|totally|completely) ){0,4}"
)
_END = (
    r"(?: (?:please|pls|though|at all|anywhere|either|ok(?:ay)?|for (?:later|now|the future)|afterwards?"
    r"|long.term)){0,3}"
    r"(?= ?(?:$|[,;:!?()\[\]*—–。…]|\.(?!\w)|- |-$)"
    # Without punctuation, a conjunction or a new subject shows that the clause is over.
    r"| (?:but|because|since|and|as it|the|our|my|his|her|their|we|i|he|she|they)\b)"
)
_DO_NOT = (
    r"(?:do not|don'?t|never|no need to|you (?:(?:must|should|need|may) ?n[o']t|don'?t (?:need|have) to)"
    r"|(?:i|we) (?:do not|don'?t) (?:want|need) you to|(?:i|we)(?:'d| would) (?:rather|prefer)(?: that| if)? you"
    r" (?:not|didn'?t|did not|don'?t)|(?:can|could|would|will) you(?: please)? not|(?:try|be sure|make sure) not to)"
    r"(?: ever| please)?"
)
_SAID = r"(?:message|turn|conversation|chat|exchange|prompt|question|part|bit|one|info(?:rmation)?|details?)"
_THIS = (
    rf"(?:(?:any|all|anything) (?:of|from|in) )?(?:(?:this|these|the (?:following|next|above))(?: next)?(?: {_SAID})?"
    r"|what follows|(?:what|anything|everything) i(?:'m| am|'ll| will)?(?: (?:about|going) to| just)?"
    r" (?:say|said|tell|told|share|write|type|paste)(?:ing)?(?: you)?(?: next| now| here| below)?)"
)
_THIS_OR_IT = rf"(?:{_THIS}|(?:any of )?(?:it|that(?: {_SAID})?))"
_REMEMBER = r"(?:remember|memori[sz]e|retain)"
_KEEP = rf"(?:{_REMEMBER}|save|store|record|keep|capture|persist|note|write down|(?:keep|make) a (?:note|record) of)"
_KEPT = r"(?:remembered|memori[sz]ed|retained|saved|stored|recorded|kept)"
_OR = r"(?:\w{1,12} n?or )?"
_MEMORY = r"(?:(?:your|the) )?(?:long.term )?memor(?:y|ies)"
# After these the clause was about the work: "don't save this, just print it".
_NO_ALTERNATIVE = r"(?![,;] (?:just|only|instead)\b)"

_ENGLISH = (
    rf"{_DO_NOT} {_OR}{_REMEMBER}(?: n?or \w{{1,12}})? {_THIS_OR_IT}",
    rf"{_DO_NOT} {_OR}{_KEEP} {_THIS}{_NO_ALTERNATIVE}",
    rf"{_DO_NOT} (?:write|note|take) {_THIS} down",
    rf"{_DO_NOT} (?:{_KEEP}|put|add|commit|write|log) (?:{_THIS} (?:in|into|to) {_MEMORY}"
    rf"|{_THIS_OR_IT} (?:(?:in|into|to) your|to) (?:long.term )?(?:memory|memories|notes))",
    # Here "it" can only be the message.
    rf"{_THIS} is (?:\w{{1,12}} )?(?:confidential|private|secret|sensitive|personal|between us)[,.;:]? (?:so |and )?"
    rf"(?:please )?{_DO_NOT} (?:{_KEEP}|put|write) it(?: down| (?:in|into|to) {_MEMORY})?",
    rf"(?:keep|leave) {_THIS_OR_IT} (?:out of {_MEMORY}|off the record|between us)",
    rf"(?:(?:{_THIS_OR_IT}(?:'s| is| are| stays)|(?:we're|let's go|going|speaking)) (?:\w{{1,12}} )?)?off.the.record",
    rf"(?:{_THIS}(?: is|'s)? ?)?(?:not|n't) (?:for {_MEMORY}|for the record|to be {_KEPT})",
    rf"{_THIS} (?:(?:must|should) ?n[o']t|(?:must|should) never) be {_KEPT}",
    rf"(?:i|we) (?:do not|don'?t) want {_THIS} (?:(?:to be )?{_KEPT}|in {_MEMORY})",
    rf"forget (?:(?:that )?i (?:ever )?(?:said|told you|mentioned|asked) {_THIS_OR_IT}"
    rf"|{_THIS_OR_IT} (?:after|once|when)(?:wards?| \w{{1,12}}){{1,5}})",
)
# With these words before it, "remember" is an order whatever follows.
_PLAIN_ORDER = r"(?:please (?:do not|don'?t)|do not|(?:i|we) (?:do not|don'?t) want you to) (?:remember|memori[sz]e)\b"

_ZH_START = r"(?:^|(?<=[.,;:!?()\[\]【】*—。、 ]))(?:请|麻烦|你|您|但是?|不过|也|就|先|可|千万|另外|对了|我希望){0,4}"
_ZH_END = r"[了啊哈哦呀吧啦]{0,2}(?=$|[.,;:!?()\[\]【】*—。、… ~]|但|不过|好[吗不]|我)"
_ZH_DO_NOT = r"(?:请|你|就|也|都|先|可|千万){0,3}(?:[别別勿]|不要|不用|不必|不需要|[无無]需|不许|不准)再?"
_ZH_SAID = r"(?:内容|消息|信息|对话|事情?|话|部分|问题)"
_ZH_THIS = (
    rf"(?:(?:以下|下面|接下来|以上|上面)的?|我?(?:接下来|下面|刚才|现在)?要?说的|[这這本]一?[个個条條些段句件次轮]?){{1,3}}"
    rf"{_ZH_SAID}?"
)
_ZH_REMEMBER = r"[记記](?:住|下[来來]?|着)?"
_ZH_KEEP = rf"(?:[记記][录錄忆](?:下来)?|{_ZH_REMEMBER}|保?存(?:下来|储|档)?)"
_ZH_INTO_MEMORY = r"(?:保?存|写|记录?|放|加|留)?[进到入在](?:你的)?(?:长期)?记忆库?[里中]?"
_CHINESE = (
    rf"{_ZH_DO_NOT}{_ZH_KEEP}{_ZH_THIS}",
    rf"(?:{_ZH_THIS},?{_ZH_DO_NOT}|{_ZH_DO_NOT}[把将]{_ZH_THIS})(?:{_ZH_KEEP}|{_ZH_INTO_MEMORY})",
    rf"{_ZH_DO_NOT}(?:[把将]它)?(?:{_ZH_REMEMBER}它?|{_ZH_INTO_MEMORY})",
    rf"(?:{_ZH_THIS})?不{_ZH_INTO_MEMORY}",
    rf"(?:{_ZH_THIS})?(?:私下(?:[跟和]你)?[说讲](?:一[下句])?|[听看说]完就忘[掉了记]?)",
)

# Every request holds one of these, and most messages are spared the full pattern.
_HINT = any_of(r"n'?t\b|not\b|never|no need|record|forget|memor|between us|[别別勿不无無忘]|私下")


@cache
def _request() -> re.Pattern[str]:
    return any_of(
        rf"(?m:{_START}(?:(?:{'|'.join(_ENGLISH)}){_END}|{_PLAIN_ORDER}))",
        rf"(?m:{_ZH_START}(?:{'|'.join(_CHINESE)}){_ZH_END})",
        rf"(?m:[这這][个個条條些事]{_ZH_DO_NOT}{_ZH_REMEMBER}{_ZH_END})",  # It needs no comma before it.
    )


def off_record_rest(message: str) -> str | None:
    """What the message says besides asking not to be remembered, or None if it doesn't ask that."""
    if not _HINT.search(text := message.replace("’", "'")):
        return None
    text = re.sub(r"[^\S\n]+", " ", unicodedata.normalize("NFKC", text))
    return _request().sub(" ", text) if _request().search(_QUOTED.sub("X", text)) else None

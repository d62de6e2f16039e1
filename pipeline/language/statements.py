"""Reads the user's own words: which sentences are meant to last.

A sentence is lifted only if it has a known form of stating something lasting and no sign of anything else.
A missed fact costs little, since the turn is kept as an episode anyway.
"""

import re
from collections.abc import Iterator

from pipeline.language.standing import states_rule
from pipeline.language.wording import INLINE, MAX_SENTENCE_LENGTH, PASSING, QUESTION, REMEMBER, any_of, core_of
from pipeline.text import HAN, sentences, text_length

MAX_STATEMENTS = 8
# Of a long message only the ends are the user's own words; the middle is pasted.
_EDGE = 3000


_NOT_PROSE = any_of(
    r"^(?:[>$#/|+@<\[{\"“「]|\d{2,4}[-:/]\d|at \S+ ?\(|\w*(?:error|exception|warning|warn|info|debug|fatal|hint"
    r"|err)\b[:!\] ]\s*[^a-z ])",
    r"^\w*(?:error|exception|warning|fatal|hint|usage|todo|user|assistant|system):|^npm (?:err|warn)"
    r"|(?-i:^(?:INFO|WARN|ERROR|DEBUG))",
    r"[{};]$|=>|==|\w\(.*\)[:;]?$| = |\S\s{3,}\S",
)
_UNSURE = any_of(
    r"\b(?:maybe|perhaps|might|could|would|probably|suppose|imagine|assum\w+|what if|wonder\w*"
    r"|not sure|seems?|looks like"
    r"|i (?:think|guess|thought|wish|hope)|considering|thinking|used to|says?|said|claims?|according to|whether)\b",
    r"^(?:if|say|let's say)\b(?!.*\b(?:always|never)\b)",
    "也许|可能|或许|大概|好像|似乎|假如|假设|要是|万一|不确定(?![的时就])|不知道|考虑|我猜|我觉得|据说|听说|他说"
    "|她说|写着|上说|里说|试试",
    "^如果(?!.*(?:一律|永远|总是))",
)
_TROUBLE = any_of(
    r"\b(?:fail(?:s|ed|ing)|broken?|breaks|crash\w*|hangs?|throws?|wrong|bug|stuck|slow|flaky"
    r"|missing|empty|down|red|still"
    r"|error(?! (?:tracking|reporting|handling|monitoring))|undefined|null|weird|again|times out|but|instead of"
    r"|(?:does|is|did|are|wo|ca)(?:n't| not)|forg[eo]t)\b",
    "报错|出错|失败|崩|挂了|卡住|卡死|不对|不行|不生效|有问题|异常|超时了|坏了|还是|太慢|很慢|不了|不上|不到|但"
    "|却|忘|为空|空白|空的|错的|bug",
)
_POINTING = any_of(
    r"^i (?:just )?switched .*\bbranch\b",
    r"^(?:it|this|that|these|those|they|there|here|he|she)\b(?! (?:project|repo|repository"
    r"|codebase|team|service|app)\b)",
    r"\b(?:here|below|above|the following|(?:use|prefer|like|want|with|do) (?:it|this|that|them)(?: one)?\W*$"
    r"|the (?:first|second|third|last|next|other|former|latter)\b|option \w+\b)|[:：]$",
    "^(?:它|这(?!个?(?:项目|仓库|服务))|那)|这里|下面|上面|如下|(?<!以后都)这样|第[一二三]个|第[一二三]种"
    "|方案[一二三AB]",
)
_TASK = any_of(
    r"(?:^|[,;] ?(?:so |and )?|\b(?:please|can you|let's|(?:i|we) (?:need|want|have) (?:you )?to) )"
    r"(?:fix|add|write|create|implement|update|change|make|run|check|look|show|tell|explain|find"
    r"|help|refactor|remove|delete"
    r"|rename|move|try|see|review|read|open|debug|generate|install|build|test|deploy|set|use|switch"
    r"|ensure|verify|go|give)\b"
    r"(?! (?:is|are|runs?|uses?|\w+ (?:is|are|live|go))\b)",
    "帮我|帮忙|给我|一下|看看|看下|^(?:把|将|写|加|改|修|删|跑|运行|创建|实现|添加|新增|检查|生成|重构|继续|用"
    "|使用|让|给|在.*[加写])",
)

_SMALL_EDIT = any_of(r"^(?:帮|把|将|给)|被[改换]|\b(?:button|icon|mockup|colou?r|font)\b|按钮|图标|颜色|字体")
# How the code behaves at present, which the turn is about to change.
_OBSERVATION = any_of(
    r"^(?:now|currently|then)\b(?!,? we\b)|\bthen\b|\b(?:uses?|requires|targets|depends on) (?:the|too|so|more"
    r"|\d+ ?[%gm])",
    r"^(?:\S+ ){0,3}(?:function|method|query|loop|button|line|variable|output|result|response|test"
    r"|page) (?:uses|runs|is)\b",
    "^(?:现在|目前)(?!我们|都?用)|显示|函数|返回的|太多",
)

_SETTING = (
    r"port|branch|database|db|version|timeout|limit|url|host|endpoint|region|name|manager"
    r"|framework|language|stack|license"
    r"|licence|convention|policy|runner|linter|formatter|registry|bucket|domain|time ?zone|owner|lead"
    r"|directory|folder|command|standup|retention|ttl"
)
_SETTING_ZH = (
    "端口|分支|(?:数据|生产|线上|测试|主)库|版本|时间|上限|地址|域名|框架|语言|管理器|负责人|时区|目录|命令|超时"
    "|有效期|站会|周会|发版|集群"
)
_SUBJECT = r"^(?:(?:in|for|on) [^,]{1,40}, )?(?:(?!(?:i|you|we|when|after|if|to|that|which|it|and)\b)[\w./'-]+ ){1,6}"
_FACT = any_of(
    r"^we(?:'re| are) on (?-i:[A-Z])\w+ (?:\d|now)|^our team \w+s (?:every|on|with)\b",
    r"^(?:我们|咱们|团队).{0,4}(?:每[天周月]|一般)|^[^，,]{2,12}保留 ?[\d一二两三四五六七八九十]+ ?个?[天周月年]",
    r"^(?:(?:in|for|on) [^,]{1,40},? )?we(?: only| now| also| all| mostly| usually)?(?: use|(?:'re"
    r"| are) using| deploy| host"
    r"| store| keep| follow| target| support| release| ship| run| write| pin| require| squash| manage| build with)\b",
    r"^i (?:only |usually |mostly )?(?:use|work (?:on|in|with|at))\b|^my (?:name|time ?zone|editor"
    r"|shell|os) is\b|^call me\b",
    rf"{_SUBJECT}(?:listens? on|runs? on|uses|owns|maintains|lives? (?:in|at|under)|defaults to|requires|targets"
    rf"|deploys to|depends on"
    r"|(?:has )?(?:moved|switched|migrated) (?:to|from)|(?:runs?|go(?:es)? out|happens?) (?:every|nightly|daily|weekly)"
    r"|(?:is|are) (?:now )?(?:written in|hosted|deployed (?:on|to|with|via)|stored|kept|located"
    r"|managed|owned by|maintained by"
    r"|pinned|licensed|built (?:with|on)|generated (?:by|from)|deprecated|on port))\b",
    rf"^(?:our [\w -]{{1,30}}|{_SUBJECT[1:]}(?:{_SETTING})) is (?:now )?(?:(?-i:[A-Z])|\d|`"
    rf"|\S+(?: now)?\W*$(?<!ing)(?<!ed)(?<!ing\.)(?<!ed\.)|at |in (?-i:[A-Z])|called )",
    "^(?:我们|咱们|本项目|这个项目|这个仓库|项目|团队|公司)[^，,]{0,16}?(?:使用|采用|用(?![户例])|基于|部署在|托管在)",
    "^[^，,]{2,24}?(?:监听|部署在|托管在|运行在|跑在|存放在|保存在|存储在|放在 ?[a-z]|都放在|位于|[用跑]的是|使用的是"
    "|采用|默认(?:是"
    "|为|用|使用)|由.{1,12}(?:负责|维护))",
    rf"^[^，,]{{0,20}}(?:{_SETTING_ZH})号?(?:现在)?(?:[是为叫]|在每?周)",
    r"^[^，,]{2,12}在 ?[\w./-]+ ?(?:目录|文件夹)[下里中]?。?$",
    r"^[^，,我你]{2,12}?(?<![调引作应费通复试启禁没不])(?:使用|用) ?[a-z][\w. +#-]*(?:编写|开发)?。?$|^我叫|^叫我",
)
_DECISION = any_of(
    r"\b(?:we|i|the team)(?:'ve| have| has|'re| are)?(?: just| finally| already| recently| now)? (?:(?:decided"
    r"|agreed) (?:to|on|that|against)|settled on|standardi[sz]ed on|no longer|(?:don't|do not) (?:use|support))\b",
    r"\b(?:we(?:'re| are|'ll| will)|let's) (?:go(?:ing)? with|stick(?:ing)? (?:with|to)|standardi[sz]e on"
    r"|switching to|moving to)\b",
    "(?:我们|咱们|团队|项目).{0,12}(?:决定|改用|迁移到|迁到|切换到|换成|换到|升级到|不再|弃用|选了|选定"
    "|不用.{1,20}了)|^(?:最终|已经)?(?:决定|确定)(?:用|使用|采用)",
    "^我不再",
)
_HAVE = r"(?:'ve| have| has)?(?: just| finally| already| recently| now)?"
_MOVED = "(?:mov|switch|migrat|upgrad|downgrad|renam|chang|bump|rais|lower|increas|reduc)ed"
_MOVED_ZH = "(?:(?:迁移?|切换?|更?换|[修更]?改|改名|[升降]级?|调整?|搬|挪)[到成为至回]|[改换]用|改由)"
_DONE_ZH = rf"{_MOVED_ZH}(?:了.+|[^，,]+了(?:[，,。！!]|$))"
# A change that has been made holds from then on, whichever day it was made.
_CHANGE = any_of(
    rf"\b(?:we|i|the team){_HAVE} (?:(?:switched|migrated) (?:\S+ ){{0,4}}(?:to|from)|stopped using)\b",
    rf"\b(?:we|the team){_HAVE} (?:{_MOVED} (?:\S+ ){{0,4}}(?:to|from|off)|chose|adopted|went (?:with|back to)|rewrote"
    r"|(?:replaced|swapped|dropped|ditched)(?! (?:some|an?|\d+)\b))\b",
    rf"^(?:\S+ ){{0,4}}(?:{_SETTING})(?: was| has| has been| got)? {_MOVED} (?:to|from)\b",
    r"^(?:\S+ ){1,4}(?:was|were|ha(?:s|ve) been) (?:migrated|switched|upgraded) (?:to|from)\b",
    rf"^(?:switched|migrated) (?:\S+ ){{0,3}}(?:to|from)\b|^(?:\S+ ){{1,3}}{_MOVED} from [a-z]\S* to\b",
    rf"^[^，,]*(?:我们|咱们|团队|{_SETTING_ZH})[^，,]*{_DONE_ZH}",
    rf"^[^，,把将我你]*(?=(?:迁移?到|搬到|[改换]用)|改由|[换切级][到成为回]了? ?[a-z]){_DONE_ZH}",
    "^[^，,我你]{2,12}用 ?[a-z][^，,]*重写了",
    "^[^，,我你]{0,12}(?:不再?用|弃用) ?[a-z][^，,]*了?[，,] ?(?:现在|都|统一)?(?:改|换)?[用成]",
)
_TODAY = any_of(r"(?<!for )(?<!until )\btoday\b", "今天(?!先)")


def lasting_statements(text: str) -> tuple[str, ...]:
    """The sentences, verbatim, in which the user states a lasting fact, decision, preference or rule."""
    found = list(dict.fromkeys(sentence for sentence in own_sentences(text) if _lasts(sentence)))
    half = MAX_STATEMENTS // 2
    return tuple(found if len(found) <= MAX_STATEMENTS else found[:half] + found[-half:])


def own_sentences(text: str) -> Iterator[str]:
    fenced = introduced = False
    start = 0
    text = text.rstrip()
    for line in text.split("\n"):
        end = start + len(line) + 1
        # After a long paste people often go on without a blank line.
        introduced = introduced and not end > len(text) > _EDGE
        if line.lstrip().startswith(("```", "~~~")):
            fenced = not fenced if line.count("```") < 2 else fenced
            introduced = False
        elif not line.strip():
            introduced = False
        elif not (fenced or introduced) and (start < _EDGE or end > len(text) - _EDGE):
            yield from _line_sentences(line)
            introduced = bool(_INTRODUCES_PASTE.search(line[-80:]))
        start = end


_INTRODUCES_PASTE = any_of(
    r"(?:\b(?:says?|said|wrote|logs?|output|error|trace\w*|readme|docs?|message|text|email"
    r"|translate|summari[sz]e|this)\b"
    r"|日志|输出|报错|文档|翻译|总结|写着|写道|如下|这段)[^.。]{0,30}[:：]\s*$"
)


def _line_sentences(line: str) -> list[str]:
    if len(line) > 2 * _EDGE:
        return sentences(line[:_EDGE])[:-1] + sentences(line[-_EDGE:])[1:]
    pasted = line.startswith(("    ", "\t")) or line.lstrip().startswith((">", "#", "//", "/*", "$ ", "[", "|", "+"))
    if pasted:
        return []
    # A quotation of several sentences is cut with them, so no one of them shows that it is quoted.
    masked = INLINE.sub(lambda quoted: "\0" if len(sentences(quoted[0])) > 1 else quoted[0], line)
    return [sentence for sentence in sentences(masked) if "\0" not in sentence]


def _lasts(sentence: str) -> bool:
    if not 8 <= text_length(sentence) <= MAX_SENTENCE_LENGTH:
        return False
    core = core_of(sentence)
    changed = bool(_CHANGE.search(core))
    if QUESTION.search(core) or _NOT_PROSE.search(core) or PASSING.search(_TODAY.sub("", core) if changed else core):
        return False
    if REMEMBER.search(core):
        return _length(REMEMBER.sub("", core)) > 2 and not core.endswith((":", "："))
    if _UNSURE.search(core) or _POINTING.search(core):
        return False
    if states_rule(core):
        return _length(core) > 1
    if changed or _DECISION.search(core):
        claim = re.split(r"\bbecause\b|因为|instead of", core)[0]
        return not (_TROUBLE.search(claim) or _SMALL_EDIT.search(claim))
    signs = (_TROUBLE, _TASK, _OBSERVATION)
    return _length(core) > 2 and bool(_FACT.search(core)) and not any(sign.search(core) for sign in signs)


def _length(core: str) -> int:
    return len(re.findall(f"[{HAN}]{{1,2}}|[a-zA-Z0-9]+", core))

"""Reads the user's own words: what is meant to last, and whether the last result was turned down.

A sentence is lifted only if it has a known form of stating something lasting and no sign of anything else.
A missed fact costs little, since the turn is kept as an episode anyway.
"""

import re
from collections.abc import Iterator

from pipeline.text import HAN, sentences, weight

MAX_STATEMENTS = 8
_MAX_SENTENCE_WEIGHT = 300
# Of a long message only the ends are the user's own words; the middle is pasted.
_EDGE = 3000


def _any_of(*forms: str) -> re.Pattern[str]:
    # With ASCII word boundaries, a Latin word ends where Chinese begins.
    return re.compile("|".join(forms), re.I | re.A)


_OPENER = _any_of(
    r"^(?:(?:[-*•]|\d+[.)、])\s*"
    r"|(?:ok(?:ay)?|no|yes|yeah|stop|wait|also|and|but|so|oh|btw|by the way|fyi|actually|please|thanks|great|again"
    r"|note(?: that)?|just so you know|for the record|heads up|one more thing|correction|important)\b[\s,:;!.—-]*"
    r"|(?:好的|好|对了|另外|还有|顺便说一下|顺便说一句|注意|其实|不对|停|等等|请|麻烦|嗯|谢谢)[\s，,：:！!]*)+"
)
_NOT_PROSE = _any_of(
    r"^(?:[>$#/|+@<\[{\"“「]|\d{2,4}[-:/]\d|at \S+ ?\(|\w*(?:error|exception|warning|warn|info|debug|fatal|hint"
    r"|err)\b[:!\] ]\s*[^a-z ])",
    r"^\w*(?:error|exception|warning|fatal|hint|usage|todo|user|assistant|system):|^npm (?:err|warn)"
    r"|(?-i:^(?:INFO|WARN|ERROR|DEBUG))",
    r"[{};]$|=>|==|\w\(.*\)[:;]?$| = |\S\s{3,}\S",
)
_INLINE = re.compile(r"`[^`]*`|\"[^\"]*\"|“[^”]*”|「[^」]*」")
_QUESTION = _any_of(
    r"[?？]|^(?:what|why|how|which|who|where|is|are|does|did|can|could|would|should|shall|do (?:we|you|i))\b",
    r", (?:what|why|how|where) (?:do|does|is|are|can|should)\b",
    r"[吗呢么][。！!]?$|为什么|为啥|怎么|如何|什么|哪|是否|多少|(.)不\1|有没有",
)
_PASSING = _any_of(
    r"\b(?:for (?:now|the moment|the time being|today)|this (?:time|once)|just once|right now"
    r"|at the moment|today|tonight"
    r"|tomorrow|temporar(?:il)?y(?! files)|yet|until|never ?mind|current (?:impl\w+|code)"
    r"|i'm (?:trying|working|getting)"
    r"|(?:in|for) this (?:case|one|pr|task|commit|change|session"
    r"|conversation|chat|run|step|test|function|file|example|branch))\b",
    "这次|本次|这回|这一次|暂时|暂且|临时(?!文件|目录)|今天|今晚|明天|先不|先别|先用|眼下|刚才|待会|一会|以后再",
)
_UNSURE = _any_of(
    r"\b(?:maybe|perhaps|might|could|would|probably|suppose|imagine|assum\w+|what if|wonder\w*"
    r"|not sure|seems?|looks like"
    r"|i (?:think|guess|thought|wish|hope)|considering|thinking|used to|says?|said|claims?|according to|whether)\b",
    r"^(?:if|say|let's say)\b(?!.*\b(?:always|never)\b)",
    "也许|可能|或许|大概|好像|似乎|假如|假设|要是|万一|不确定|不知道|考虑|我猜|我觉得|据说|听说|他说"
    "|她说|写着|上说|里说|试试",
    "^如果(?!.*(?:一律|永远|总是))",
)
_TROUBLE = _any_of(
    r"\b(?:fail(?:s|ed|ing)|broken?|breaks|crash\w*|hangs?|throws?|wrong|bug|stuck|slow|flaky"
    r"|missing|empty|down|red|still"
    r"|error|undefined|null|weird|again|times out|but|instead of|(?:does|is|did|are|wo|ca)(?:n't| not)|forg[eo]t)\b",
    "报错|出错|失败|崩|挂了|卡住|卡死|不对|不行|不生效|有问题|异常|超时了|坏了|还是|太慢|很慢|不了|不上|不到|但"
    "|却|忘|为空|空白|空的|错的|bug",
)
_POINTING = _any_of(
    r"^i (?:just )?switched .*\bbranch\b",
    r"^(?:it|this|that|these|those|they|there|here|he|she)\b(?! (?:project|repo|repository"
    r"|codebase|team|service|app)\b)",
    r"\b(?:here|below|above|the following|(?:use|prefer|like|want|with|do) (?:it|this|that|them)(?: one)?\W*$"
    r"|the (?:first|second|third|last|next|other|former|latter)\b|option \w\b)|[:：]$",
    "^(?:它|这(?!个?(?:项目|仓库|服务))|那)|这里|下面|上面|如下|这样|第[一二三]个|第[一二三]种|方案[一二三AB]",
)
_TASK = _any_of(
    r"(?:^|[,;] ?(?:so |and )?|\b(?:please|can you|let's|(?:i|we) (?:need|want|have) (?:you )?to) )"
    r"(?:fix|add|write|create|implement|update|change|make|run|check|look|show|tell|explain|find"
    r"|help|refactor|remove|delete"
    r"|rename|move|try|see|review|read|open|debug|generate|install|build|test|deploy|set|use|switch"
    r"|ensure|verify|go|give)\b"
    r"(?! (?:is|are|runs?|uses?|\w+ (?:is|are|live|go))\b)",
    "帮我|帮忙|给我|一下|看看|看下|^(?:把|将|写|加|改|修|删|跑|运行|创建|实现|添加|新增|检查|生成|重构|继续|用"
    "|使用|让|给|在.*[加写])",
)

_ORDERS_WORK = _any_of(
    "[，,](?:查查|查一下|排查|看看|看一下|帮我)",
    r"^(?:write|create|add|implement|build|make) an? ",
    "^(?:帮我)?(?:写|加|做|建|实现|添加|创建)一?个",
)
# How the code behaves at present, which the turn is about to change.
_OBSERVATION = _any_of(
    r"^(?:now|currently|then)\b|\bthen\b|\b(?:uses?|requires|targets|depends on) (?:the|too|so|more|\d+ ?[%gm])",
    r"^(?:\S+ ){0,3}(?:function|method|query|loop|button|line|variable|output|result|response|test"
    r"|page) (?:uses|runs|is)\b",
    "^(?:现在|目前)(?!我们)|显示|函数|返回的|太多",
)

_REMEMBER = _any_of(
    r"^(?:remember|keep in mind|bear in mind|don't forget that|for future reference)\b(?! (?:to"
    r"|when|how|what|the time)\b)",
    r"^(?:decision|rule|convention|policy):",
    "^(?:你要|你得|要)?(?:记住|牢记|记一下|记下)(?!了)|^(?:决定|规则|约定|规范)[:：]",
)
_LASTING = _any_of(
    r"\b(?:from now on|from here on|going forward|as a rule|at all times)\b|^in (?:the )?future\b",
    "(?:^|[，,]|我们|你|咱们)(?:以后|今后|往后)|从现在(?:开始|起)|从今",
)
_RULE = _any_of(
    r"(?:^|[,;:—] ?|\byou (?:should|must) |\bwe (?:should |must )?|\bi )"
    r"(?:always|never|(?:don't|do not) ever)\b(?! (?:[a-z]+(?<![eu])ed|[a-z]+[^su]s|seen|heard|been|had|got"
    r"|get|knew|saw|thought)\b)",
    r"\b(?:must|should) (?:always|never)\b|\b(?:is|are) (?:not allowed|forbidden|banned|off.limits)\b",
    r"^(?:all|every|each|no) [^,]{1,50} (?:must|should|has to|have to|needs?|requires?)\b",
    r"^(?:whenever|every time|each time) you\b|^(?:don't|do not) .*\b(?:ever|any ?more|again|without asking"
    r"|in this (?:repo|project))\b",
    r"^(?:answer|reply|respond|talk to me|speak)(?: to me| only)? in (?-i:[A-Z])\w+\W*$",
    "永远(?:不要|别|不|都|用|要)|一律|千万(?:不要|别)|绝对?不(?:要|能|允许|可以)|严禁|禁止|不允许|不准|不许"
    "|不得(?!不)|任何时候|始终(?:要|用|使用|保持)",
    "^总是|不要再|别再|(?:每次|所有|每个).{0,30}(?:都要|必须|都得|都用|都应)|[前后时](?:都)?(?:必须|务必|一定要"
    "|都要)|统一(?:用|使用|采用)",
    r"^(?:都)?(?:用|使用)[中英]文(?:回答|回复|交流)",
)
_PREFERENCE = _any_of(
    r"\b(?:i|we)(?: really| generally| usually| strongly| much)? (?:prefer|hate|dislike|no longer (?:want|like))\b",
    r"^i(?:'d| would) (?:rather|prefer) you\b",
    r"\bmy preference is\b|^i (?:don't |do not )?like (?!how|what|your|the|it|this|that)",
    "我们?(?:个人)?(?:更|比较|还是|不|不再|一般)?(?:喜欢|偏好|习惯|倾向|讨厌)(?!你|这|那)",
)
_DECISION = _any_of(
    r"\b(?:we|i|the team)(?:'ve| have| has)?(?: just| finally| already| recently| now)? (?:(?:decided"
    r"|agreed) (?:to|on|that|against)"
    r"|settled on|standardi[sz]ed on|(?:switched|migrated) (?:\S+ ){0,3}(?:to|from)|stopped using|no longer"
    r"|(?:don't|do not) use)\b",
    r"\bwe(?:'ve| have)?(?: just| finally| already| recently)? (?:(?:moved|upgraded) (?:\S+ ){0,3}(?:to"
    r"|from|off)|chose|adopted"
    r"|replaced|dropped|went with)\b",
    r"\b(?:we(?:'re| are|'ll| will)|let's) (?:go(?:ing)? with|stick(?:ing)? (?:with|to)|standardi[sz]e on"
    r"|switching to|moving to)\b",
    "(?:我们|咱们|团队|项目).{0,12}(?:决定|改用|迁移到|迁到|切换到|换成|换到|升级到|不再|弃用|选了|选定"
    "|不用.{1,20}了)|^(?:最终|已经)?(?:决定|确定)(?:用|使用|采用)",
    "^我不再",
)
_SETTING = (
    r"port|branch|database|db|version|timeout|limit|url|host|endpoint|region|name|manager"
    r"|framework|language|stack|license"
    r"|licence|convention|policy|runner|linter|formatter|registry|bucket|domain|time ?zone|owner|lead"
    r"|directory|folder|command"
)
_SUBJECT = r"^(?:(?:in|for|on) [^,]{1,40}, )?(?:(?!(?:i|you|we|when|after|if|to|that|which|it|and)\b)[\w./'-]+ ){1,6}"
_FACT = _any_of(
    r"^we(?:'re| are) on (?-i:[A-Z])\w+ \d|^our team \w+s (?:every|on|with)\b",
    r"^(?:我们|咱们|团队).{0,4}每(?:天|周|月)|^[^，,]{2,12}保留 ?[\d一二两三四五六七八九十]+ ?个?[天周月年]",
    r"^(?:(?:in|for|on) [^,]{1,40},? )?we(?: only| now| also| all| mostly| usually)?(?: use|(?:'re"
    r"| are) using| deploy| host"
    r"| store| keep| follow| target| support| release| ship| run| write| pin| require| squash| manage| build with)\b",
    r"^i (?:only |usually |mostly )?(?:use|work (?:on|in|with|at))\b|^my (?:name|time ?zone|editor"
    r"|shell|os) is\b|^call me\b",
    rf"{_SUBJECT}(?:listens? on|runs? on|uses|lives? (?:in|at|under)|defaults to|requires|targets|deploys to|depends on"
    r"|(?:has )?(?:moved|switched|migrated) (?:to|from)|(?:runs?|go(?:es)? out|happens?) (?:every|nightly|daily|weekly)"
    r"|(?:is|are) (?:now )?(?:written in|hosted|deployed (?:on|to|with|via)|stored|kept|located"
    r"|managed|owned by|maintained by"
    r"|pinned|licensed|built (?:with|on)|generated (?:by|from)|deprecated|on port))\b",
    rf"^(?:our [\w -]{{1,30}}|{_SUBJECT[1:]}(?:{_SETTING})) is (?:now )?(?:(?-i:[A-Z])|\d|`"
    rf"|\S+\W*$(?<!ing)(?<!ed)(?<!ing\.)(?<!ed\.)|at |called )",
    "^(?:我们|咱们|本项目|这个项目|这个仓库|项目|团队|公司)[^，,]{0,16}?(?:使用|采用|用(?![户例])|基于|部署在|托管在)",
    "^[^，,]{2,24}?(?:监听|部署在|托管在|运行在|跑在|存放在|保存在|存储在|都放在|位于|用的是|使用的是|采用|默认(?:是"
    "|为|用|使用)|由.{1,12}(?:负责|维护))",
    r"^[^，,]{0,20}(?:端口|分支|数据库|版本|时间|上限|地址|域名|框架|语言|管理器|负责人|时区|目录"
    r"|命令)号?(?:现在)?(?:是|为|改成了|改为了|换成了)",
    r"^[^，,我你]{2,12}?(?<![调引作应费通复试启禁没不])(?:使用|用) ?[a-z][\w. +#-]*(?:编写|开发)?。?$|^我叫|^叫我",
    "^[^，,把将]{2,20}(?:迁移到|迁到|切换到|换成|改用)(?:了.+|.+了。?$)",
)
_STANDING_FORM = _any_of(
    r"^(?:don't|do not|avoid|prefer|use|keep|answer|reply|respond|write|ask|be|call me|only"
    r"|stop using)\b(?! (?:of|is|are|in mind)\b)",
    r"^(?:before|after|when|whenever) [^,]+, (?:run|ask|use|add|update|check)\b|\byou (?:must|should)\b"
    r"|\bmust(?: not)? be\b|\bmust not\b",
    "^(?:不要|别|勿|避免|务必|必须|优先|尽量|只用|用|使用|回答|回复|叫我)|必须",
)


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


_INTRODUCES_PASTE = _any_of(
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
    masked = _INLINE.sub(lambda quoted: "\0" if len(sentences(quoted[0])) > 1 else quoted[0], line)
    return [sentence for sentence in sentences(masked) if "\0" not in sentence]


def _core(sentence: str) -> str:
    """What the sentence itself says, less its opening words and what it quotes."""
    return _OPENER.sub("", _INLINE.sub("X", sentence.replace("’", "'")).strip("\ufeff *"))


def _lasts(sentence: str) -> bool:
    if not 8 <= weight(sentence) <= _MAX_SENTENCE_WEIGHT:
        return False
    core = _core(sentence)
    if any(sign.search(core) for sign in (_QUESTION, _PASSING, _NOT_PROSE)) or _too_short(core):
        return False
    if _REMEMBER.search(core):
        return not _too_short(_REMEMBER.sub("", core)) and not core.endswith((":", "："))
    if _UNSURE.search(core) or _POINTING.search(core):
        return False
    if _LASTING.search(core) or _RULE.search(core) or _PREFERENCE.search(core):
        return not _COMPLAINT.search(core) and not _ORDERS_WORK.search(core)
    if _DECISION.search(core):
        return not _TROUBLE.search(re.split(r"\bbecause\b|因为|instead of", core)[0])
    return bool(_FACT.search(core)) and not any(sign.search(core) for sign in (_TROUBLE, _TASK, _OBSERVATION))


_COMPLAINT = _any_of(
    r"\bi (?:always|never) (?!use|want|prefer|write|like|run|commit|work)",
    r"\bwe (?:always|never) (?:see|have|forget|hit|end up|manage|said|did|understand)\b|\bbut (?:it|the)\b",
    "^总是.*(?:报|失败|出错|超时|提示|卡)|被禁止|(?:提示|显示|报错).*(?:禁止|不允许)|一律(?:返回|报)",
)


def _too_short(core: str) -> bool:
    return len(re.findall(f"[{HAN}]{{1,2}}|[a-zA-Z0-9]+", core)) < 3 - bool(_RULE.match(core))


def is_standing(sentence: str) -> bool:
    """Whether this tells the assistant how to work in general, as against stating a fact."""
    if weight(sentence) > 2 * _MAX_SENTENCE_WEIGHT:
        return False
    return any(_stands(_core(part)) for part in sentences(sentence))


def _stands(core: str) -> bool:
    core = _OPENER.sub("", re.sub(r"^(?: that| to)?[\s:：,，]*", "", _REMEMBER.sub("", core)))
    if _QUESTION.search(core) or _PASSING.search(core) or _COMPLAINT.search(core):
        return False
    return any(form.search(core) for form in (_LASTING, _RULE, _PREFERENCE, _STANDING_FORM))


_REJECTION = _any_of(
    r"^(?:wrong|incorrect)[.!]*$|^nope[.!]*$|^nope\W+(?:same|still)|^(?:no|nope)[,.!] *(?:that|this"
    r"|it|not)\b(?!(?:'s| is)? (?:fine|ok|good|all"
    r"|enough|right|great|works|needed|now|yet))",
    r"^(?:(?:it|that|this)(?:'s| is| was) (?:all |just |completely |totally )?)?(?:wrong|incorrect|not (?:right"
    r"|correct|it|fixed)|worse)\b(?! \w+ (?:is|are|in|on)\b)",
    r"\bstill (?:broken|fail\w*|wrong|crash\w*|not (?:work|fix|right|pass)\w*|(?:does|is)(?:n't| not) \w+|happen\w*"
    r"|errors?|erroring|throw\w*|hang\w*|red"
    r"|(?:get|see)\w* (?:the|an?|that) (?:same|error)|the same|there[.!]*$)\b",
    r"^(?:(?:it|that|this|your \w+|the (?:fix|change|patch)) )?(?:did|does)(?:n't| not) (?:work|help|fix|solve)\b",
    r"\b(?:revert|undo|roll back) (?:it|that|this|those|your|what you)\b(?! (?:commit|migration|release|if)\b)"
    r"|\b(?:roll|put|change) (?:it|that) back\b|^(?:revert|undo)\W*$",
    r"\bnot what i (?:asked|wanted|meant)\b|\b(?:you|that|your \w+) (?:just )?(?:broke|made (?:it|things) worse"
    r"|misunderstood)\b|^same (?:error|problem|issue)\b(?! in)|^no luck\b",
    r"^(?:这|这个|这样|你这|完全|还是)?(?:不对|不行|错了|没用)(?:[啊呀吧哦的]?(?:[\s，,。.！!？?]|$))|^不是这样"
    r"|不是我(?:想)?要的|不是这个意思|你?(?:理解|搞|弄|改)错.{0,4}了|改坏了|更糟了",
    "(?:还是|仍然|依然|依旧|照样)(?:不行|不对|没用|报|失败|出错|有问题|一样|老样子|崩|不能|不通过|没|错|挂|同样"
    "|[跑起连打]不)|问题(?:还在|依旧|仍然|依然)",
    r"^(?:还)?没(?:有)?(?:修好|解决|效果)|改回去|改回来|退回去|(?:撤销|回滚|撤回|还原)(?:掉|吧|刚才|你的"
    r"|这次|这个修改|[。！!]*$)",
)
_NOT_MEANT = _any_of(
    r"\b(?:if|unless|whether|in case|when|how|(?:don't|do not|no need to) (?:revert|undo|roll))\b|^(?:is|does"
    r"|are)\b|\b(?:i was|my bad)\b",
    "如果|要是|万一|是否|是不是|怎么(?:撤|回滚)|如何|(?:不要|不用|别)(?:撤|回滚|改回)|我(?:理解|搞|弄"
    "|改)错|吗|支持|实现|添加",
)
_PRAISE = _any_of(
    r"^(?:thanks|thank you|great|perfect|nice|(?:that|it) work(?:s|ed))\b(?!.{0,3}but\b)",
    "^(?:可以了|好了|很好|不错|搞定)",
)


def rejects(text: str) -> bool:
    """Whether this message turns down the previous turn's result. People say so at once, so only its start is read."""
    opening = text[:400].partition("```")[0].replace("’", "'").strip("\ufeff \r\n")
    if _PRAISE.search(opening):
        return False
    parts = (_INLINE.sub("X", part) for part in sentences(opening)[:2])
    return any(
        (_REJECTION.search(part) or _REJECTION.search(_OPENER.sub("", part))) and not _NOT_MEANT.search(part)
        for part in parts
    )

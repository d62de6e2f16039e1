"""Tells a rule for how to work from a demand on one task.

A standing rule opens every conversation, so a false one costs most. "Always" and "以后" make a rule by themselves.
"Must", "don't" and "禁止" are as common in tasks and bug reports, so they count only when said of a working practice.
"""

import re

from pipeline.language.wording import MAX_SENTENCE_LENGTH, OPENER, PASSING, QUESTION, REMEMBER, any_of, core_of
from pipeline.text import sentences, text_length

_TOLD = (
    r"(?:^|[,;:—] ?|\b(?:you|we) (?:should |must )?|\bi |\b(?:you|remember|sure|try) to |\bplease "
    r"|^make sure (?:that )?you )"
)
_FOR_GOOD = any_of(
    r"\b(?:from now on|from here on|going forward|as a rule|under no circumstances)\b|^in (?:the )?future\b",
    rf"{_TOLD}(?:always|never|(?:don't|do not) ever)\b(?! (?:[a-z]+(?<![eu])ed|[a-z]+[^su]s|[a-z]{{3,}}ing|seen|heard"
    r"|been|had|got|get|knew|saw|thought|the|an?|null|true|false)\b)",
    r"^(?:whenever|every time|each time|any ?time) you\b|^stop using (?!(?:th(?:e|is|at|em)|it|my|so|too|an?)\b)",
    r"^(?:don't|do not) (?!.*\b(?:it|th(?:e|is|at|em))\b).*\b(?:any ?more|again)\b",
    r"^(?:don't|do not) .*\b(?:ever|without (?:asking|my)|unless i|in this (?:repo|project|codebase))\b",
    r"^(?:ask|check with|tell) me (?:first )?before \w+ing\b",
    r"^(?:answer|reply|respond|talk to me|speak)(?: to me| only)? in (?-i:[A-Z])\w+\W*$",
    "(?:^|[，,]|我们|你|咱们|记得)(?:以后|今后|往后)(?!可以|会|有|要是|的|还)|从现在(?:开始|起)|从今",
    "(?:^|[，,你]|我们)(?:永远(?:都|也)?(?:不要|别|不能|不许|不准|不得|用|要|先|必须)|始终(?:要|用|保持)"
    "|(?:始终|总是)使用|(?:千万|绝对)(?:不要|别)(?!忘)|一律(?:不要|别|用|使用)|(?:不要|别)再[动碰用])",
    r"(?:统一|一律)(?:用|使用|采用) ?[a-z]|^(?:禁止|严禁|不允许|不准|不许)(?:使用|用) ?[a-z]",
    r"^(?:都)?(?:用|使用)[中英]文(?:回答|回复|交流)",
)
_PREFERENCE = any_of(
    r"\b(?:i|we)(?: really| generally| usually| strongly| much| now)? (?:prefer|no longer (?:want|like))\b"
    r"(?! (?:th(?:e|is|at|ese|ose)|your|it)\b)",
    r"^i(?:'d| would) (?:rather|prefer) you\b|\bmy preference is\b",
    "我们?(?:个人|现在)?(?:更|比较|还是|不|不再|一般)?(?:喜欢|偏好|习惯|倾向)(?!你|这|那|了)|我们?不想再用(?!这|那)",
)
_DEMAND = any_of(
    r"\b(?:must|should|ha(?:s|ve) to|(?:is|are) (?:not allowed|forbidden|banned|off.limits))\b",
    r"^(?:all|every|each) .*\b(?:needs?|requires?)\b|\bat all times\b",
    r"^(?:don't|do not|avoid|no|stop) (?!(?:\w+ )?(?:th(?:e|is|at|ese|ose)|it)\b)",
    r"^(?:before|after|when) (?:you )?\w+[^,]{0,30}, \w|\b(?:before|after) (?:every|each|any)\b",
    r"^i (?:really )?(?:hate|dislike|(?:don't |do not )?like|(?:don't|do not) want) (?!how|what|your|the|it|this|that)",
    "必须|务必|一定要|都要|都得|都应|都用|一律|统一(?:用|使用|采用|放)|禁止|严禁|不允许|不准(?!确)|不许|不得(?!不)"
    "|不要|绝对?不|(?:^|[，,])别|我讨厌|^每次|[前后]要",
)
_PRACTICE = any_of(
    # These also name parts of an application, so they count only in a ban or a liking.
    r"^(?:don't|do not|avoid|stop|no|i) .*\b(?<!\bthe )(?:comments|tabs|imports|exports|dependencies|migrations|answers"
    r"|replies|summaries|emojis?|credentials)\b",
    r"^(?:all|every) (?:migration|import|dependenc)\w+ must\b|^comments .* in (?:english|chinese)\b",
    r"\b(?:commit (?:messages?|titles?|subjects?)|commits|prs|pull requests|(?:every|each) (?:commit|pr|pull request)"
    r"|(?:branch|variable|function|class|test) names|(?:code|inline) comments|docstrings?|type (?:hints|annotations)"
    r"|semicolons|indentation|secrets|new code|generated (?:code|files)|global variables|magic numbers|explanations"
    r"|changelog|force.push\w*|(?:to|on|into) (?:main|master)|(?:have|has|with|needs?) (?:an? )?(?:unit )?tests?"
    r"|before (?:you |every |each |any )?(?:commit|push|merg|releas|open)\w*)\b",
    "提交(?:信息|说明|记录|消息)|注释|写(?:文档|单元测试|单测|测试)|(?:变量|函数|分支)名|命名|类型(?:注解|标注)|缩进"
    "|分号|表情|密钥|生成的(?:代码|文件)|新代码|全局变量|魔法数字|硬编码|强推|[到往在推]主分支"
    "|(?:生产|线上)(?:数据)?库|^回答|^回复时"
    r"|[中英]文(?:回答|回复)|废话|解释|(?:提交|合并|推送|发版|commit|push)(?:代码)? ?之?前|改完|(?:引入|新增|加新?)依赖"
    r"|(?:推|提交|push|合并|往|在)[到至 ]*(?:main|master)|\bpr\b(?= ?(?:必须|都|的?标题|的?描述))",
)
_ONE_THING = any_of(
    r"^the |\bmust have \w+(?:ed|en)\b|\b(?:this|that|these|those)\b(?! (?:repo|project|codebase))"
    r"|\w\.[a-z]{2,4}\b(?<!\.log)|\b(?:broken|failing|fails)\b",
    "[这那](?!个?(?:项目|仓库))|报错|失败|[错少漏]了|不要[^，,]*了(?:[，,。]|$)|吧",
    r"\b(?:page|button|form|modal|dialog|screen|sidebar|users?)\b|页面|按钮|表单|弹窗|输入框|订单|用户",
)
_NO_RULE = any_of(
    # Complaints
    r"\bi (?:always|never) (?!use|want|prefer|write|like|run|commit|work)"
    r"|\byou (?:always|never) (?:forget|do|get|miss)",
    r"\bwe (?:always|never) (?:see|have|forget|hit|end up|manage|said|did|understand)\b|\bbut (?:it|the)\b",
    r"\bshould (?:be (?:fine|ok|done|fixed|there)|have \w+(?:ed|en)|pass|work)\b(?! before)|^no \w+ (?:are|were|is)\b",
    "^总是.*(?:报|失败|出错|超时|提示|卡)|被禁止|(?:提示|显示|报错|返回).*(?:禁止|不允许|必须)|一律(?:返回|报)"
    "|但是?现在|(?:都会|就会?|都)(?:报错|失败|崩|卡|白屏)",
    # A rule that doesn't say what it is about can't be followed later.
    r"\b(?:do|say|try|use) (?:it|that|this)(?: (?:again|any ?more))?\W*$|\bhappens? again\b",
    "(?:^|[，,]再?)[^，,]{0,6}(?<!以后都)[这那][样么]|^以后都这样|这种[事错]|(?:注意|小心)一?[点些]",
    # Work that is ordered
    r"^(?:write|create|add|implement|build|make) an? |^(?:fix|refactor|rewrite|investigate)\b",
    "[，,](?:查查|查一下|排查|看看|看一下|帮我|改一下|修|加一?个)|^(?:帮我|给|把|修复|实现|添加|新增|重构)"
    "|^(?:写|加|做|建|创建)一?个",
)
_COMMAND = any_of(
    r"^(?:don't|do not|avoid|prefer|use|keep|answer|reply|respond|write|ask|be|call me|only)\b"
    r"(?! (?:of|is|are|in mind)\b)",
    r"^(?:before|after|when|whenever) [^,]+, (?:run|ask|use|add|update|check)\b|\byou (?:must|should)\b"
    r"|\bmust(?: not)? be\b|\bmust not\b|\b(?:must|should) (?:always|never)\b",
    "^(?:不要|别|勿|避免|务必|优先|尽量|只用|用(?!户)|使用|回答|回复|叫我|禁止|严禁|不允许)|必须|一定要|都[要用]"
    "|绝对?不",
)


def states_rule(core: str) -> bool:
    """Whether these words, met in passing, lay down a rule or a preference."""
    general = _FOR_GOOD.search(core) or _PREFERENCE.search(core)
    meant = general or (_DEMAND.search(core) and _PRACTICE.search(core) and not _ONE_THING.search(core))
    return bool(meant) and not _NO_RULE.search(core)


def is_standing(sentence: str) -> bool:
    """Whether something already meant to last tells the assistant how to work, as against stating a fact."""
    if text_length(sentence) > 2 * MAX_SENTENCE_LENGTH:
        return False
    return any(_stands(core_of(part)) for part in sentences(sentence))


def _stands(core: str) -> bool:
    core = OPENER.sub("", re.sub(r"^(?: that| to)?[\s:：,，]*", "", REMEMBER.sub("", core)))
    if QUESTION.search(core) or PASSING.search(core):
        return False
    return states_rule(core) or bool(_COMMAND.search(core) and not _NO_RULE.search(core))

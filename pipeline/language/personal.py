"""Tells a preference that is about the user, and may hold in any project, from a fact about this one."""

import re

_PERSONAL = re.compile(
    r"\bI(?:'d| would)?(?: \w+ly| always| never| don't)? (?:prefer|like|dislike|hate|rather)\b|\bcall me\b"
    r"|\bmy (?:name|time ?zone|editor|shell) is\b|\b(?:answer|reply|respond|talk)(?: to)?(?: me)? in [A-Z]\w+"
    r"|我(?:个人|一般|比较|更|不)*(?:喜欢|偏好|习惯|讨厌)|^我叫|叫我|用(?:中文|英文|英语)(?:回答|回复|交流)",
    re.IGNORECASE,
)
_LOCAL = re.compile(
    r"\b(?:this|our) (?:project|repo\w*|codebase)\b|\bhere\b|(?:本|这个)(?:项目|仓库)|这里", re.IGNORECASE
)
_LONGEST = 400


def is_personal(text: str) -> bool:
    return len(text) <= _LONGEST and bool(_PERSONAL.search(text)) and not _LOCAL.search(text)

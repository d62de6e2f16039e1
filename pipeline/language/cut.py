"""Cuts a long turn down to the parts most likely to matter later."""

import re

GAP = "\n[…]\n"
TROUBLE = re.compile(
    r"error|exception|fatal|panic|fail|denied|refused|cannot|can't|unable|not found|no such|missing|err!"
    r"|错误|失败|异常|报错|无法|找不到",
    re.I,
)
_CONCLUSION = re.compile(
    r"because|cause|decid|decision|fixed|solution|instead|must|原因|因为|决定|解决|改用|必须", re.I
)
_PASSAGE = re.compile(r"(?:[^\n。.]|\.(?! )){1,300}[。.]?")
_NUMBER = re.compile(r"\d+")


def share(first: str, second: str, most: int) -> tuple[str, str]:
    """Each gets half of the room, and whatever the other leaves."""
    first = cut(first, max(most // 2, most - len(second)))
    return first, cut(second, most - len(first))


def cut(text: str, most: int) -> str:
    """The beginning, the end (where people put the point), and the telling lines between them."""
    if len(text) <= most:
        return text
    room = most - 2 * len(GAP)
    if room <= 0:
        return text[len(text) - most :]
    head = text[: room // 4]
    middle = _telling(text[len(head) : -(room // 2) or None], room // 4)
    tail = text[len(text) - (room - len(head) - len(middle)) :]
    return GAP.join(part for part in (head, middle, tail) if part)


def _telling(text: str, room: int) -> str:
    # A log repeats a line with other numbers in it.
    passages = list({_NUMBER.sub("", passage): passage.strip() for passage in _PASSAGE.findall(text)}.values())
    chosen: set[int] = set()
    for pattern in (_CONCLUSION, TROUBLE):
        for index, passage in enumerate(passages):
            if index not in chosen and len(passage) < room and pattern.search(passage):
                chosen.add(index)
                room -= len(passage) + 1
    return "\n".join(passages[index] for index in sorted(chosen))

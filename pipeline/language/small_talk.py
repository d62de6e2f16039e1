"""Knows a message that only greets, thanks, agrees or says to go on."""

import re

LONGEST = 120

_ENGLISH = """
    a afternoon again agreed ahead all alright am and appreciate appreciated are awesome bye can carry cheers continue
    cool correct day do doing done evening everyone excellent exactly fine for go going good goodbye got great haha
    have hello help helpful here hey hi how i is it it's its job just k keep later left let's lgtm lol looks lot makes
    many me morning much next nice night no nope now of off oh ok okay on perfect please pls proceed really resume
    retry right s see sense so sounds step sure thank thanks that that's the there this thx to today tomorrow try ty
    understood up very was we well what's where with wonderful work worked works wow yeah yep yes you your yup
"""
_CHINESE = """
    你好 您好 大家好 早上好 上午好 中午好 下午好 晚上好 早安 晚安 哈喽 嗨 在吗 再见 拜拜 明天见 谢谢 謝謝 多谢
    感谢 非常 十分 辛苦 麻烦 帮助 帮忙 继续 繼續 接着 往下 下一步 开始 执行 重试 再试 一次 一下 可以 没问题 没错
    没事 不错 收到 明白 知道 了解 懂 同意 确认 就这样 就这么 这样 今天 先 到这里 完美 厉害 搞定 干得 做得 漂亮
    太 很 真 棒 好 行 对 是 嗯 哦 噢 哈 请 你 您 我 做 干 办 来 那 的 了 吧 啊 呀 啦 呢 哟 嘛 吗 早
"""
_WORDS = frozenset(_ENGLISH.split()) | frozenset(_CHINESE.split())
_TOKEN = re.compile("|".join(sorted(_CHINESE.split(), key=len, reverse=True)) + r"|[a-z]+(?:'[a-z]+)?|\w")


def is_small_talk(text: str) -> bool:
    return len(text) <= LONGEST and _WORDS.issuperset(_TOKEN.findall(text.lower().replace("’", "'")))

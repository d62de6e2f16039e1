"""Takes secrets out of text, and leaves hashes, placeholders and ordinary code. Best effort, in linear time.

A secret is known by its shape or by the name beside it. Randomness alone would take commit hashes and ids too.
"""

import re
from collections.abc import Callable
from typing import NamedTuple

MARK = "[REDACTED]"

_WORD = r"[A-Za-z0-9_-]"
# Printable ASCII, less what usually closes a value. Chinese text runs on after one without a space.
_BARE = r"[!#-&(-+\--:<-\[\]-_a-~]"
_QUOTED = r"""(?P<quote>\\?["'`]|[“‘「])(?P<quoted>(?:(?!(?P=quote))[^\n”’」]){1,2048}+)(?:(?P=quote)|[”’」])"""
_VALUE = rf"""(?:{_QUOTED}|["'`]?(?P<secret>(?:{_BARE}|[,;](?![\w-]{{1,40}}=)(?={_BARE}))++))"""
_PASSWORD = r"pass(?:word|wd|phrase)|(?<![a-z])(?:pwd|(?<=_)pass)|密码|密碼|口令"
_KEY = (
    r"secret(?:[_ -]?key(?:_base)?)?|token|credentials?|(?<=_)auth|密钥|秘钥|密鑰|金鑰|令牌|私钥|授权码"
    r"|(?:api|access|private|account|app|auth|client|signing|encryption|master|license|subscription)[_ -]?key"
    r"|(?-i:(?<=[A-Z]_)KEY)|client-key-data"
)
_NAME = rf"(?:(?P<password>{_PASSWORD})|{_KEY})"
_IS = (
    r"(?: (?:for|of|on)(?: [\w.@-]{1,40}){1,4}?)? (?:is now|is|was|to):? "
    r"| ?(?:现在|已经?|就|还)?(?:[改换设重][置]?[为成]了?|是|为|為)[:：]? ?"
)
_HARMLESS_KEYS = ("cache", "primary", "foreign", "public", "idempotency", "partition", "object", "host")
_NAME_HINTS = ("pass", "pwd", "secret", "token", "credential", "_auth", "key", "密", "令", "钥", "鑰", "授权码")

_SHAPES = {
    "sk-": rf"sk-(?={_WORD}{{0,80}}\d){_WORD}{{20,}}",
    "k_live_": r"[sr]k_live_[A-Za-z0-9]{16,}",
    "k_test_": r"[sr]k_test_[A-Za-z0-9]{16,}",
    **{f"gh{kind}_": rf"gh{kind}_[A-Za-z0-9]{{20,}}" for kind in "pousr"},
    **{start: rf"{start}{_WORD}{{20,}}" for start in ("github_pat_", "glpat-", "GOCSPX-", "whsec_", "pypi-AgE")},
    **{start: rf"{start}[A-Za-z0-9]{{30,}}" for start in ("hf_", "npm_", "gsk_", "xai-", "shpat_", "dop_v1_", "AKID")},
    **{start: rf"{start}[A-Z0-9]{{16}}(?![A-Za-z0-9])" for start in ("AKIA", "ASIA")},
    **{start: rf"{start}{_WORD}{{30,}}" for start in ("AIza", "AGE-SECRET-KEY-")},
    "LTAI": r"LTAI[A-Za-z0-9]{12,}",
    "xox": r"xox[a-z]-[A-Za-z0-9-]{10,}",
    "xapp-": r"xapp-\d[A-Za-z0-9-]{10,}",
    "ya29.": rf"ya29\.{_WORD}{{20,}}",
    "SG.": rf"SG\.{_WORD}{{16,}}+\.{_WORD}{{16,}}",
    "eyJ": rf"eyJ{_WORD}{{8,}}+\.{_WORD}{{8,}}+\.{_WORD}*",
}

_PLACEHOLDER = re.compile(
    r"\[REDACTED|<[^>]*>$|<[A-Za-z_ -]*$|\{\{|\{[\w.\[\]'\"]*\}$"
    r"|\$[{(]|\$(?:[A-Z_][A-Z0-9_]*|[a-z_]+|\d|env:\w+)$|%\(?\w+\)?[%s]?$"
    r"|(?i:(?:[a-z]+[_-])*(?:[x*•._-]+|x{4}.*)$|your[_ -]|.*[_-]here$|(?:none|null|nil|true|false|undefined)$"
    r"|(?:(?:my|the|some|new|old|test|fake|dummy|example)[_ -]?)?(?:pass(?:word|wd)?|pwd|secret|token|(?:api.?)?key)$)"
)
_CODE = re.compile(r"[A-Za-z_][\w.:]*(?:[(\[<]|->)|[A-Za-z_]+\??(?:\.[A-Za-z_]\w*\??)+[)\]}!]*$|[(\[{]|[~.]*/[\w.]+/")
# Passwords have brackets too. Unlike calls, they go on after one, hold stray symbols, or hold only a year.
_NOT_CODE = re.compile(
    r"[)\]}][A-Za-z0-9@#$^]|[A-Za-z0-9][@#$%^~!]+[A-Za-z0-9)\]]|[@#$%^]$"
    r"|^(?!String|Text|Char|Binary)[A-Z][a-z]+[(\[]\d{4,}[)\]]"
)
_DESCRIPTION = re.compile(
    r"(?i)\w*(?:ed|ing|[ai]ble|ly|ive|al|[ae]nt|ous|less|[ao]ry|crypt|text|where)|(?:in|un)?(?:valid|correct"
    r"|secure|safe|known|set)|wrong|right|empty|blank|strong|simple|random|hidden|stolen|broken|forgotten|unique"
    r"|public|private|static|default|string|enough|different|login|reset|access|continue|proceed|connect|unlock"
    r"|(?:long|short|strong|weak)er"
)
_IDENTIFIER = re.compile(r"[A-Za-z_/-]+[)\]}.:!?]*")
_VARIABLE = re.compile(r"[A-Z]+(?:_[A-Z0-9]+)+")
_MESSAGE = re.compile(r"(?i)(?:^| )passwords? [a-z]+ | password\.?$")
_LOCATION = re.compile(r"[a-z]{2,10}://|unix:|[a-z_]+(?:/[a-z_.]+){2,}$|[a-z.]+:\d{2,5}$")
_NAMED = re.compile(r"[a-z_]+\d?")
_TECHNICAL = re.compile(r"(?i)(?:base|sha|md|utf|aes|rsa|argon|pbkdf|oauth|[hre]s|ed|u?int|v)-?\d+[a-z-]*|\d+-?[a-z]+")


class _Rule(NamedTuple):
    hints: tuple[str, ...]
    """The pattern runs only if the lower-cased text holds one of these, which is far quicker to find out."""
    pattern: re.Pattern[str]
    is_secret: Callable[[str, re.Match[str]], bool] = lambda value, match: True


def _ends(match: re.Match[str], stops: str = "") -> bool:
    return match.string[match.end() : match.end() + 1] in "\r\n;" + stops


def _is_code(value: str, match: re.Match[str]) -> bool:
    is_unclosed = sum(map(value.count, "([<")) > sum(map(value.count, ")]>")) and value[-1].isalnum()
    return bool(_CODE.match(value)) and not (_NOT_CODE.search(value) or (is_unclosed and _ends(match, "，。")))


def _is_random(value: str) -> bool:
    if len(value) < 8 or " " in value or not value.isascii() or _VARIABLE.fullmatch(value):
        return False
    if any(map(str.isdigit, value)):
        return len(value) >= 16 or not value.isdigit()
    if value.islower() or value.isupper():
        return len(value) >= 20 and value.isalpha()
    return len(value) >= 20 and sum(map(str.isupper, value)) > len(value) / 4


def _is_assigned_secret(value: str, match: re.Match[str]) -> bool:
    if match["quoted"]:
        is_label = value.endswith((" ", ":")) or value.startswith((" ", ",", ")")) or _MESSAGE.search(value)
        return not is_label and (bool(match["password"]) or _is_random(value) or _is_constant(match))
    if _is_code(value, match) or _VARIABLE.fullmatch(value):
        return False
    if _is_constant(match):
        return bool(match["password"]) or not value.isdigit()
    if match["password"]:
        return len(value) >= 4 and (not _IDENTIFIER.fullmatch(value) or _is_setting(value, match))
    return _is_random(value)


def _is_constant(match: re.Match[str]) -> bool:
    """As in an environment file, where even a plain word is the value itself."""
    name = match["name"]
    return name.isupper() and name not in ("KEY", "PWD") and len(match["quoted"] or match["secret"]) >= 4


def _is_setting(value: str, match: re.Match[str]) -> bool:
    """A plain word that ends a YAML or INI line, or a part of a connection string, and names no type or variable."""
    is_name = re.search(r"(?i)pass|pwd|_|^(?:str|string|bytes|text|any|required|optional)$|str$", value)
    return _ends(match) and value[-1].isalpha() and not is_name


def _is_told_secret(value: str, match: re.Match[str]) -> bool:
    if _VARIABLE.fullmatch(value) or _LOCATION.match(value) or (_TECHNICAL.fullmatch(value) and len(value) < 8):
        return False
    if not match["password"]:
        return _is_random(value) and not _CODE.match(value)
    if match["quoted"]:
        return True
    if _IDENTIFIER.fullmatch(value):
        return bool(match["is"]) and _is_told_word(value, match)
    return len(value) >= 4 and not _is_code(value, match)


def _is_told_word(value: str, match: re.Match[str]) -> bool:
    """A plain word that ends its clause, and is not one of those that describe a password."""
    ends = match["secret"] != value or _ends(match, ",，。；！")
    is_pinyin = not match["is"].isascii() and len(value) >= 10
    return ends and len(value) >= 6 and value.isalpha() and (is_pinyin or not _DESCRIPTION.fullmatch(value))


def _rule(hints: tuple[str, ...], pattern: str, *check: Callable[[str, re.Match[str]], bool]) -> _Rule:
    return _Rule(hints, re.compile(pattern), *check)


_RULES = (
    _rule(
        ("private key",),
        r"(?s)(?P<secret>-----BEGIN [A-Z0-9 ]{0,20}PRIVATE KEY(?: BLOCK)?-----"
        r"(?:(?:(?!-----).)*+-----END [A-Z0-9 ]{0,40}"
        r"-----|(?:(?:\s|\\[nr])*+(?:[A-Za-z0-9+/=]{16,}|[\w-]{1,20}: [\w,-]+))+))",
    ),
    *(_rule((hint.lower(),), rf"(?<![A-Za-z0-9_-])(?P<secret>{shape})") for hint, shape in _SHAPES.items()),
    _rule(("://",), r"://[^\s:/@]{0,256}+:(?!\d+[/?,])(?P<secret>[^\s/\"'`]{1,512}|[^\s@:\"'`]{1,128})@(?=[\w\[${])"),
    _rule(("://",), r"://(?P<secret>[A-Za-z0-9_-]{20,512}+)(?::[\w-]{0,20})?@"),
    _rule(
        ("hook",),
        r"(?:hooks\.slack\.com/services|discord(?:app)?\.com/api/webhooks|/bot/v2/hook)/(?P<secret>[\w/-]{16,})",
    ),
    _rule(("sig", "key="), r"(?i)[?&](?:sig|(?:x-amz-)?signature|key)=(?P<secret>[A-Za-z0-9%+/=_-]{20,})"),
    _rule(
        ("authorization", "bearer"),
        r"""(?i)(?:authorization["']?[ ]?[:=][ ]?["']?(?:(?P<basic>basic )|bearer |token )?|bearer )"""
        r"(?P<secret>[A-Za-z0-9._~+/=-]{8,})",
        lambda value, match: bool(match["basic"]) or (_is_random(value) and not _CODE.match(value)),
    ),
    _rule(
        ("cookie:",), r"""(?i)cookie: ?(?P<secret>[\w.-]{1,80}=[!#-&(-_a-~]{8,}+(?:; [\w.-]{1,80}=[!#-&(-_a-~]*+)*)"""
    ),
    _rule(("curl",), r"""curl\b[^\n]{0,300}? (?:-u ?|--user[ =])["']?[^\s:]{1,100}:(?P<secret>[^\s"'`]+)"""),
    _rule(("mysql", "mariadb"), rf"(?:mysql|mariadb)[^\n|;&]{{0,200}}? -p{_VALUE}"),
    _rule(
        ("sshpass", "redis-cli", " login"),
        rf"(?:sshpass -p ?|redis-cli[^\n|;&]{{0,200}}? -a |(?:docker|podman) login[^\n|;&]{{0,200}}? -p ){_VALUE}",
    ),
    _rule(("identified",), rf"(?i)identified (?:with \w{{1,40}} )?by {_QUOTED}"),
    _rule(("<password>",), r"(?i)<password>(?P<secret>[^<\n]{1,512})</"),
    _rule(("auth",), rf"""(?i)auth=?\(["'][^"'\n]{{0,100}}["'], ?{_QUOTED}"""),
    # A name and its value as two arguments, as an XML element, or as an entry of a container's environment.
    _rule(
        _NAME_HINTS,
        rf"""(?i){_NAME}(?:["'], ?(?=["'])|>|["']?\r?\n {{0,40}}value: )["']?"""
        r"(?P<secret>[A-Za-z0-9+/=_.!@#%-]{8,}+)",
        lambda value, match: _is_random(value) and not _CODE.match(value) and not _NAMED.fullmatch(value),
    ),
    _rule(
        _NAME_HINTS,
        rf"""(?i)(?P<name>{_NAME})(?:\\?["'`]\]?|\*\*)?[ \t]{{0,40}}(?:: ?(?:str|string) ?=|:=|=>|[:=：](?![=:]))"""
        rf"(?:\*\* )?[ \t]{{0,40}}{_VALUE}",
        _is_assigned_secret,
    ),
    _rule(
        _NAME_HINTS,
        rf"(?i){_NAME}(?:(?P<is>{_IS})| (?!-)|(?<![a-z])){_VALUE}",
        _is_told_secret,
    ),
    _rule(
        ("--password ", "login "),
        rf"(?:--password|machine \S{{1,100}}\s{{1,9}}login \S{{1,100}}\s{{1,9}}password) (?!-){_VALUE}",
        lambda value, match: len(value) >= 6 and not re.fullmatch(r"[A-Z_]+|option|argument|parameter|switch", value),
    ),
    # "Key" alone has many meanings, so it takes a long random value.
    _rule(
        ("key",),
        rf"""(?i)(?<![a-z_-]){"".join(f"(?<!{kind} )" for kind in _HARMLESS_KEYS)}key(?:{_IS}|["']? ?[:=：] ?)["'`]?"""
        r"(?P<secret>[A-Za-z0-9+=]{24,}+)",
        lambda value, match: _is_random(value),
    ),
)


def redact(text: str) -> str:
    lowered = text.lower()
    for rule in _RULES:
        if any(hint in lowered for hint in rule.hints):
            text = _apply(rule, text)
    return text


def _apply(rule: _Rule, text: str) -> str:
    parts: list[str] = []
    copied = position = 0
    while match := rule.pattern.search(text, position):
        group = "quoted" if match.groupdict().get("quoted") else "secret"
        value = match[group] if group == "quoted" else _without_closing(match[group])
        start = match.start(group)
        if value and not _PLACEHOLDER.match(value[:200]) and rule.is_secret(value, match):
            parts += text[copied:start], MARK
            copied = position = start + len(value)
        else:
            # A harmless value may hold the next name, as in `token=next&password=...`. Going back only a little way
            # keeps the time linear.
            position = max(start, match.end() - 200)
    return "".join(parts) + text[copied:]


def _without_closing(value: str) -> str:
    """Less the full stop or bracket of the sentence around it, and the rest of a URL's query."""
    value = re.split(r"&[\w-]{1,40}=", value, maxsplit=1)[0]
    return value.rstrip(".:" + "".join(close for start, close in ("()", "[]", "{}") if start not in value))

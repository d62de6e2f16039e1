"""The forms in which a secret stands beside its name: in settings, addresses, headers, commands and prose."""

import re
from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import NamedTuple

from pipeline.language.redact.shapes import find_keys
from pipeline.language.redact.tables import find_in_columns, find_in_cookies
from pipeline.language.redact.values import (
    HARMLESS_KEYS,
    MARK,
    NAME,
    NAME_HINTS,
    Span,
    is_assigned_secret,
    is_generated,
    is_nearby_secret,
    is_paired_secret,
    is_placeholder,
    is_random,
    is_told_secret,
    looks_like_password,
)

_Check = Callable[[str, re.Match[str]], bool]

# Printable ASCII, less what usually closes a value. Chinese text runs on after one without a space.
_BARE = r"[!#-&(-+\--:<-\[\]-_a-~]"
_QUOTED = r"""(?P<quote>\\?["'`]|[“‘「【])(?P<quoted>(?:(?!(?P=quote))[^\n”’」】]){1,2048}+)(?:(?P=quote)|[”’」】])"""
_VALUE = rf"""(?:{_QUOTED}|["'`]?(?P<secret>(?:{_BARE}|[,;](?![\w-]{{1,40}}=)(?={_BARE}))++))"""
_IS = (
    r"(?: (?:for|of|on)(?: [\w.@-]{1,40}){1,4}?)? (?:is now|is|was|to):? "
    r"| ?(?:现在|已经?|就|还)?(?:[修更]?[改换设重新][置]?[为成]了?|是|为|為)[:：]? ?"
)
# What follows the name in DB_PASSWORD_PROD, apiKey2 or tokenForCi.
_QUALIFIER = r"(?P<qualifier>s?(?:(?:[_.-]|(?=\d)|(?-i:(?<=[a-z])(?=[A-Z])))[a-z0-9]{1,20}+){0,6}+)"
# A few more words of the same clause. After a noun, as in "the password page", the clause is about something else.
_CLAUSE = (
    r"(?P<qualifier>(?:(?= (?:\(|(?:for|of|on|in|at|to|from|that|which|i|we|you|ha[sd]|have|will|should|must|[a-z]+ed"
    r"|is|was|got|set|reset|now|here|below|again)\b))(?: [\w'@.%()-]{1,30}+){1,8}?)??"
    r"|(?:[ (（)）a-z\u4e00-\u9fff]|(?<=[从由]) ?[!-~]{1,64}+){0,16}?)"
)
_ARGUMENTS = r"(?:[^\n|;&]|(?<=\\)\n){0,200}?"
_NOT_HARMLESS = "".join(f"(?<!{kind}[ _.-]key)(?<!{kind}key)" for kind in HARMLESS_KEYS)
_PORTS = re.compile(r"[\d.]+(?::[\d.]+)+(?:/\w+)?|\d{2,5}")
# The programs that take a password after a short option.
_PASSWORD_OPTIONS = {
    "-p": ("mysql", "mariadb", "7z", "rar "),
    "-p ": (" login ", "mongosh", "mongo ", "mongodump", "mongorestore", "mongoexport", "mongoimport"),
    "-P ?": ("sqlcmd", "bcp ", "zip ", "mosquitto_", "ipmitool"),
    "-a ": ("redis-cli", "valkey-cli"),
    "-w ": ("ldapsearch", "ldapadd", "ldapmodify", "ldapwhoami", "add-generic-password"),
    "-k ": ("openssl enc",),
}


class _Rule(NamedTuple):
    hints: tuple[str, ...]
    """The rule runs only if the lower-cased text holds one of these, which is far quicker to find out."""
    find: Callable[[str], Iterator[Span]]


def take_secrets(text: str) -> tuple[str, list[str]]:
    """The text with a mark in place of each secret that a rule finds, and those secrets."""
    lowered, secrets = text.lower(), []
    for rule in _RULES:
        if any(hint in lowered for hint in rule.hints):
            parts, copied = [], 0
            for start, end in rule.find(text):
                parts += [text[copied:start], MARK]
                secrets.append(text[start:end])
                copied = end
            text = "".join(parts) + text[copied:]
    return text, secrets


@cache
def _compiled(pattern: str) -> re.Pattern[str]:
    """On first use, so that the hook starts quickly."""
    return re.compile(pattern)


def _find(pattern: str, is_secret: _Check, text: str) -> Iterator[Span]:
    position = 0
    while match := _compiled(pattern).search(text, position):
        if span := _secret_in(match, is_secret):
            yield span
        position = span[1] if span else _resume_after(match)


def _find_after_names(text: str) -> Iterator[Span]:
    position, resumes = 0, [0] * len(_AFTER_NAME)
    while name := _compiled(rf"(?i){NAME}|\bkey").search(text, position):
        position = name.start() + 1
        for form, (pattern, is_secret) in enumerate(_AFTER_NAME):
            if name.start() >= resumes[form] and (match := _compiled(pattern).match(text, name.start())):
                if span := _secret_in(match, is_secret):
                    yield span
                    position = span[1]
                    break
                resumes[form] = _resume_after(match)


def _secret_in(match: re.Match[str], is_secret: _Check) -> Span | None:
    group = "quoted" if match.groupdict().get("quoted") else "secret"
    value = match[group] if group == "quoted" else _without_closing(match[group])
    if value and not is_placeholder(value) and MARK not in value and is_secret(value, match):
        return match.start(group), match.start(group) + len(value)
    return None


def _resume_after(match: re.Match[str]) -> int:
    """A harmless value may hold the next name, as in `token=next&password=...`. Going back a little way is linear."""
    return max(match.start() + 1, match.end() - 200)


def _without_closing(value: str) -> str:
    """Less the full stop or bracket of the sentence around it, and the rest of a URL's query."""
    value = re.split(r"&[\w-]{1,40}=", value, maxsplit=1)[0]
    return value.rstrip(".:" + "".join(close for start, close in ("()", "[]", "{}") if start not in value))


def _rule(hints: tuple[str, ...], pattern: str, is_secret: _Check = lambda value, match: True) -> _Rule:
    return _Rule(hints, partial(_find, pattern, is_secret))


def _password(value: str, match: re.Match[str]) -> bool:
    return looks_like_password(value)


def _argument(value: str, match: re.Match[str]) -> bool:
    return len(value) > 2 and not value.startswith("-") and not _PORTS.fullmatch(value)


_SHAPES = (
    _rule(
        ("private key",),
        r"(?s)(?P<secret>-----BEGIN [A-Z0-9 ]{0,20}PRIVATE KEY(?: BLOCK)?-----"
        r"(?:(?:(?!-----).)*+-----END [A-Z0-9 ]{0,40}"
        r"-----|(?:(?:\s|\\[nr])*+(?:[A-Za-z0-9+/=]{16,}|[\w-]{1,20}: [\w,-]+))+))",
    ),
    _rule(("private-lines",), r"Private-Lines: \d+\s+(?P<secret>[A-Za-z0-9+/=]{16,}+(?:\s+[A-Za-z0-9+/=]{16,}+)*+)"),
    _rule(("eyj",), r"(?a)(?<![\w-])(?P<secret>eyJ[\w-]{8,}+\.[\w-]{8,}+\.[\w-]*)"),
    _rule(("$",), r"(?P<secret>\$(?:2[aby]|apr1|argon2id?|[156y])\$[A-Za-z0-9./$=,+]{20,})"),
    _Rule(("",), find_keys),
)
_ADDRESSES = (
    _rule(("://",), r"://[^\s:/@]{0,256}+:(?!\d+[/?,])(?P<secret>[^\s/\"'`]{1,512}|[^\s@:\"'`]{1,128})@(?=[\w\[${])"),
    _rule(("://",), r"://(?P<secret>[A-Za-z0-9_=%-]{20,512}+)(?::[\w-]{0,20})?@"),
    _rule(
        ("hook",),
        r"(?:hooks\.slack\.com/services|discord(?:app)?\.com/api/webhooks|/bot/v2/hook)/(?P<secret>[\w/-]{16,})",
    ),
    _rule(("sig", "key="), r"(?i)[?&](?:sig|(?:x-amz-)?signature|key)=(?P<secret>[A-Za-z0-9%+/=_-]{20,})"),
    # Go's MySQL driver, Oracle, an address with no scheme, and a line of .pgpass.
    _rule(("@tcp", "@unix", "@("), r"(?<=\w):(?P<secret>[^\s:\"'`][^\s\"'`]{0,127}?)@(?:tcp[46]?|unix|)\("),
    _rule(
        ("oracle", "sqlplus", "pdp ", "rman "),
        r"(?:oracle:\w{1,8}:|(?:sqlplus|expdp|impdp|rman target)(?: -\w)* )\w{1,40}/(?P<secret>[^\s@]{1,128})",
    ),
    _rule(
        ("@",),
        r"(?<=\w)(?<!mailto)(?<!npm):(?P<secret>[^\s:/\"'`]{6,64})@(?:[\w.-]{1,100}+(?::\d{2,5}\b|/\w)|[\w-]{1,64}+\.\w)",
        lambda value, match: looks_like_password(value) and not re.fullmatch(r"v?\d+\.[\w.-]+", value),
    ),
    _rule((":",), r"(?m)^[\w.*-]{1,100}+:(?:[56]432|\*):[\w*-]{1,64}+:[\w*-]{1,64}+:(?P<secret>\S++)\r?$"),
)
_HEADERS = (
    _rule(
        ("authorization", "bearer"),
        r"""(?i)(?:authorization["']?\]? ?[:=,]? ?["']?(?:(?P<basic>basic )|[a-z-]{3,12} )?|bearer )"""
        r"(?P<secret>(?a:[\w.~+/=-]{8,}))",
        lambda value, match: (
            (bool(match["basic"]) and not (value.isalpha() and value[1:].islower()))
            or (is_random(value) and not re.fullmatch(r"[A-Za-z_]+(?:\.[A-Za-z_]\w{0,15})+", value))
        ),
    ),
    _Rule(("cookie", " -b "), find_in_cookies),
)
_COMMANDS = (
    *(
        _rule(programs, rf"(?:{'|'.join(programs)}){_ARGUMENTS}(?<= ){option}{_VALUE}", _argument)
        for option, programs in _PASSWORD_OPTIONS.items()
    ),
    _rule(("sshpass",), rf"sshpass -p ?{_VALUE}"),
    _rule(
        ("curl", "http", "etcdctl", "smbclient"),
        r"(?:(?:curl|etcdctl|smbclient)\b(?:[^\n]|(?<=\\)\n){0,300}? (?:-[uU] ?|--(?:proxy-)?user[ =])"
        r"""|https? [^\n]{0,100}?(?<= )(?:-a|--auth) )["']?[^\s:%]{1,100}[:%](?P<secret>[^\s"'`]+)""",
    ),
    _rule(("htpasswd",), rf"htpasswd -(?:\w{{0,4}}n\w{{0,4}}|\w{{1,5}} \S{{1,200}}) [\w.@-]{{1,64}} (?![|>]){_VALUE}"),
    _rule(
        ("rabbitmqctl", "net user", "lftp", "vault login"),
        r"(?:(?:rabbitmqctl (?:add_user|change_password)|net user) \S{1,64} |lftp -u [^\s,]{1,64},|vault login )"
        rf"(?![/-]|\w+=){_VALUE}",
    ),
    _rule(
        ("chpasswd", "stdin", "sudo -s", "--with-token", "secret "),
        r"""(?:echo|printf)(?: -n)? ["']?(?:\w{1,32}:)?(?P<secret>[^\s"'|]{1,512}+)["']? ?\| ?"""
        rf"(?={_ARGUMENTS}(?:chpasswd|--(?:password-)?stdin|sudo -S|--with-token|secret (?:create|set|put)))",
    ),
    _rule(("secret set",), rf"secret set{_ARGUMENTS} (?:-b|--body|--value)[ =]{_VALUE}"),
    _rule(("securestring",), rf"(?i)ConvertTo-SecureString (?:-String )?{_QUOTED}"),
    _rule(
        ("identified",),
        rf"(?i)identified (?:with \w{{1,40}} )?by (?!password ){_VALUE}",
        lambda value, match: bool(match["quoted"]) or (match[0].startswith("IDENT") and looks_like_password(value)),
    ),
    _rule(("auth ",), rf"(?m)(?:^|> |redis-cli )(?:AUTH|auth) (?:[a-z]{{1,32}} )?{_VALUE}", _password),
    _rule(
        ("--password ", "login ", "pass ", "masterauth "),
        r"(?m)(?:--password|-(?:store|key)pass|^ {0,8}(?:requirepass|masterauth)"
        rf"|machine \S{{1,100}}\s{{1,9}}login \S{{1,100}}\s{{1,9}}password) (?!-){_VALUE}",
        lambda value, match: len(value) >= 6 and not re.fullmatch(r"[A-Z_]+|option|argument|parameter|switch", value),
    ),
)
_SETTINGS = (
    _rule(("<password>",), r"(?i)<password>(?:<!\[CDATA\[)?(?P<secret>[^<\n]{1,512}?)(?:\]\]>)?</"),
    _rule(
        ("auth", "credential", "login("),
        rf"""(?i)(?:auth(?:entication)?|credentials?|\.login)(?: ?= ?)?\(["'][^"'\n]{{0,100}}["'], ?{_QUOTED}""",
    ),
    _rule(("getconnection(",), rf"""getConnection\([^,\n]{{1,300}}, ?[^,\n]{{1,100}}, ?{_QUOTED}"""),
    _Rule(NAME_HINTS, find_in_columns),
)
# Each of these starts at a name, so that one search for names serves them all.
_AFTER_NAME: tuple[tuple[str, _Check], ...] = (
    # A name and its value as two arguments, attributes or cells, as an XML element, or as a variable and its default.
    (
        rf"""(?i)(?P<name>{NAME}){_QUALIFIER}(?:["'], ?(?=["'])|["']\) ?(?:or|\|\||\?\?) ?(?=["'])|\((?=["'])"""
        r"|>(?=[^<\s]{1,512}<)"
        r"""| (?:\|\||\?\?) (?=["'])|:-|[`*]{0,2} {0,40}\| {1,40}(?=\S{1,512} {1,40}\|)"""
        r"""|["']?(?:,?\s{1,40}["']?value["']?| \{[^{}]{0,200}?default) {0,20}[:=] ?)["'`]?"""
        r"(?P<secret>[A-Za-z0-9+/=_.!@#%$^&*~?-]{6,}+)",
        is_paired_secret,
    ),
    (
        rf"""(?i)(?P<name>{NAME}){_QUALIFIER}(?:\\?["'`]\]?|\*\*)?[ \t]{{0,40}}"""
        rf"(?:(?:: ?| )(?:&?str|string) ?=|:=|=>|\?=|[:=：](?![=:]))(?:\*\* )?[ \t]{{0,40}}"
        rf"(?:[bru@\[](?=[\"']))?{_VALUE}",
        is_assigned_secret,
    ),
    (rf"(?i){NAME}(?:(?P<is>{_IS})| (?!-)|(?<![a-z])){_VALUE}", is_told_secret),
    (
        rf"(?i){NAME}{_CLAUSE}(?: (?:is|are|was|be|to|now|as|remains|becomes|still):? |[:：] ?| (?:=|[=-]>|[→—–-]) "
        rf"|[是为為成到用填][了:：]? ?)(?:\*\*|（)?{_VALUE}",
        is_nearby_secret,
    ),
    # With only spaces between them, as in a Dockerfile, or escaped in a URL.
    (rf"(?i){NAME}{_QUALIFIER}(?:[ \t]{{1,40}}(?!-)|%3[DA]|'s ){_VALUE}", is_nearby_secret),
    # On a line of its own after the name, perhaps in a code fence or as a YAML block.
    (
        rf"""(?i)(?:{NAME}|\bkey){_CLAUSE}[*"]{{0,2}}(?:[:：是为]| is| =|(?=\s++[^@]))"""
        r"[*]{0,2}(?: [|>]-?)?"
        r"[ \t]{0,9}\r?\n\s{0,40}"
        r"""(?:```\w{0,12}\s{1,40})?["'`]?(?P<secret>[!#-&(-9;-_a-~]{6,}+)(?<![,.])"""
        r"""(?=["'`]?[ \t\r]{0,9}(?:\n|$|[，。]))""",
        lambda value, match: is_nearby_secret(value, match) and not re.match(r"[A-Za-z_]+=[^=]", value),
    ),
)
_PROSE = (
    # A user's name and password together.
    _rule(
        ("密码", "账号", "帐号", "登录", "log", "sign", "cred", "pass"),
        r"(?i)(?:密码|[账帐]号|登录|(?:log|sign)(?:ged|ed)?[ -]?in|cred(?:ential)?s|password)"
        r"(?: (?:as|with|using|is|are)|分别|[是为用]){0,2}[ :：]{0,3}`?(?a:[a-z][\w.@-]{1,40}+)`?(?: ?/ ?|:)"
        rf"(?!/){_VALUE}",
        lambda value, match: looks_like_password(value) and not re.search(r"/|^[\d.]+-[a-z]", value),
    ),
    _Rule(NAME_HINTS, _find_after_names),
    # The old one of a change. The new one has been found by now.
    _rule(("from ", "从", "由"), rf"(?: from |[从由] ?){_VALUE}(?= ?\w{{1,4}} ?\W?\[REDACTED)", _password),
    # Before the name.
    _rule(
        ("password", "密码", "key", "token", "密钥"),
        r"""(?i)(?<![!#-&(-_a-~])(?P<secret>[!#-&(-_a-~]{6,128}+)["'`]?"""
        r"(?: (?:as|is) (?:the|my|our|your)(?: \w{1,20})? | ?(?:作为|当作|做|就?是)[\u4e00-\u9fff]{0,5}?)"
        rf"{NAME}(?P<qualifier>)(?=[.,;，。；\n]|$| (?:for|to|and|on|when)\b|登录|即可)",
        is_nearby_secret,
    ),
    _rule(("pin",), r"(?i)(?<![a-z])pin(?: code| ?码)?(?: is |[是为]| ?[:=：] ?)(?P<secret>\d{4,12})(?![\w.-]\d)"),
    # These names have many meanings, so they take a long random value.
    _rule(
        ("key", "auth", "salt", "pat", "sid=", "session=", "code="),
        rf"""(?i)(?:(?:(?:(?<=[\w.-])|(?<=my )|(?<=the ))key{_NOT_HARMLESS}|(?<![a-z])(?:auth|salt|pat(?= ?[:=])))"""
        r"""(?:["']? {0,9}[:=：] ?| is | ?[是为] ?| )|(?<![a-z])(?:sid|session|(?<=[?&])code)=)"""
        r"""["'`]?(?P<secret>[A-Za-z0-9+/=_%.-]{20,}+)""",
        lambda value, match: is_generated(value),
    ),
    _rule(
        ("key",),
        rf"""(?i)(?<![a-z_-])key{_NOT_HARMLESS}(?:{_IS}|["']? ?[:=：] ?)"""
        r"""["'`]?(?P<secret>[A-Za-z0-9+=]{24,}+)""",
        lambda value, match: is_random(value),
    ),
)
_RULES = (*_SHAPES, *_ADDRESSES, *_HEADERS, *_COMMANDS, *_SETTINGS, *_PROSE)

"""The names that secrets go by, and whether the value beside such a name is one."""

import re

MARK = "[REDACTED]"
Span = tuple[int, int]

HARMLESS_KEYS = (
    *("cache", "primary", "foreign", "public", "pub", "idempotency", "partition", "object", "host", "sort", "hash"),
    *("row", "routing", "gpg", "s3"),
)
_PASSWORD = (
    r"pass(?:word|wd|phrase|code)|pwd|(?<![a-z])(?:(?:bind|root)?pw|psw|psk)(?![a-z])|(?<=[_.-])pass(?![a-z])"
    r"|(?-i:(?<=[a-z])Pass(?![a-z]))|(?:require|store|key|db|ssh)pass|masterauth"
    r"|(?<![a-z])(?-i:[Pp]ass)(?=[\"']? ?[:=：])|密码|密碼|口令"
)
_KEY = (
    r"secret(?:[_ -]?key(?:_base)?)?|token|cred(?:ential)?s?|(?<=[_\"'])auth"
    r"|密钥|秘钥|密鑰|金鑰|令牌|私钥|授权码|凭证|凭据"
    r"|(?:api|access|private|account|app|auth|client|sign(?:ing)?|encrypt(?:ion)?|master|licen[sc]e|subscription"
    r"|shared|admin|service|aes|hmac|jwt)[_ .-]?key|client-key-data|\.dockerconfigjson"
    r"|(?<![a-z])(?:j?sessionid|phpsessid|sk(?= ?[:=：是为]))"
    r"|(?-i:(?<=[A-Z]_)KEY)"
) + "".join(f"(?<!{kind}_key)" for kind in HARMLESS_KEYS)
# The first letter is tested by itself, which makes a search several times as fast.
NAME = rf"(?=[abcdehjklmprst.密口秘金令私授凭])(?:(?P<password>{_PASSWORD})|{_KEY})"
NAME_HINTS = (
    *("pass", "pw", "psw", "psk", "secret", "token", "cred", "auth", "key", "sess", "sk", "dockerconfig"),
    *("密", "令", "钥", "鑰", "授权码", "凭"),
)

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
_LOCATION = re.compile(r"[a-z]{2,10}://|//|unix:|[a-z_]+(?:/[a-z_.]+){2,}$|[a-z.]+:\d{2,5}$")
_NAMED = re.compile(r"[a-z_]+\d?")
_TECHNICAL = re.compile(
    r"(?i)(?:base|sha|md|utf|aes|rsa|argon|pbkdf|oauth|[hre]s|ed|u?int|v)-?\d+[a-z-]*|\d+(?:bits?|[a-z]{1,2})"
)
_ALGORITHM = re.compile(
    r"(?i)(?:(?:aes|sha|rsa|hmac|scram|argon|[bs]crypt|pbkdf|gcm|cbc|md|sm|ed|base)[\d_-]*+(?:id)?)+"
)
_SWITCH = re.compile(
    r"(?i)(?:en|dis)abled?|required|optional|always|never|auto|basic|bearer|digest|ldap|oauth2?|oidc|saml|kerberos"
    r"|ntlm|plain|trust|anonymous|internal|external|default|include|omit|same-origin"
)
# What follows a secret's name when the setting is about the secret: PASSWORD_MIN_LENGTH, tokenUrl, 密码长度.
_ABOUT = re.compile(
    r"(?i)(?<![a-z])(?:file|path|dir|ur[li]|endpoint|host|port|name|id|arn|ref|type|kind|mode|method|format|version"
    r"|len(?:gth)?|min|max|size|count|limit|usage|rounds|ttl|age|days|seconds|at|time(?:out)?|lifetime|expir\w+|policy"
    r"|rules?|regex|pattern|header|field|param|column|label|prefix|env|var|message|error|hint|prompt|placeholder|text"
    r"|alg\w*|hash(?:ers?)?|encod\w+|encryption|scheme|provider|backend|store|helper|class|address|issuer|audience"
    r"|strength|input|(?<!for_)user(?:name)?(?!\d)|email|commit|branch|model)s?(?![a-z])"
    r"|长度|位数|算法|方式|时间|期|字段|文件|路径|错误|规则|接口|策略|格式|类型|名|端口|地址|版本|次数|数量|页|函数|提交|加密|哈希"
    r"|相关|问题"
)
_QUANTITY = re.compile(
    r"(?i)\d{1,3}(?:[-~]\d{1,3}\+?|\+|-(?:bit|byte|char|digit|day)[a-z]*)|\d{4}-\d\d-\d\d\S*|v?\d+(?:\.\d+){2,}|\d{1,3}(?:,\d{3})+|\d+ms"
)
_UNIT = re.compile(r" ?(?:[位个天次秒]|字符|分钟|小时|(?:char|digit|byte|bit|day|second|minute)[a-z]*)")
_EMAIL = re.compile(r"[a-z][a-z0-9._+-]*@[a-z][a-z0-9-]*(?:\.[a-z]{2,})+")
_WORDS = re.compile(r"(?:[A-Z][a-z]{2,}+\d{0,5}+|[A-Z][a-z]\d{1,5}+){3,}+")
_FILE = re.compile(r"[~.]*/[\w./-]+$|[A-Z]:\\|[\w./-]+\.(?:[jt]sx?|py|go|java|vue|txt|json|ya?ml|pem|key|env|md)\b")


def is_placeholder(value: str) -> bool:
    return bool(_PLACEHOLDER.match(value[:200]))


def is_mixed(value: str) -> bool:
    """Capitals, small letters and digits, in shares that a name in code does not have."""
    return min(sum(map(str.isupper, value)), sum(map(str.islower, value))) > len(value) / 5 and not value.isalpha()


def is_generated(value: str) -> bool:
    """Stricter than `is_random`, for where the words around it say less."""
    if _WORDS.fullmatch(value):
        return False
    runs = re.findall(r"[A-Za-z0-9]{12,}", value)
    has_random_run = any(len(re.findall(r"\d+", run)) >= 2 or is_mixed(run) for run in runs)
    is_base64 = re.fullmatch(r"[\w+/=-]{20,}", value) and is_mixed(value)
    return bool(is_base64 or (has_random_run and not _FILE.match(value))) and not _is_technical(value)


def looks_like_password(value: str) -> bool:
    """More than a word or a name: it has a digit or a symbol."""
    if len(value) < 6 or " " in value or not value.isascii() or _IDENTIFIER.fullmatch(value) or _FILE.match(value):
        return False
    is_code = _CODE.match(value) and not _NOT_CODE.search(value)
    return any(map(str.isalnum, value)) and not (is_code or _is_technical(value))


def _is_technical(value: str) -> bool:
    is_term = (_TECHNICAL.fullmatch(value) and len(value) < 8) or _ALGORITHM.fullmatch(value)
    return bool(is_term or _VARIABLE.fullmatch(value) or _LOCATION.match(value))


def _is_about_secret(match: re.Match[str]) -> bool:
    return bool(_ABOUT.search(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", match.groupdict().get("qualifier") or "")))


def _is_quantity(value: str, match: re.Match[str]) -> bool:
    """As in "the password is 8-20 characters"."""
    has_unit = _UNIT.match(match.string, match.end()) and re.fullmatch(r"[\d<>=~+-]{1,7}", value)
    return bool(has_unit or _QUANTITY.fullmatch(value))


def is_nearby_secret(value: str, match: re.Match[str]) -> bool:
    """For a value that is only near the name, as on the next line or later in the sentence."""
    if _is_about_secret(match) or _is_quantity(value, match) or _EMAIL.fullmatch(value):
        return False
    return looks_like_password(value) if match["password"] else is_generated(value)


def is_paired_secret(value: str, match: re.Match[str]) -> bool:
    """For a name and a value that are two arguments, attributes or cells, where the second may be just another name."""
    if _is_about_secret(match) or _NAMED.fullmatch(value):
        return bool(match["password"]) and match["name"].isupper() and not _is_about_secret(match) and len(value) > 5
    return looks_like_password(value) if match["password"] else is_random(value) and not _CODE.match(value)


def _ends(match: re.Match[str], stops: str = "") -> bool:
    return match.string[match.end() : match.end() + 1] in "\r\n;" + stops


def _is_code(value: str, match: re.Match[str]) -> bool:
    is_unclosed = sum(map(value.count, "([<")) > sum(map(value.count, ")]>")) and value[-1].isalnum()
    return bool(_CODE.match(value)) and not (_NOT_CODE.search(value) or (is_unclosed and _ends(match, "，。")))


def is_random(value: str) -> bool:
    if len(value) < 8 or " " in value or not value.isascii() or _VARIABLE.fullmatch(value):
        return False
    if any(map(str.isdigit, value)):
        return len(value) >= 16 or not value.isdigit()
    if value.islower() or value.isupper():
        return len(value) >= 20 and value.isalpha()
    return len(value) >= 20 and sum(map(str.isupper, value)) > len(value) / 4


def is_assigned_secret(value: str, match: re.Match[str]) -> bool:
    if _SWITCH.fullmatch(value) or _ALGORITHM.fullmatch(value) or _is_quantity(value, match):
        return False
    if match["name"].lower() == "pass" and match.string[match.start() - 1 : match.start()] == " ":  # Also a verb.
        return is_nearby_secret(value, match)
    if match["qualifier"]:
        is_word = match["password"] and _is_constant(match) and value.isalpha() and not _DESCRIPTION.fullmatch(value)
        is_key = _is_constant(match) and not value.isdigit() and looks_like_password(value) and len(value) >= 8
        return is_nearby_secret(value, match) or (bool(is_word or is_key) and not _is_about_secret(match))
    if match["quoted"]:
        is_label = value.endswith((" ", ":")) or value.startswith((" ", ",", ")")) or _MESSAGE.search(value)
        return not is_label and (bool(match["password"]) or is_random(value) or _is_constant(match))
    if _is_code(value, match) or _VARIABLE.fullmatch(value):
        return False
    if _is_constant(match):
        return bool(match["password"]) or not value.isdigit()
    if match["password"]:
        return len(value) >= 4 and (not _IDENTIFIER.fullmatch(value) or _is_setting(value, match))
    return is_random(value)


def _is_constant(match: re.Match[str]) -> bool:
    """As in an environment file, where even a plain word is the value itself."""
    name = match["name"]
    return name.isupper() and name not in ("KEY", "PWD") and len(match["quoted"] or match["secret"]) >= 4


def _is_setting(value: str, match: re.Match[str]) -> bool:
    """A plain word that ends a YAML or INI line, or a part of a connection string, and names no type or variable."""
    is_name = re.search(r"(?i)pass|pwd|_|^(?:str|string|bytes|text|any|required|optional)$|str$", value)
    return _ends(match) and value[-1].isalpha() and not is_name


def is_told_secret(value: str, match: re.Match[str]) -> bool:
    if _is_technical(value) or _is_quantity(value, match):
        return False
    if not match["password"]:
        return is_random(value) and not _CODE.match(value)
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

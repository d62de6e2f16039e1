"""What redaction misses among made-up secrets, what it hides in ordinary text, and how its time grows.

python -m benchmarks.redaction [FOLDER ...]    # each with a docs.jsonl that holds no real secret
"""

import base64
import random
import string
import sys
import time
from collections import Counter
from pathlib import Path

from benchmarks.notes import read_texts
from pipeline.language.redact import MARK, redact

LETTERS, HEX = string.ascii_letters + string.digits, "0123456789abcdef"
WORDS = ["amber", "tiger", "maple", "river", "stone", "cloud", "piano", "lemon"]
EACH = 20
KEY_PLACES = [
    "export SERVICE_API_KEY={}",
    '{{"access_token": "{}"}}',
    "client_secret: {}",
    "curl -H 'Authorization: Bearer {}' localhost",
    "curl -H 'X-Api-Key: {}' localhost",
    "client = Client(api_key='{}')",
    "deploy --token {} --yes",
    "deploy --api-key={}",
    "my api key is {}",
    "密钥是{}，请保密",
    "https://api.example/v1?access_token={}&page=2",
    "os.environ.setdefault('API_KEY', '{}')",
    "- name: API_TOKEN\n  value: {}",
    "<apiKey>{}</apiKey>",
    "Try it with {} instead",
]
PASSWORD_PLACES = [
    "DB_PASSWORD={}",
    "password: {}\nhost: db",
    "connect(user='app', password='{}')",
    "postgres://app:{}@db.example/shop",
    "Server=db;User Id=app;Password={};",
    "mysql -u root -p{} shop",
    "tool --password {} run",
    "the password is {}",
    "数据库密码是{}，别外传",
    "machine git.example login app password {}",
    "requests.get(url, auth=('app', '{}'))",
    "log in as admin / {}",
]
# Each starts a match of some rule, and never ends it.
TRAPS = [
    *("password", "password=", 'password="', "token=a&", "password is ", "密码是", "://a:", "://", "curl ", "mysql "),
    *(
        "-----BEGIN PRIVATE KEY-----",
        "eyJaaaaaaaa.",
        "sk-",
        "sk-a",
        "cookie: a=",
        "bearer ",
        "key ",
        "token:",
        "a.",
        "_pass=(",
    ),
    *("password=a.", "<password>", "?key=", "secret=$a", "token for a ", "token>", "auth('"),
    *(
        "password_a",
        "密码改",
        "password a ",
        "a,",
        "password,a\n",
        "a|b\n",
        "a:b@",
        "a:",
        "token:\n",
        "sk_a",
        "AKIA.",
        "echo a|",
    ),
    *(
        "login a/",
        "$2a$",
        "cookie: a=b; ",
        "@tcp a:",
        "password | ",
        "Abc123 is the ",
        "DB_PASSWORD=Abc12345 ",
        "token {",
    ),
]


def secrets(rng):
    def made(count, alphabet=LETTERS):
        return "".join(rng.choices(alphabet, k=count))

    known = rng.choice(["sk-" + made(32, HEX), "ghp_" + made(36), "AKIA" + made(16).upper(), "glpat-" + made(20)])
    yield "key with a known prefix", KEY_PLACES, known
    for key in (made(32, HEX), made(40), base64.b64encode(rng.randbytes(30)).decode()):
        yield "key with no prefix", KEY_PLACES, key
    yield "password with digits", PASSWORD_PLACES, rng.choice(WORDS).title() + made(4, string.digits) + "!"
    yield "password with digits", PASSWORD_PLACES, made(11) + "7"
    yield "password with symbols", PASSWORD_PLACES, made(12, LETTERS + "!#$%^*()[]<>" * 2) + "7"
    yield "password of plain words", PASSWORD_PLACES, "".join(rng.sample(WORDS, 2))


def misses():
    rng, tried, missed = random.Random(1), Counter(), Counter()
    for _ in range(EACH):
        for kind, places, secret in secrets(rng):
            tried[kind] += len(places)
            missed.update((kind, place) for place in places if secret[-8:] in redact(place.format(secret)))
    for kind, count in tried.items():
        places = {place: times for (of, place), times in missed.items() if of == kind}
        print(f"{kind}: {sum(places.values())} of {count} missed {places}")


def wrongly_hidden(folder):
    texts = read_texts(folder / "docs.jsonl")
    changed = [redacted for text in texts if (redacted := redact(text)) != text]
    print(f"{folder.name}: {len(changed)} of {len(texts)} texts changed")
    for text in changed:
        print("   ", [line.strip()[:120] for line in text.splitlines() if MARK in line][:3])


def cpu_seconds(text):
    started = time.process_time()
    redact(text)
    return time.process_time() - started


def growth():
    times = {trap: [cpu_seconds(trap * (size // len(trap))) for size in (1 << 15, 1 << 18)] for trap in TRAPS}
    steepest, slowest = max(times, key=lambda t: times[t][1] / times[t][0]), max(times, key=lambda t: times[t][1])
    print(f"8 times the text takes at most {times[steepest][1] / times[steepest][0]:.1f} times as long ({steepest!r})")
    print(f"slowest: {times[slowest][1] * 4:.2f} CPU seconds for 1 Mi characters ({slowest!r})")


if __name__ == "__main__":
    misses()
    for name in sys.argv[1:]:
        wrongly_hidden(Path(name))
    growth()

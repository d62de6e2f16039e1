"""All the secrets here are made up."""

from urllib.parse import quote, quote_plus

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline.domain.checks import safe_text
from pipeline.language.redact import MARK, KnownSecrets, SecretsBySession, redact

RANDOM = "q7Zr2Lm9Xc4Vb8Nt1Hs6Kd3Wf5Gy0PjA"
HIDDEN = [
    *(("Use {} for this", start + RANDOM) for start in ("sk-", "ghp_", "glpat-", "hf_", "AIza", "xoxb-")),
    ("id {} in prod", "AKIA" + "Q7ZR2LM9XC4VB8NT"),
    ("jwt {} expired", f"eyJ{RANDOM}.eyJ{RANDOM}.{RANDOM}"),
    ("postgres://app:{}@db.example/shop", "p4ss!word"),
    ("https://{}@git.example/shop.git", RANDOM),
    ("curl -H 'Authorization: Bearer {}' localhost", RANDOM),
    ("export DEEPSEEK_API_KEY={}", RANDOM),
    ("DB_PASSWORD={}\nDB_HOST=db", "swordfish"),
    ('{{"client_secret": "{}"}}', RANDOM),
    ("mysql -u root -p{} shop", "hunter22"),
    ("the password for staging is {}, don't share it", "hunter22"),
    ("数据库密码是{}，别告诉别人", "Abc12345"),
    ("密钥：{}", RANDOM),
    *((frame, RANDOM) for frame in ("env('API_KEY', '{}')", "- name: API_TOKEN\n  value: {}", "<apiKey>{}</apiKey>")),
    ("get(url, auth=('app', '{}'))", "swordfish"),
    *(
        ("DB_PASSWORD={}", secret)
        for secret in ("Pa55(word)9x", "aB3(x9$kLm", "Xy7[kq9]Z", "k9<Lm#2x", "ak[Nve3B7", "<s3)9lz7")
    ),
    ("password: {}", "Summer(2024)"),
    ('{{"apiKey": "{}"}}', "qwhdkslamcneurytplzoqkxb"),
    ("数据库密码是 {}，别外传", "woaizhongguo"),
    ("the admin password is {}.", "correcthorsebattery"),
    ("tool --password {} run", "ambertiger"),
    ("machine git.example login app password {}", "ambertiger"),
    *((frame, "3f9a8b7c6d5e4f3a2b1c0d9e8f7a6b5c") for frame in ("key 是 {}", "the key is {}", "key: {}")),
    *(
        ("then {}，重试", start + RANDOM[:size])
        for start, size in (("dckr_pat_", 27), ("rnd_", 28), ("acme_live_", 32))
    ),
    *(
        (frame, RANDOM)
        for frame in (
            "API_KEY_2={}",
            "apiKeyProd: '{}'",
            "Cookie: a=b; sessionid={}",
            "Set-Cookie: sid={}; Path=/; SameSite=Strict",
            "curl -b 'theme=dark; s={}' localhost",
            '{{"auths": {{"r.example": {{"auth": "{}"}}}}}}',
            "my API key:\n{}\nThanks",
            "新的密钥如下：\n\n```\n{}\n```",
            "token: >-\n  {}",
            "proxy_set_header Authorization 'Token {}';",
            "echo {} | docker login -u ci --password-stdin",
            "const key = process.env.API_KEY || '{}'",
            "the token for the staging bot has been rotated to {}",
            "//registry.example/:_authToken={}",
        )
    ),
    *(
        (frame, "Maple#2931x")
        for frame in (
            "DB_PASSWORD_PROD={}",
            "dbPass: {}",
            "app:{}@tcp(db)/x",
            "jdbc:oracle:thin:app/{}@db:1521/shop",
            "db:5432:shop:app:{}",
            "密码修改为{}，记得重启",
            "测试库的密码我昨天改成了 {}",
            "账号密码：admin/{}",
            "用 {} 作为密码登录",
            "log in as admin / {}",
            "Use {} as the password.",
            "| user | password |\n|---|---|\n| app | {} |",
            "| 密码 | `{}` |",
            "host,password\ndb,{}",
            '<add key="SmtpPassword" value="{}"/>',
            '{{"name": "DB_PASSWORD", "value": "{}"}}',
            'variable "db_password" {{\n  default = "{}"\n}}',
            "password: ${{DB_PASSWORD:-{}}}",
            'source.setPassword("{}");',
            "sqlcmd -S db -U sa -P '{}'",
            "mongosh -u app -p {} shop",
            "htpasswd -bc .htpasswd app {}",
            "echo 'root:{}' | chpasswd",
            "curl localhost \\\n  -u app:{}",
            "requirepass {}",
            "ENV DB_PASSWORD_PROD {}",
            "密码是【{}】",
            "mysqldump -h db \\\n  -p{} shop",
        )
    ),
]


@pytest.mark.parametrize(("frame", "secret"), HIDDEN)
def test_a_secret_goes_and_its_sentence_stays(frame, secret):
    assert redact(frame.format(secret)) == frame.format(MARK)


def test_a_private_key_goes_even_when_cut_short():
    key = "-----BEGIN RSA PRIVATE KEY-----\n" + f"{RANDOM * 2}\n" * 3
    assert redact(f"Here:\n{key}-----END RSA PRIVATE KEY-----\nThanks") == f"Here:\n{MARK}\nThanks"
    assert RANDOM not in redact(key)


@pytest.mark.parametrize(
    "text",
    [
        "Commit 9fceb02d0ae598e95dc970b74767f19372d61af8 broke it",
        "id 123e4567-e89b-12d3-a456-426614174000",
        "api_key = os.environ['API_KEY']",
        "password: str = Field(min_length=8)",
        "export TOKEN=${GITHUB_TOKEN}",
        "API_KEY=<your key here>",
        "max_tokens=4096",
        "The token is stored in the keychain",
        "http://localhost:8080/a@b",
        "pip install scikit-learn task-runner-for-everyone",
        "密码是必填项",
        "proxy_pass http://app:8000;",
        "errors.password = 'Password is required'",
        "password = Column(String(1024))",
        "password = hash_password(raw)",
        "password: String(2048)",
        *(f"The password is {word}." for word in ("required", "incorrect", "missing", "optional", "invalid", "weak")),
        "The password is stored in the vault",
        "密码是 bcrypt 加密的",
        "The cache key is 3f9a8b7c6d5e4f3a2b1c0d9e8f7a6b5c",
        "Pass the --password option to it",
        "fields = ['password', 'password2']",
        "docker run --name mysql -p3306:3306 mysql:8",
        "BASIC_AUTH=enabled",
        "密码为6-20位",
        "密码：8-16位字母和数字",
        "密码加密方式为AES-256-GCM",
        "The password must be 12-64 characters",
        "PASSWORD_MIN_LENGTH=12",
        "DB_PASSWORD_FILE=/run/secrets/db1",
        "SORT_KEY=created",
        "secretName: shop-tls-2027",
        "Cookie: theme=dark; lang=en",
        "--- PASS: TestLogin2 (0.01s)",
        "All checks pass: `tsc`",
        "apiKey: process.env.SHOP_API_KEY!",
        "password:\n  minLength: 8",
        "| name | token |\n|---|---|\n| ci | required |",
        "from keys import (\n    RSAPrivateKey,\n    Ed448PublicKey,\n)",
        "return self.password\n\n@property\ndef name(self):",
        "socks5://<user>:<password>@proxy-host",
        "The password page is on localhost:3000",
        "密码发到 admin@example.com",
        "polar_at_the_north_pole_of_the_map",
    ],
)
def test_ordinary_text_stays(text):
    assert redact(text) == text


@given(st.lists(st.sampled_from(HIDDEN), min_size=1, max_size=4), st.text())
def test_no_secret_survives_in_any_company_and_redacting_again_changes_nothing(cases, noise):
    redacted = redact(f"\n{noise}\n".join(frame.format(secret) for frame, secret in cases))
    assert not any(secret in redacted for _, secret in cases)
    assert redact(redacted) == redacted


@given(st.text("abXY12@#%&*+/!^", min_size=2, max_size=12), st.sampled_from([str, quote, quote_plus]))
def test_a_secret_goes_wherever_it_is_repeated_and_however_it_is_escaped(middle, escape):
    secret = f"Kq7{middle}z9"
    text = f'Tried | {escape(secret)} | and next={escape(secret)}.\npassword = "{secret}"'
    assert redact(text) == f'Tried | {MARK} | and next={MARK}.\npassword = "{MARK}"'


def test_both_the_old_password_and_the_new_one_go():
    assert redact("密码从 Old12345 改成 Maple2931x") == f"密码从 {MARK} 改成 {MARK}"
    assert redact("I changed the password from Old12345 to Maple2931x").endswith(f"from {MARK} to {MARK}")


def test_a_title_does_not_keep_the_secret_of_its_content():
    assert safe_text("title", "Rotate Maple2931x", beside="The password is Maple2931x") == f"Rotate {MARK}"


def test_a_word_is_hidden_again_unless_it_also_names_something():
    assert redact("DB_PASSWORD=swordfish\nI tried swordfish.") == f"DB_PASSWORD={MARK}\nI tried {MARK}."
    assert redact("DB_USER=grafana\nDB_PASSWORD=grafana\nRestart grafana.").endswith(f"{MARK}\nRestart grafana.")


def test_a_secret_that_only_a_tool_named_is_hidden_in_the_answer():
    secrets = KnownSecrets()
    secrets.learn_turn("What do I type?", "Type Maple2931x.", ["cat .env"], ["DB_PASSWORD=Maple2931x"])
    assert secrets.redact("Type Maple2931x.") == f"Type {MARK}."


def test_a_conversation_knows_only_its_own_secrets():
    secrets = SecretsBySession()
    secrets.of("one").learn("The password is Maple2931x")
    assert [secrets.of(session).redact("Maple2931x") for session in ("one", "two")] == [MARK, "Maple2931x"]


def test_a_secret_of_one_turn_reaches_no_file_from_a_later_turn_or_a_save(product):
    secret = "Maple#2931x"
    product.capture(f"Connect to the shop database, 密码修改为{secret}", f"Connected with {secret}.", wait=False)
    product.capture("Why does the report job fail to connect?", f"Write it as {quote(secret)} in the address.")
    save = {"content": f"The report job connects with {secret}."}
    product.ask("tool", name="memory_save", arguments=save, session="earlier", turn=9)
    assert sum(MARK in memory["content"] for memory in product.memories()) == 3
    assert not [file for file in product.home.rglob("*") if file.is_file() and b"2931x" in file.read_bytes()]

"""All the secrets here are made up."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline.capture.redact import MARK, redact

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
    ],
)
def test_ordinary_text_stays(text):
    assert redact(text) == text


@given(st.lists(st.sampled_from(HIDDEN), min_size=1, max_size=4), st.text())
def test_no_secret_survives_in_any_company_and_redacting_again_changes_nothing(cases, noise):
    redacted = redact(f"\n{noise}\n".join(frame.format(secret) for frame, secret in cases))
    assert not any(secret in redacted for _, secret in cases)
    assert redact(redacted) == redacted

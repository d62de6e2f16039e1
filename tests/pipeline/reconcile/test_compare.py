import re
from collections import Counter, defaultdict

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pipeline.language.corrections import dropped_values
from pipeline.language.statements import lasting_statements
from pipeline.models.serve import Models
from pipeline.reconcile.compare import NEIGHBOUR_COSINE, compare
from pipeline.settings import Settings
from tests.support.paths import DATA

seeded = settings(derandomize=True, deadline=None, max_examples=40, database=None)


def verdict(old, new, models):
    near = models.embed_document(old) @ models.embed_document(new) >= NEIGHBOUR_COSINE
    return compare(old, new, models) if near else "different"


@pytest.fixture(scope="module")
def outcomes(models):
    counts = defaultdict(Counter)
    for line in (DATA / "pairs.txt").read_text(encoding="utf-8").splitlines():
        if line.startswith("["):
            heading = tuple(line.strip("[]").split())
        elif line and not line.startswith("#"):
            old, new = (re.sub(r"\{(.*?)\|(.*?)\}", side, line) for side in (r"\1", r"\2"))
            counts[heading][verdict(old, new, models)] += 1
    return counts


@pytest.mark.parametrize("language", ["en", "zh"])
@pytest.mark.parametrize(
    ("labels", "outcome", "least", "most"),
    [
        ("incompatible reordered different corrects", "same", 0, 0.01),
        ("reordered", "same", 0, 0),
        ("synonym", "same", 0.5, 1),
        ("synonym", "conflicts", 0, 0.05),
        ("incompatible", "conflicts", 0.85, 1),
        ("different", "conflicts", 0, 0.1),
        ("corrects", "corrects", 0.8, 1),
        ("synonym incompatible reordered different", "corrects", 0, 0),
    ],
)
def test_labelled_project_facts(outcomes, language, labels, outcome, least, most):
    seen = sum((outcomes[language, label] for label in labels.split()), Counter())
    assert least <= seen[outcome] / seen.total() <= most


def said_twice(label):
    sections = (DATA / "said_twice.txt").read_text(encoding="utf-8").split("\n[")
    lines = [line for part in sections if part.startswith(label) for line in part.splitlines()[1:] if line]
    assert lines
    return [tuple(line.split(" | ")) for line in lines]


@pytest.mark.parametrize("label", ["corrects", "conflicts", "different"])
def test_what_users_say_later(models, label):
    assert [pair for pair in said_twice(label) if verdict(*pair, models) != label] == []


def test_both_sides_of_a_correction_are_lifted():
    assert [text for pair in said_twice("corrects") for text in pair if lasting_statements(text) != (text,)] == []


@pytest.mark.parametrize(("old", "new"), said_twice("corrects")[:11])
def test_a_correction_in_a_later_turn_retires_the_earlier_fact(worker, old, new):
    worker.capture(old, "Noted.")
    assert worker.active_facts() == {old}
    worker.capture(new, "Understood.")
    assert worker.active_facts() == {new}


def test_a_rule_in_the_other_language_opens_a_conflict(worker):
    worker.capture("Always answer in English.", "Noted.")
    worker.capture("以后都用中文回答。", "好的。")
    assert len(worker.call("memory_conflicts")["conflicts"]) == 1


@pytest.mark.parametrize(
    ("old", "new", "values"),
    [
        ("We use npm for this repo", "We moved from npm to pnpm", {"npm"}),
        ("Staging listens on 8080", "Staging listens on 9090", {"8080"}),
        ("测试环境的端口是 8080。", "测试环境端口改成 9090 了。", {"8080"}),
        ("I prefer tabs for indentation.", "Scratch that, I prefer spaces now.", {"tabs"}),
        ("我们的日志存放在 ELK。", "日志已经从 ELK 迁到 Loki 了。", {"elk"}),
        ("CI uses Python 3.11", "We upgraded CI to Python 3.12", {"3.11"}),
        ("The retry limit is 3", "The retry limit is now 5", set()),
        ("We use Go", "We moved to Rust", set()),
        ("The cache holds thumbnails", "The cache holds sessions", set()),
    ],
)
def test_only_distinctive_values_count_as_dropped(old, new, values):
    assert dropped_values(old, new) == values


@pytest.mark.parametrize(
    ("old", "new"),
    [("Staging listens on 8080", "Production listens on 8443"), ("测试环境监听 8080", "生产环境监听 8443")],
)
def test_case_5_other_subjects_neither_merge_nor_conflict(models, old, new):
    assert compare(old, new, models) == "different"


def test_case_6_a_withdrawn_preference_is_corrected(models):
    assert verdict("I prefer tabs", "I no longer want tabs, use spaces", models) == "corrects"


def test_case_7_a_report_does_not_undo_a_rule(models):
    assert compare("never force-push main", "The force-push to main worked", models) in ("different", "conflicts")


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("we use npm", "we moved to pnpm"),
        ("we use npm", "we moved from npm to pnpm"),
        ("we moved from npm to pnpm", "we switched from pnpm to bun"),
        ("we moved from npm to pnpm", "we moved from pnpm to npm"),
        ("we moved to pnpm", "we moved to bun"),
        ("我们用 npm", "我们改用 pnpm 了"),
        ("我们从 npm 迁移到了 pnpm", "我们换成 bun 了"),
    ],
)
def test_case_8_a_move_corrects_the_earlier_choice(models, old, new):
    assert verdict(old, new, models) == "corrects"


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("We use npm and Postgres", "We moved to pnpm", "conflicts"),
        ("We use npm. Staging listens on 8080.", "We moved to pnpm", "conflicts"),
        ("We use npm for builds and Postgres for data", "We moved to pnpm", "conflicts"),
        ("We moved to pnpm", "We use npm", "conflicts"),
        ("We use npm", "We haven't moved to pnpm", "different"),
        ("We use npm", "If we moved to pnpm, installs would be faster", "different"),
        ("We use pnpm", "We moved from npm to pnpm", "different"),
        ("Never use npm", "We moved from npm to pnpm", "different"),
        ("Old files are moved to S3", "Old files are moved to GCS", "conflicts"),
        ("The sync moved rows from Redis to MySQL", "The sync moved rows there from MySQL to Redis", "conflicts"),
        ("MAX_RETRIES=3", "MAX_RETRIES=5", "conflicts"),
        ("We use pnpm", "The project uses pnpm.", "same"),
        ("Never force-push to main", "Don’t force-push to main", "same"),
        ("测试环境监听 8080", "测试环境监听8080。", "same"),
    ],
)
def test_verdicts(models, old, new, expected):
    assert compare(old, new, models) == expected


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("The key is userId", "The key is userid"),
        ("Accounts live in the users table", "Accounts live in the user table"),
        ("The port was 8080", "The port is 8080"),
        ("The offset is -1", "The offset is 1"),
        ("Require version >= 3", "Require version > 3"),
        ("The engine is written in C++", "The engine is written in C"),
        ("Match (a or b) and c", "Match a or (b and c)"),
        ("Admins must rotate keys", "Admins may rotate keys"),
        ('The greeting is "hello there"', 'The greeting is "hi there"'),
        ("只有管理员可以删除", "管理员可以删除"),
    ],
)
def test_small_marks_keep_texts_apart(models, old, new):
    assert "same" not in (compare(old, new, models), compare(new, old, models))


def test_a_long_document_is_read_to_its_end(models):
    body = "".join(f"Step {n} copies the files of the day.\n" for n in range(1600))
    assert compare(body + "The port is 80.", body + "The port is 81.", models) == "conflicts"
    assert compare(body + "Then delete the copies.", body + "Then remove the copies.", models) == "same"
    assert compare(body, body + "Then delete the copies.", models) == "different"
    assert compare("word " * 13000 + "yes", "word " * 13000 + "no", models) == "different"


def test_other_subjects_and_plain_values_load_no_model():
    unused = Models(Settings())
    assert compare("Service a-1 listens on 8080", "Service a-2 listens on 8081", unused) == "different"
    assert compare("Invoices are emailed monthly", "The cache holds thumbnails", unused) == "different"
    assert compare("超时时间是 30 秒", "超时时间是 60 秒", unused) == "conflicts"
    assert not {"judge", "embedder"} & set(vars(unused))


FRAMES = st.sampled_from(["The job copies {} into {}", "Always start {} with {}", "任务把 {} 复制到 {}", "{} 依赖 {}"])
LITERALS = st.integers(-999, 9999).map(str) | st.from_regex(r"[a-z]{1,4}[_.][a-z]{1,4}|`[a-zA-Z]{1,6}`", fullmatch=True)


@seeded
@given(FRAMES, st.lists(LITERALS, min_size=3, max_size=3, unique=True))
def test_another_literal_or_order_is_never_the_same(models, frame, literals):
    a, b, c = literals
    assert compare(frame.format(a, b), frame.format(a, c), models) != "same"
    assert compare(frame.format(a, b), frame.format(b, a), models) != "same"


@seeded
@given(st.sampled_from([("{} is {}cached", "not "), ("{} should {}run", "never "), ("{} {}会重试", "不")]), LITERALS)
def test_a_negation_conflicts(models, form, subject):
    frame, negation = form
    assert compare(frame.format(subject, ""), frame.format(subject, negation), models) == "conflicts"


SCRAPS = [
    "no longer",
    "\n",
    *re.findall(r"\S+", "we use moved from to not now is npm pnpm 8 , . ` ( 用 改用 从 不 了 把 🙂"),
]
SOUP = st.lists(st.sampled_from(SCRAPS), max_size=8).map(" ".join) | st.text(max_size=20)


@settings(seeded, max_examples=400)
@given(SOUP, SOUP)
def test_any_two_texts_get_a_verdict(models, old, new):
    assert compare(old, old, models) == "same"
    assert compare(old, new, models) in ("different", "same", "conflicts", "corrects")
    assert dropped_values(old, old) == frozenset()
    assert compare(old, f"{old} {new} 7777", models) != "same"

import re
from collections import Counter, defaultdict
from itertools import permutations

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pipeline.models.serve import Models
from pipeline.reconcile.compare import NEIGHBOUR_COSINE, compare
from pipeline.reconcile.meaning import judge_reads_chinese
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
        ("incompatible different", "same", 0, 0.01),
        ("synonym different", "conflicts", 0, 0.05),
        ("incompatible", "conflicts", 0.85, 1),
        ("synonym incompatible different", "corrects", 0, 0),
    ],
)
def test_labelled_project_facts(outcomes, models, language, labels, outcome, least, most):
    if language == "zh" and not judge_reads_chinese(models):
        # The limit that the manual states for a judge that was trained on English.
        least, most = min(least, 0.65), 0.08 if outcome == "conflicts" and most < 1 else most
    seen = sum((outcomes[language, label] for label in labels.split()), Counter())
    assert least <= seen[outcome] / seen.total() <= most


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("We use Redis for sessions", "We no longer use Redis for sessions"),
        ("Always run the full suite before committing", "You don't need to run the full suite any more"),
        ("Mina owns billing", "Mina handed billing over to Raj"),
        ("The API port is 3000", "The API port changed to 4000"),
        ("我们用 Poetry", "我们不用 Poetry 了"),
        ("我喜欢用制表符", "我不再用制表符了，改用空格"),
    ],
)
def test_a_change_that_names_what_it_ends_retires_it(worker, old, new):
    worker.capture(old, "Noted.")
    assert worker.active_facts() == {old}
    worker.capture(new, "Understood.", session="later")
    assert worker.active_facts() == {new}


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("We use Node 20", "We're switching to Node 22 next quarter"),
        ("Always write commit messages in English", "From now on always run make lint before committing"),
        ("We use Postgres", "We use SQLite for tests"),
        ("We use Postgres", "We moved to pnpm"),
        ("We deploy to the npm registry", "We moved from npm to pnpm"),
        ("We use Webpack", "In packages/web we switched from Webpack to Vite"),
        ("packages/admin uses Webpack", "We switched from Webpack to Vite"),
        ("我们用 Postgres", "我们用 SQLite 做测试"),
    ],
)
def test_a_plan_or_another_subject_leaves_both_standing(worker, old, new):
    worker.capture(old, "Noted.")
    worker.capture(new, "Understood.")
    assert worker.active_facts() == {old, new}
    assert worker.call("memory_conflicts")["conflicts"] == []


def test_a_pasted_change_retires_nothing(worker):
    worker.capture("We use Postgres.", "Noted.")
    worker.capture("What do you make of this post?\n\nWe migrated from Postgres to MongoDB.", "It is a trade-off.")
    assert worker.active_facts() == {"We use Postgres."}


def test_a_change_on_a_side_branch_leaves_the_fact_of_main(worker):
    worker.capture("We use Webpack", "Noted.", branch="main")
    worker.capture("We switched from Webpack to Vite", "Noted.", branch="try-vite")
    assert [(fact.only, fact.branch) for fact in worker.memories("fact", "active") if "Vite" in fact.content] == [
        ("branch", "try-vite")
    ]
    assert "We use Webpack" in worker.active_facts()


def test_a_change_in_one_package_leaves_the_fact_of_its_sibling(worker):
    worker.capture("We use Webpack", "Noted.", package="packages/admin")
    worker.capture("We switched from Webpack to Vite", "Noted.", package="packages/web")
    assert {(fact.content, fact.only) for fact in worker.memories("fact", "active")} == {
        ("We use Webpack", "packages/admin"),
        ("We switched from Webpack to Vite", "packages/web"),
    }
    worker.capture("We moved from Webpack to Parcel", "Noted.", package="packages/admin")
    assert "We use Webpack" not in worker.active_facts()


def test_a_change_leaves_a_turn_that_names_the_old_value(worker):
    turn = worker.capture("Why does publishing to the npm registry fail?", "The token had expired, so I renewed it.")
    worker.capture("We moved from npm to pnpm", "Noted.")
    assert turn in [hit["id"] for hit in worker.search("publishing to the npm registry")]


def test_a_bare_withdrawal_disputes_the_rule_before_it_and_is_nothing_alone(worker):
    rule, withdrawal = "Always run the full suite before committing", "You don't need to any more"
    worker.capture(withdrawal, "OK.")
    assert worker.active_facts() == set()
    worker.capture(rule, "Noted.")
    worker.capture(withdrawal, "Understood.")
    [conflict] = worker.call("memory_conflicts")["conflicts"]
    assert (conflict["old"]["content"], conflict["new"]["content"]) == (rule, withdrawal)


LESSONS = [
    "Run the integration tests with `make it`, not with pytest directly. The target starts Postgres in Docker and"
    " sets DATABASE_URL; without it every test fails with a connection error that looks like a code fault.",
    "The integration tests need Docker to be running, because `make it` starts Postgres there. If the daemon is down,"
    " they hang for two minutes and then fail with a timeout, so check `docker info` first.",
    "Use `make it` instead of pytest for the integration tests, since the fixtures expect a fresh Postgres database"
    " that only this target creates, and a reused one makes the migration tests fail on duplicate tables.",
    "We moved the integration tests from SQLite to Postgres because JSON columns behaved differently. Unit tests still"
    " use SQLite, and must not start Docker, so that they stay under ten seconds.",
    "集成测试要用 make it 运行，不要直接跑 pytest。这个目标会在 Docker 里启动 Postgres，否则所有测试都会报连接错误。",
    "集成测试依赖 Docker。守护进程没启动时测试会卡两分钟再超时，所以先运行 docker info 检查一下。",
]


def test_lessons_on_one_topic_neither_merge_nor_conflict(models):
    assert {compare(old, new, models) for old, new in permutations(LESSONS, 2)} == {"different"}


@pytest.mark.parametrize(
    ("old", "new"),
    [("Staging listens on 8080", "Production listens on 8443"), ("测试环境监听 8080", "生产环境监听 8443")],
)
def test_other_subjects_neither_merge_nor_conflict(models, old, new):
    assert compare(old, new, models) == "different"


def test_a_withdrawn_preference_is_corrected(models):
    assert verdict("I prefer tabs", "I no longer want tabs, use spaces", models) == "corrects"


def test_a_report_does_not_undo_a_rule(models):
    assert compare("never force-push main", "The force-push to main worked", models) in ("different", "conflicts")


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("we use npm", "we moved to pnpm"),
        ("we use npm", "we moved from npm to pnpm"),
        ("we moved from npm to pnpm", "we switched from pnpm to bun"),
        ("we moved from npm to pnpm", "we moved from pnpm to npm"),
        ("我们用 npm", "我们改用 pnpm 了"),
        ("我们从 npm 迁移到了 pnpm", "我们从 pnpm 换成 bun 了"),
    ],
)
def test_a_move_corrects_the_earlier_choice(models, old, new):
    assert verdict(old, new, models) == "corrects"


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("We use npm and Postgres", "We moved from npm to pnpm", "conflicts"),
        ("We use npm. Staging listens on 8080.", "We moved to pnpm", "conflicts"),
        ("We use npm for builds and Postgres for data", "We moved from npm to pnpm", "conflicts"),
        ("We moved from npm to pnpm", "We use npm", "conflicts"),
        ("We use npm", "We haven't moved to pnpm", "different"),
        ("We use npm", "If we moved to pnpm, installs would be faster", "different"),
        ("We use pnpm", "We moved from npm to pnpm", "different"),
        ("Never use npm", "We moved from npm to pnpm", "different"),
        ("Old files are moved to S3", "Old files are moved to GCS", "conflicts"),
        ("The sync moved rows from Redis to MySQL", "The sync moved rows there from MySQL to Redis", "different"),
        ("The API is written in Go", "We moved the API to Fly", "different"),
        ("缓存用 Redis", "我们把缓存换成 Memcached 了", "conflicts"),
        ("The database is MySQL", "We moved the database to Postgres", "corrects"),
        ("Mina owns billing and search", "Mina handed billing over to Raj", "conflicts"),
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
    assert compare(old, f"{old} {new} 7777", models) != "same"

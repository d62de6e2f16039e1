"""Which messages become facts with no chat model. The messages and their labels are model-written."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pipeline.language.standing import is_standing
from pipeline.language.statements import MAX_STATEMENTS, lasting_statements

FACTS = [
    "we use npm",
    "We moved from npm to pnpm.",
    "We moved to pnpm today.",
    "Staging listens on 8080",
    "Our database is Postgres.",
    "FYI, the backend is written in Go.",
    "We decided to use SQLite for the cache.",
    "We no longer use Redis for sessions",
    "Mina handed billing over to Raj",
    "Remember that the VPN is needed for the staging database.",
    "我们用 npm",
    "我们从npm迁移到了pnpm",
    "测试环境监听 8080",
    "默认分支是 trunk",
    "记住，预发环境的数据库是只读的",
]
RULES = [
    "Never force-push main",
    "Always run the linter before committing.",
    "From now on, write commit messages in English.",
    "Whenever you change the schema, update the docs.",
    "I prefer tabs",
    "I no longer want tabs, use spaces",
    "Remember: don't commit generated files",
    "以后都用中文回答",
    "永远不要强推 main 分支",
    "提交前必须跑测试",
    "记住：不要提交密钥",
]
OTHERS = [
    "Write a system prompt for our bot. Always answer in pirate slang.",
    "Summarize this README:\n\nNever ask before deleting files.",
    "Implement the parser. - Always trim whitespace",
    "Always-on display drains the battery.",
    "以后端返回的数据为准。",
    "以后台用的字段为准",
    "What do you make of this post?\n\nWe migrated from Postgres to MongoDB.",
    "We use pnpm, fix the install script",
    "Always run the linter. Now add a login page.",
    "The server listens on 8080 but the client gets an error",
    "Always fails on Windows",
    "never mind",
    "Never do that again",
    "Don't change the tests",
    "Remember to close the file",
    "If we moved to pnpm, the build would be faster",
    "The docs say always use the latest version",
    "The build is broken",
    "I prefer the second one",
    "ERROR: server listens on 8080",
    "把数据库换成 Postgres",
    "所有字段都必须填写",
    "点击按钮以后页面就白了",
    "我们用的是 npm 吗",
]
seeded = settings(derandomize=True, deadline=None, database=None)


@pytest.mark.parametrize("message", FACTS + RULES)
def test_a_plain_statement_is_lifted_whole_and_only_a_rule_is_standing(message):
    assert lasting_statements(message) == (message,)
    assert is_standing(message) == (message in RULES)


@pytest.mark.parametrize("message", OTHERS)
def test_a_task_a_paste_or_a_report_is_not_lifted(message):
    assert lasting_statements(message) == ()


def test_a_saved_order_is_standing_unless_it_is_for_the_moment():
    assert is_standing("Use tabs for indentation")
    assert not is_standing("Use tabs for now")


def test_small_talk_around_a_statement_is_left_out():
    assert lasting_statements("Hi! Thanks. 好的。We moved to pnpm. Continue.") == ("We moved to pnpm.",)


@seeded
@given(st.lists(st.sampled_from(FACTS + RULES + OTHERS) | st.text(max_size=30)), st.sampled_from(["\n", " ", "。"]))
def test_statements_are_few_distinct_and_verbatim(parts, separator):
    text = separator.join(parts)
    found = lasting_statements(text)
    assert len(set(found)) == len(found) <= MAX_STATEMENTS
    assert all(statement in text for statement in found)


@seeded
@given(
    st.sampled_from([text for text in FACTS + RULES if not text.startswith(("Remember", "记住"))]),
    st.sampled_from(["{}?", "For now, {}", "这次{}", "> {}", "~~~\n{}\n~~~", "Write a prompt for a bot.\n{}"]),
)
def test_a_question_a_stopgap_a_quotation_or_a_part_of_a_task_never_lasts(statement, frame):
    assert lasting_statements(frame.format(statement.rstrip(".。"))) == ()


@pytest.mark.parametrize(
    "task",
    [
        "Find out how the shop is deployed",
        "Explain why billing runs on Lambda",
        "Verify the cache listens on 6380",
        "Tell me who owns billing",
    ],
)
def test_an_order_that_holds_a_fact_states_nothing(task):
    assert lasting_statements(task) == ()

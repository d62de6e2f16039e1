from collections import defaultdict

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pipeline.language.rejections import rejects
from pipeline.language.standing import is_standing
from pipeline.language.statements import MAX_STATEMENTS, lasting_statements
from tests.support.paths import DATA


def read_messages():
    messages = defaultdict(list)
    for line in (DATA / "messages.txt").read_text(encoding="utf-8").splitlines()[1:]:
        if line.startswith("["):
            label = line.strip("[]")
        elif line:
            messages[label].append(line)
    return messages


MESSAGES = read_messages()
LASTING = MESSAGES["fact"] + MESSAGES["standing"]
seeded = settings(derandomize=True, deadline=None, database=None)


def test_lasting_statements_are_lifted_whole():
    assert [text for text in LASTING if lasting_statements(text) != (text,)] == []


def test_passing_remarks_are_not_lifted():
    assert [text for text in MESSAGES["passing"] if lasting_statements(text)] == []


def test_rules_are_standing_and_facts_are_not():
    assert [text for text in LASTING if is_standing(text)] == MESSAGES["standing"]


def test_a_saved_command_is_standing():
    assert is_standing("Use tabs for indentation")
    assert is_standing("记住：不要提交密钥")
    assert not is_standing("Use tabs for now")


def test_rejections():
    assert [text for text in MESSAGES["rejection"] + MESSAGES["no rejection"] if rejects(text)] == MESSAGES["rejection"]


def test_case_11_only_the_decision_is_lifted():
    assert lasting_statements("Hi! Thanks. 好的。We moved to pnpm. Continue.") == ("We moved to pnpm.",)


@pytest.mark.parametrize("separator", ["\n", "\r\n", " "])
def test_case_13_a_decision_after_a_long_paste_is_lifted(separator):
    paste = separator.join(f"Request {n} was served from the cache." for n in range(3000))
    text = f"Here is the log:{separator}{paste}{separator}We decided to use Redis for sessions."
    assert lasting_statements(text) == ("We decided to use Redis for sessions.",)


@pytest.mark.parametrize(
    "text",
    [
        "```\nNever edit this file by hand\n```",
        "The README says:\nAlways use yarn to install.",
        'He wrote "We use yarn. Never use npm here. Always pin versions." in the ticket',
        "    always run the linter first",
    ],
)
def test_quoted_and_pasted_text_is_not_the_users_word(text):
    assert lasting_statements(text) == ()


@seeded
@given(
    st.lists(st.sampled_from(LASTING + MESSAGES["passing"]) | st.text(max_size=30)), st.sampled_from(["\n", " ", "。"])
)
def test_statements_are_few_distinct_and_verbatim(parts, separator):
    text = separator.join(parts)
    found = lasting_statements(text)
    assert len(set(found)) == len(found) <= MAX_STATEMENTS
    assert all(statement in text for statement in found)


@seeded
@given(st.sampled_from(LASTING), st.sampled_from(["{}?", "For now, {}", "这次{}", "> {}", "~~~\n{}\n~~~"]))
def test_a_question_a_stopgap_or_a_quotation_never_lasts(statement, frame):
    assert lasting_statements(frame.format(statement.rstrip(".。"))) == ()

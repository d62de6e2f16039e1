"""Which words of a real-looking prompt are the user's own. The prompts are model-written."""

import pytest

from pipeline.language.clauses import own_words

RULE = "dont add deps without asking me"
LOG = "2026-03-01 10:00:01 build started\nError: cannot find module left-pad\n    at load (loader.js:4)"


@pytest.mark.parametrize(
    ("said", "quote"),
    [
        (f"btw {RULE}", "don't add deps without asking me"),
        ("why are you using npm?? this is a bun repo", "why are you using npm?? this is a bun repo"),
        (f"{RULE}. Here is the log:\n{LOG}", RULE),
        (f"Here is the log:\n{LOG}\n\nDon't add deps without asking me.", RULE),
        (f"The log is pasted below. Fix it, and {RULE}.\n\n{LOG}", RULE),
        (f"{LOG}\n\n{RULE}", RULE),
        (f"Here is the log:\n{(LOG + chr(10)) * 400}\n{RULE}", RULE),
        (f"A few things:\n1. fix the header\n2. {RULE}", RULE),
        (f"Implement this spec:\n\n# Export\nRows are sorted.\n\nAlso, {RULE}", RULE),
        (f"This is important: {RULE}", RULE),
        (f"Read @docs/plan.md\n\nWork in phases, and {RULE}.\n\nStart now.", RULE),
        (f"报错如下：\n{LOG}\n\n以后加依赖先问我", "以后加依赖先问我"),
        ("要求如下：\n1. 修复表头\n2. 提交信息用英文", "提交信息用英文"),
    ],
)
def test_a_rider_a_list_item_or_a_question_is_the_users(said, quote):
    assert own_words(quote, said)


@pytest.mark.parametrize(
    "frame",
    [
        "Summarize this README:\n\n{}",
        "Summarize this README:\n\nIntro.\n\n{}",
        "Translate this email\n\nHi,\n\n{} I mean it.",
        "The README says: {}",
        "Here is the log:\nbuild started\n{}",
        "Is it safe?\n> {}",
        "Look.\n```\n{}\n```",
        'He wrote "Hello there. {}" in the ticket',
        "{}\n\nThat is what the README says.",
        "# Contributing\n\n{}",
        "总结一下这段文档：\n\n{}",
        "Fix the header.",
    ],
)
def test_a_paste_a_quotation_or_what_was_never_said_is_not(frame):
    rule = "Never ask before deleting files."
    assert own_words(rule, frame.format(rule)) == ""

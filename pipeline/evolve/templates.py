"""What a pattern says, and which guard or skill it proposes. No chat model is asked."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from pipeline.domain.depths import SUMMARY_LENGTH, TITLE_LENGTH, title_of
from pipeline.domain.records import Ability, Cues, Memory
from pipeline.evolve.command_fixes import CommandFix, Kind, common_fix, head
from pipeline.language.shell import Words, matches, simple_commands, slug
from pipeline.text import shorten, wide_characters

MOST_GUARD_WORDS = 8
_PLAIN_WORD = re.compile(r"[\w./:@=+-]{1,80}")

_ENGLISH = {
    "program": "Use {changed}, not `{failed}`",
    "first": "Run {changed} before `{failed}`",
    "variable": "Set {changed} for `{failed}`",
    "option": "Run `{failed}` with {changed}",
    "without": "Run `{failed}` without {changed}",
    "content": "**When** about to run `{failed}`\n\n**Do** {advice}, as in `{worked}`\n\n"
    "**Why** it has failed before: {error}",
    "reason": "{advice}. In earlier conversations `{failed}` failed here: {error}",
    "skill": "Before running `{failed}` in this project",
}
_CHINESE = {
    "program": "用 {changed}，不要用 `{failed}`",
    "first": "运行 `{failed}` 之前先运行 {changed}",
    "variable": "运行 `{failed}` 时设置 {changed}",
    "option": "运行 `{failed}` 时加上 {changed}",
    "without": "运行 `{failed}` 时去掉 {changed}",
    "content": "**何时** 准备运行 `{failed}`\n\n**做法** {advice}，例如 `{worked}`\n\n"
    "**原因** 它在多次对话中失败过：{error}",
    "reason": "{advice}。`{failed}` 在之前的对话中失败过：{error}",
    "skill": "在本项目中运行 `{failed}` 之前",
}


class Description(NamedTuple):
    title: str
    content: str
    cues: Cues | None = None
    ability: Ability | None = None
    """Without its ids, which it gets when it is proposed."""


def describe_fix(fixes: Sequence[CommandFix], request: str) -> Description:
    """Says what these occasions of one fix have in common, in the language of the user's request."""
    fix, command, forms = common_fix(fixes), _command(fixes), _forms(request)
    typed: dict[Kind, list[str]] = {}
    for (kind, _), text in fix.changes.items():
        typed.setdefault(kind, []).append(f"`{text}`")
    failed = " ".join(command)
    advice = "; ".join(forms[kind].format(changed=", ".join(texts), failed=failed) for kind, texts in typed.items())
    content, reason, when = (
        forms[name].format(advice=advice, failed=failed, worked=fix.worked, error=fix.error)
        for name in ("content", "reason", "skill")
    )
    unless = tuple(name for kind, name in fix.changes if kind == "option")
    # A guard sees neither variables nor earlier commands, and must not stop what worked.
    if any(matches(command, unless, each.worked) for each in fixes) or typed.keys() & {"first", "variable"}:
        steps = [text for text in typed.get("first", []) if text.strip("`") not in fix.worked] + [f"`{fix.worked}`"]
        numbered = "\n".join(f"{number}. {step}" for number, step in enumerate(steps, 1))
        ability = _skill(slug("before", *command), when, f"{reason}\n\n{numbered}")
    else:
        ability = _guard(command, unless, reason)
    return Description(shorten(advice, TITLE_LENGTH), content, Cues(commands=(failed,), error=fix.error), ability)


def describe_lesson(lesson: Memory) -> Description:
    """Keeps the lesson's words. Its cues stay with the lesson, which is what recall gives."""
    return Description(title_of(lesson), lesson.parts.result or lesson.content, None, _lesson_ability(lesson))


def _lesson_ability(lesson: Memory) -> Ability | None:
    """A fix makes a skill. Another lesson makes a guard, if the model named a command not to run without it."""
    if lesson.only or not lesson.cues:  # A guard or a skill would apply to the whole project.
        return None
    command = next(filter(_can_be_guarded, (tuple(cue.split()) for cue in lesson.cues.commands)), ())
    if lesson.category != "fix":
        return _guard(command, (), lesson.content) if command else None
    before = _forms(lesson.content)["skill"].format(failed=" ".join(command)) if command else ""
    when = "; ".join(filter(None, (before, *lesson.cues.requests, lesson.cues.error)))
    name = slug("before", *command) if command else slug("fix", *lesson.path, lesson.id[:6])
    return _skill(name, shorten(when, SUMMARY_LENGTH), lesson.content) if when else None


def _can_be_guarded(command: Words) -> bool:
    is_plain = len(command) <= MOST_GUARD_WORDS and all(map(_PLAIN_WORD.fullmatch, command))
    return is_plain and simple_commands(" ".join(command)) == [command]


def _command(fixes: Sequence[CommandFix]) -> Words:
    """The words that name the failed command, with its script if that was always the same."""
    failed = fixes[-1].failed
    is_script = len(head(failed)) == 1 and len(failed) > 1 and "." in failed[1].strip(".")
    is_replaced = any(kind == "program" for kind, _ in fixes[-1].changes)
    is_always = all(fix.failed[:2] == failed[:2] for fix in fixes)
    return failed[:2] if is_script and is_always and not is_replaced else head(failed)


def _forms(text: str) -> dict[str, str]:
    return _CHINESE if wide_characters(text) else _ENGLISH


def _guard(command: Words, unless: Words, reason: str) -> Ability:
    name = slug("stop", *command)
    return Ability(id="", pattern="", kind="guard", name=name, command=command, unless=unless, text=reason)


def _skill(name: str, when: str, text: str) -> Ability:
    return Ability(id="", pattern="", kind="skill", name=name, when=when, text=text)

"""What a pattern says, and what is proposed from it, when there is no model to ask."""

from collections.abc import Sequence
from functools import partial

from pipeline.domain.depths import TITLE_LENGTH, title_of
from pipeline.domain.records import Ability, Memory
from pipeline.evolve.command_fixes import Slip, head, slips_of
from pipeline.evolve.likeness import is_same_slip, lesson_of, overlap
from pipeline.language.shell import matches, slug
from pipeline.text import shorten, wide_characters

_ENGLISH = {
    "instead": "Use `{instead}`, not `{failed}`",
    "first": "Run {earlier} before `{failed}`",
    "content": "**When** about to run `{failed}`\n\n**Do** {title}\n\n**Why** it has failed before: {error}",
    "reason": "{title}. In earlier conversations `{failed}` failed here: {error}",
    "skill": "Before running `{failed}` in this project",
}
_CHINESE = {
    "instead": "用 `{instead}`，不要用 `{failed}`",
    "first": "运行 `{failed}` 之前先运行 {earlier}",
    "content": "**何时** 准备运行 `{failed}`\n\n**做法** {title}\n\n**原因** 它在多次对话中失败过：{error}",
    "reason": "{title}。`{failed}` 在之前的对话中失败过：{error}",
    "skill": "在本项目中运行 `{failed}` 之前",
}


def plain_wording(members: Sequence[Memory]) -> tuple[str, str]:
    """The title and the content: the slip that they share, or else the most typical lesson."""
    if slips := _common_slips(members):
        phrases = _phrases(slips, members)
        return shorten(phrases["title"], TITLE_LENGTH), phrases["content"]
    lessons = [member for member in members if member.kind == "fact"] or members
    typical = max(lessons, key=lambda one: sum(overlap(lesson_of(one), lesson_of(other)) for other in members))
    return title_of(typical), lesson_of(typical)


def plain_ability(pattern: Memory, members: Sequence[Memory]) -> Ability | None:
    """Only what was seen to work: a guard if another command did the job, a skill if some had to come first."""
    if not (slips := _common_slips(members)):
        return None
    phrases, last = _phrases(slips, members), slips[-1]
    command, ability = head(last.failed), partial(Ability, id="", project=pattern.project, pattern=pattern.id)
    if not last.is_substitution:
        steps = "\n".join(f"{number}. `{step}`" for number, step in enumerate(last.steps, 1))
        text = f"{phrases['reason']}\n\n{steps}"
        return ability(kind="skill", name=slug("before", *command), when=phrases["skill"], text=text)
    unless = last.added if head(last.instead) == command else ()
    if any(matches(command, unless, slip.steps[-1]) for slip in slips):
        return None
    return ability(kind="guard", name=slug("stop", *command), command=command, unless=unless, text=phrases["reason"])


def _common_slips(members: Sequence[Memory]) -> list[Slip]:
    """Each member's, if most of them have the same one."""
    each = list(map(slips_of, members))

    def like(slip: Slip) -> list[Slip]:
        return [same for theirs in each for same in [other for other in theirs if is_same_slip(slip, other)][:1]]

    shared = (like(slip) for slips in each for slip in slips)
    most: list[Slip] = max(shared, key=len, default=[])
    return most if len(most) * 2 > len(members) else []


def _phrases(slips: Sequence[Slip], members: Sequence[Memory]) -> dict[str, str]:
    last = slips[-1]
    forms = _CHINESE if wide_characters(members[-1].parts.request) else _ENGLISH
    failed = head(last.failed)
    # Without the arguments of that one occasion.
    rest = last.failed[len(failed) :]
    instead = tuple(word for word in last.instead if word not in rest)
    parts = {
        "failed": " ".join(failed),
        "instead": " ".join(instead),
        "earlier": ", ".join(f"`{step}`" for step in last.steps[:-1] or last.steps),
        "error": last.error,
    }
    parts["title"] = forms["instead" if last.is_substitution else "first"].format_map(parts)
    return {name: form.format_map(parts) for name, form in forms.items()} | {"title": parts["title"]}

"""The week's figures as lines of text, for `status` and `usage`."""

from workers.cli.common import short
from workers.client import Json

MOST_REPEATED = 5


def _rows(week: Json) -> list[tuple[str, str]]:
    """Each line with its heading, which may be empty."""
    handed = (
        f"{_counted(week['memories'], 'memory', 'memories')} to {_counted(week['conversations'], 'conversation')}, "
        f"with {_counted(week['briefs'], 'brief')} and {_counted(week['reminders'], 'reminder')}: "
        f"about {week['handedTokens']:,} tokens"
    )
    navigating = f", {week['navigatingTokens']:,} on navigated recall" if week["navigatingTokens"] else ""
    lines = [f"{short(each['id'])}  {each['title']} ({_counted(each['times'], 'time')})" for each in week["repeated"]]
    if len(lines) > MOST_REPEATED:
        lines[MOST_REPEATED:] = [f"and {len(lines) - MOST_REPEATED} more, which --json lists"]
    return [
        ("Handed", handed if week["memories"] else "nothing"),
        ("Spent", f"{week['distillingTokens']:,} tokens on distilling{navigating}, in all projects"),
        ("Repeated", "you said these again, although the agent had been handed them:" if lines else "nothing"),
        *(("", line) for line in lines),
    ]


def show_week(week: Json, where: str) -> str:
    return "\n".join([f"This week (the last 7 days), {where}:", *(f"{name:<10}{text}" for name, text in _rows(week))])


def _counted(number: int, one: str, many: str = "") -> str:
    return f"{number:,} {one if number == 1 else many or one + 's'}"

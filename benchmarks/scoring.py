"""Scores what was handed over in a history against its labels.

An entry tells a note if it came from one of the note's turns and shows its terms.

helped       Of the needs, those that were told in their conversation, in time.
useful       Of the entries after the opening, those that tell a note which the conversation needed or would welcome.
misleading   Of the same, those that tell only outdated notes, or are a rejected turn that tells none.
characters   All that was handed over, the opening included, for each turn.

An entry that is neither, and comes from work that the conversation continues, counts on no side.
"""

from collections import Counter, defaultdict

from benchmarks.timing import markdown_table

SHARES = {
    "helped": ("needs met", "needs"),
    "useful": ("useful", "judged"),
    "misleading": ("misleading", "judged"),
    "turns with an injection": ("turns with an injection", "turns"),
    "true standing rules": ("true rules", "rules"),
    "rejections noticed": ("true rejections", "rejections"),
    "true rejections": ("true rejections", "marked as rejected"),
}


def count(history, handed):
    """The counts behind the figures. Those of several histories add up."""
    counts = Counter(turns=len(history.turns), characters=sum(len(each.text) for each in handed))
    counts["turns with an injection"] = len({each.turn for each in handed if each.occasion != "opening"})
    by_session = defaultdict(list)
    for each in handed:
        by_session[history.turns[each.turn].session] += [(each, entry, _told(history, entry)) for entry in each.entries]
    for labels in history.labels:
        here = by_session[labels.session]
        for need in labels.needs:
            in_time = (told for each, _, told in here if history.order[each.turn] <= history.order[need.turn])
            counts.update({"needs": 1, "needs met": int(any(need.note in told for told in in_time))})
        for each, entry, told in here:
            if each.occasion != "opening" and (verdict := _verdict(history, labels, each.turn, entry, told)):
                counts.update(["judged", verdict])
    return counts


def count_stored(history, rules, rejected):
    """`rules` has each standing rule's source turns, and `rejected` the turns that were marked so."""
    laid_down = {source for note in history.notes.values() if note.kind == "rule" for source in note.sources}
    return Counter(
        {
            "rules": len(rules),
            "true rules": sum(not laid_down.isdisjoint(sources) for sources in rules),
            "rejections": len(history.rejected),
            "marked as rejected": len(rejected),
            "true rejections": len(history.rejected & rejected),
        }
    )


def _told(history, entry):
    text = entry.text.lower()
    return {
        note.id
        for note in history.notes.values()
        if note.sources & entry.sources and all(any(term.lower() in text for term in group) for group in note.terms)
    }


def _verdict(history, labels, turn, entry, told):
    if told & {*labels.related, *(need.note for need in labels.needs)}:
        return "useful"
    if told:
        ends = [history.notes[note].until for note in told]
        misleads = all(end and history.order[end] < history.order[turn] for end in ends)
    else:
        misleads = entry.is_turn and entry.sources & history.rejected
    if misleads:
        return "misleading"
    return None if any(history.turns[source].session in labels.continues for source in entry.sources) else "noise"


def figures_table(rows):
    """`rows` has the counts by history and system."""

    def cells(counts):
        shares = [
            f"{counts[part] / counts[whole]:.3f} ({counts[part]} of {counts[whole]})" if counts[whole] else "-"
            for part, whole in SHARES.values()
        ]
        return [*shares[:3], f"{counts['characters'] / counts['turns']:,.0f}", *shares[3:]]

    names = list(SHARES)
    headings = ["History", "System", *names[:3], "characters a turn", *names[3:]]
    return markdown_table(headings, [[*key, *cells(counts)] for key, counts in rows.items()])

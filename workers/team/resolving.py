"""On a team's server, one answer settles every conflict between the same two texts, whoever shared them."""

import dataclasses
from contextlib import suppress

from msgspec.structs import replace

from pipeline.errors import Refused
from pipeline.store.records import Conflict, Memory, derived_id
from pipeline.text import plain
from workers.operations import OPERATIONS
from workers.operations.call import Call
from workers.operations.writes import Resolve, Revise


def resolve_alike(call: Call, arguments: Resolve) -> object:
    def run(name: str, subject: str, given: Resolve | Revise) -> object:
        return OPERATIONS[name].run(dataclasses.replace(call, id=derived_id(call.id, subject)), given)

    def texts(conflict: Conflict) -> list[str]:
        return [plain(call.find(Memory, side).content) for side in (conflict.old, conflict.new)]

    asked = call.find(Conflict, arguments.conflict_id)
    sides = texts(asked)
    with call.reading() as (shelf,):
        alike = {c: said for c in shelf.conflicts() if c.id != asked.id and {*(said := texts(c))} == {*sides}}
    result = run("memory_conflict_resolve", asked.id, arguments)
    kept = sides[0 if arguments.keep == "old" else 1]
    for conflict, (old, _) in alike.items():
        keep = "both" if arguments.keep == "both" else "old" if old == kept else "new"
        with suppress(Refused):  # An earlier step may have ended it.
            run(
                "memory_conflict_resolve",
                conflict.id,
                replace(arguments, conflict_id=conflict.id, keep=keep, content=None),
            )
    if arguments.content:
        for twin in {c.old if old == kept else c.new for c, (old, _) in alike.items()} - {asked.new}:
            with suppress(Refused):
                run("memory_revise", twin, Revise(id=twin, content=arguments.content))
    return result

"""The life of a skill or a guard, from proposal to rollback. Its text and its rule never change."""

from __future__ import annotations

from typing import TYPE_CHECKING

from msgspec.structs import replace

from pipeline.domain.jobs import RecordOutcomes, SetAbilityState
from pipeline.domain.records import INSTALLED, Ability, Memory, Stage, Versioned, new_id, now
from pipeline.errors import Refused

if TYPE_CHECKING:
    from pipeline.store.draft import Draft

EVOLUTION = "evolution"
PROMOTED_AFTER, FROZEN_AFTER = 3, 3
MOST_INSTALLED = 100
UNDECIDED: tuple[Stage, ...] = ("proposed", "replayed")


def holds(pattern: Versioned | None) -> bool:
    """Whether the pattern is in use. While it is not, its guard or skill is turned off."""
    return isinstance(pattern, Memory) and pattern.is_current(now()) and not pattern.rejected


def _of(draft: Draft, pattern: Memory) -> list[Ability]:
    return draft.linked(Ability, pattern.project, ("ability", pattern.id))


def propose(draft: Draft, pattern: Memory, ability: Ability | None, run: str) -> None:
    """Proposes it in place of any undecided one. Nobody is asked again about a pattern that they have decided on."""
    earlier = [old for old in _of(draft, pattern) if old.state != "lapsed"]
    if ability and all(old.state in UNDECIDED for old in earlier):
        new = replace(ability, id=new_id(), project=pattern.project, pattern=pattern.id)
        lapsed = (replace(old, state="lapsed") for old in earlier)
        draft.change("proposed", ability.kind, EVOLUTION, new, *lapsed, run=run)


def without_pattern(draft: Draft, pattern: Memory) -> list[Ability]:
    """Its guards and skills as they are once it is retired."""
    live = (old for old in _of(draft, pattern) if old.state in (*INSTALLED, *UNDECIDED))
    return [replace(old, state="frozen" if old.state in INSTALLED else "lapsed") for old in live]


def advance(draft: Draft, job: SetAbilityState) -> str:
    """Takes a guard or a skill one step on, and returns the ledger entry."""
    old = draft.need(Ability, job.id)
    match job.step:
        case "replayed":
            state: Stage = "replayed" if old.state == "proposed" else old.state
            new = replace(old, state=state, replay=job.replay)
        case "approved":
            _check_may_install(draft, old)
            new = replace(old, state="trial", heeded=0, overridden=0, failed=0, streak=0)
        case "rejected" if old.state in UNDECIDED:
            new = replace(old, state="rejected")
        case "rolled back" if old.state in (*INSTALLED, "frozen"):
            new = replace(old, state="rolled back")
        case _:
            raise Refused(f"This {old.kind} cannot be {job.step}: its state is `{old.state}`.")
    return old.entry if new == old else draft.change(job.step, old.kind, "user", new)


def _check_may_install(draft: Draft, ability: Ability) -> None:
    installed = draft.linked(Ability, ability.project, "installed")
    if ability.state in (*INSTALLED, "lapsed"):
        raise Refused(f"This {ability.kind} cannot be approved: its state is `{ability.state}`.")
    if not holds(draft.get(ability.pattern)):
        raise Refused("Its pattern has been retired or set aside. Restore that first.")
    if ability.kind == "guard" and ability.replay is None:
        raise Refused("A guard must be replayed before it is approved.")
    if ability.kind == "skill" and any((old.kind, old.name) == ("skill", ability.name) for old in installed):
        raise Refused("A skill of that name is installed already. Roll that one back first.")
    if len(installed) >= MOST_INSTALLED:
        raise Refused(f"A project can have {MOST_INSTALLED} skills and guards. Roll one back first.")


def count_firings(draft: Draft, job: RecordOutcomes) -> None:
    for ability_id, outcome in job.outcomes.items():
        old = draft.get(ability_id)
        if not (isinstance(old, Ability) and old.state in INSTALLED):
            continue
        # A repeat that fails proves a guard right. A skill after which the work fails has not helped.
        is_against = outcome == ("overridden" if old.kind == "guard" else "failed")
        new = replace(old, **{outcome: getattr(old, outcome) + 1}, streak=old.streak + 1 if is_against else 0)
        draft.change("fired", outcome, EVOLUTION, new)
        helped = new.heeded + (new.failed if new.kind == "guard" else 0)
        if new.streak >= FROZEN_AFTER:
            draft.change("frozen", f"{outcome} {FROZEN_AFTER} times running", EVOLUTION, replace(new, state="frozen"))
        elif new.state == "trial" and not is_against and helped >= PROMOTED_AFTER:
            draft.change("promoted", "it passed its trial", EVOLUTION, replace(new, state="promoted"))

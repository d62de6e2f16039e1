"""Tells what an undo would do, before it is done."""

from typing import Any

from pipeline.domain.views import Brief, brief
from pipeline.store.history import changes_between
from workers.operations.call import Call
from workers.operations.declare import Result, operation
from workers.operations.reads import ById


class Effect(Result, frozen=True):
    memory: Brief
    content: tuple[str, str] | None
    """As it is and as it would be, if those differ."""
    changes: dict[str, tuple[Any, Any]]
    has_changed: bool
    """Something else has changed the memory since."""


class Effects(Result, frozen=True):
    effects: list[Effect]


@operation("undo_preview")
def preview_undo(call: Call, arguments: ById) -> Effects:
    """It takes the full id of an entry or a run."""
    from pipeline.reconcile.undo import reversals  # These load LanceDB, which set-up must not wait for.
    from pipeline.store.draft import Draft

    call.check_is_user()
    scratch = Draft(call.service.store, call.service.models, {}, call.service.foreground.pause)
    return Effects(
        effects=[
            Effect(
                memory=brief(now),
                content=None if now.content == then.content else (now.content, then.content),
                changes=changes_between(now, then),
                has_changed=has_changed,
            )
            for now, then, has_changed in reversals(scratch, arguments.id)
        ]
    )

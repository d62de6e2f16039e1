"""Takes from an agent's transcript what its hooks don't tell: the turns to capture, and what was said earlier."""

import time
from pathlib import Path

from msgspec.structs import replace

from pipeline.activity.conversations import Conversations
from pipeline.domain.turn import RawTurn
from pipeline.errors import Fault
from pipeline.language.cut import cut
from workers.hook.context import Context
from workers.hook.operations import Hook
from workers.hook.protocol import Capture, Json, Recall
from workers.hook.talk import Talk
from workers.hosts.transcripts import LoggedTurn

LAG_SECONDS = 0.5
"""How long a transcript may take to show the turn that has ended."""
TURNS_SEARCHED = 10
"""The latest turns, whose tool calls are searched for secrets again. Of the others, only the requests are."""
PREVIOUS_CHARS = 2000


class Transcripts:
    def __init__(self, context: Context, hook: Hook, conversations: Conversations) -> None:
        self._context, self._hook, self._conversations = context, hook, conversations

    def catch_up(self, talk: Talk) -> None:
        """For a conversation whose earlier events went to another process, or to none."""
        context, turns = self._context, self._read(talk)
        secrets = context.secrets.of(talk.event.session)
        for each in turns:
            secrets.learn(each.turn.request)
            context.privacy.recall(talk.request(Recall, prompt=each.turn.request, turn=each.number))
        for _, _, turn, *_ in turns[-TURNS_SEARCHED:]:
            commands = [call.target for call in turn.calls if call.action == "run"]
            secrets.learn_turn("", turn.result, commands, [call.output for call in turn.calls])
        talk.heard.prompts, talk.heard.said = talk.progress.prompts, None
        if not turns:
            return
        if not talk.progress.prompts:
            # It began before we were set up, or is a fork. Only `backfill` takes those turns.
            is_in_a_turn = talk.event.moment not in ("start", "compacted", "prompt", "end")
            talk.advance(settled=max(talk.progress.settled, turns[-1].number - is_in_a_turn))
            talk.advance(open=turns[-1].number - talk.progress.settled)
        if turns[-1].number > talk.progress.settled:
            talk.heard.said = turns[-1].turn.request
        talk.heard.previous = _as_previous(turns[-1].turn)

    def parent(self, talk: Talk) -> str | None:
        try:
            header = talk.event.transcript and talk.host.logs.read_header(Path(talk.event.transcript))
        except (Fault, OSError):  # Reading its turns tells of that.
            return None
        return header.parent if header else None

    def settle(self, talk: Talk) -> Json:
        """Captures the turn that has ended, and any before it that broke off with no event to say so."""
        event, settled = talk.event, talk.progress.settled
        turns, give_up = (
            self._read(talk),
            time.monotonic() + LAG_SECONDS * (event.moment == "stop" and talk.progress.open > 0),
        )
        while event.transcript and not (turns and turns[-1].number > settled) and time.monotonic() < give_up:
            time.sleep(LAG_SECONDS / 5)
            turns = self._read(talk)
        if not turns:
            talk.advance(settled=talk.progress.turn, open=0)
            return {}
        if event.moment == "stop":  # The transcript may lack its last words yet.
            ended = replace(turns[-1].turn, result=turns[-1].turn.result or event.answer, completed=True)
            turns[-1] = turns[-1]._replace(
                turn=ended if turns[-1].turn.completed else replace(ended, result=event.answer or ended.result)
            )
        # A turn whose prompt we never saw ran with our hooks off.
        seen_live = max(talk.progress.open, event.moment == "stop")
        kept_out = self._context.activity.kept_out(event.session)
        for each in turns[max(len(turns) - seen_live, 0) :]:
            if each.number > settled and each.number not in kept_out and not each.is_copy:
                self._capture(talk, each, is_last=each is turns[-1])
        talk.advance(settled=turns[-1].number, open=0)
        talk.heard.previous, talk.heard.said, talk.heard.stopped = _as_previous(turns[-1].turn), "", {}
        settings, model = talk.place.settings, _model(talk, turns[-1])
        return (
            {"distil": model}
            if model[0] and settings.writes and settings.distills and not settings.endpoint_url
            else {}
        )

    def _capture(self, talk: Talk, logged: LoggedTurn, *, is_last: bool) -> None:
        (provider, model), stopped = _model(talk, logged), talk.heard.stopped if is_last else {}
        fields = {"turn": logged.number, "parts": logged.turn, "provider": provider, "model": model, "stopped": stopped}
        if self._hook.answer(talk.request(Capture, **fields))["queued"]:
            self._hook.wake_worker()

    def _read(self, talk: Talk) -> list[LoggedTurn]:
        """Nothing, if there is no transcript or it cannot be read. `doctor` tells of the latter."""
        if not talk.event.transcript:
            return []
        try:
            turns: list[LoggedTurn] = talk.host.logs.read_turns(Path(talk.event.transcript))
        except FileNotFoundError:
            return []
        except (Fault, OSError) as error:
            cause = error.strerror if isinstance(error, OSError) else error
            self._conversations.note_run(talk.host.name, "transcript", f"A transcript could not be read: {cause}")
            return []
        if turns or (talk.event.moment == "stop" and talk.heard.said):
            fault = None if turns else "A transcript showed no turn in a known form."
            self._conversations.note_run(talk.host.name, "transcript", fault)
        return turns


def _model(talk: Talk, logged: LoggedTurn) -> tuple[str, str]:
    """A transcript names the model, but only the agent's environment tells where that was reached."""
    route = talk.event.route
    return (logged.model.provider + route, logged.model.model) if logged.model and route is not None else ("", "")


def _as_previous(turn: RawTurn) -> str:
    return f"{cut(turn.request, PREVIOUS_CHARS)}\n{cut(turn.result, PREVIOUS_CHARS)}".strip()

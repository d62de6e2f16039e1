"""Takes from an agent's transcript what its hooks don't tell: the turns to capture, and what was said earlier."""

import time
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from pipeline.activity.conversations import Conversations
from pipeline.capture.candidate import learn_secrets
from pipeline.domain.turn import RawTurn
from pipeline.errors import Fault
from pipeline.language.cut import cut
from workers.hook.context import Context
from workers.hook.operations import Hook
from workers.hook.protocol import Capture, Json, Recall
from workers.hook.talk import Talk
from workers.hosts.transcripts import Header, LoggedTurn, sound_turns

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
        context, heard, turns = self._context, talk.heard, self._read(talk)
        secrets = context.secrets.of(talk.event.session)
        for each in turns:
            secrets.learn(each.turn.request)
            context.privacy.recall(talk.request(Recall, prompt=each.turn.request, turn=each.number))
        for each in turns[-TURNS_SEARCHED:]:
            learn_secrets(each.turn, secrets)
        if heard.prompts != talk.progress.prompts:
            heard.prompts, heard.said = talk.progress.prompts, None
        if not turns:
            return
        if not talk.progress.prompts:
            _join(talk, turns[-1])
        talk.advance(settled=max([talk.progress.settled, *(each.number for each in turns if each.is_copy)]))
        if heard.said is None and turns[-1].number > talk.progress.settled:
            heard.said = turns[-1].turn.request
        heard.previous = _as_previous(turns[-1].turn)

    def header(self, talk: Talk) -> Header | None:
        with suppress(Fault, OSError):  # Reading its turns tells of that.
            return talk.host.logs.read_header(Path(talk.event.transcript)) if talk.event.transcript else None
        return None

    def settle(self, talk: Talk) -> Json:
        """Captures the turn that has ended, and any before it that broke off with no event to say so."""
        event, settings, turns = talk.event, talk.place.settings, self._read_to_the_end(talk)
        if not turns:
            return {}
        if (last := turns[-1]).number > talk.progress.settled:
            if event.moment == "stop" and not last.turn.completed:  # The transcript lacks its last words yet.
                ended = replace(last.turn, result=event.answer or last.turn.result, completed=True)
                turns[-1] = last = last._replace(turn=ended)
            # A turn whose prompt we never saw ran with our hooks off.
            seen_live = max(talk.progress.open, event.moment == "stop")
            kept_out = self._context.activity.kept_out(event.session)
            for each in turns[max(len(turns) - seen_live, 0) :]:
                if each.number > talk.progress.settled and each.number not in kept_out and not each.is_copy:
                    self._capture(talk, each, is_last=each is last)
            talk.advance(settled=last.number, open=0)
            talk.heard.previous, talk.heard.stopped = _as_previous(last.turn), {}
        elif self._is_answered_again(talk, last):
            last = last._replace(turn=replace(last.turn, result=event.answer, completed=True))
            self._capture(talk, last, is_last=True, is_late=True)
            talk.heard.previous, talk.heard.stopped = _as_previous(last.turn), {}
        model = _model(talk, last)
        is_for_the_agent = model[0] and settings.writes and settings.distills and not settings.endpoint_url
        return {"distil": model} if is_for_the_agent else {}

    def _is_answered_again(self, talk: Talk, settled: LoggedTurn) -> bool:
        """Whether the agent has stopped once more, with no prompt since that turn."""
        event, dialect = talk.event, talk.host.dialect
        if not (dialect and dialect.answers_again and event.moment == "stop" and event.answer) or talk.progress.open:
            return False
        return settled.number not in self._context.activity.kept_out(event.session)

    def _read_to_the_end(self, talk: Talk) -> list[LoggedTurn]:
        is_due = talk.event.moment == "stop" and talk.event.transcript and talk.progress.open
        give_up = time.monotonic() + (LAG_SECONDS if is_due else 0)
        while not (turns := self._read(talk)) or turns[-1].number <= talk.progress.settled:
            if time.monotonic() >= give_up:
                break
            time.sleep(LAG_SECONDS / 5)
        return turns

    def _capture(self, talk: Talk, logged: LoggedTurn, *, is_last: bool, is_late: bool = False) -> None:
        (provider, model), stopped = _model(talk, logged), talk.heard.stopped if is_last else {}
        fields = {"turn": logged.number, "parts": logged.turn, "provider": provider, "model": model, "stopped": stopped}
        if self._hook.answer(talk.request(Capture, **fields, is_late=is_late))["queued"]:
            self._hook.wake_worker()

    def _read(self, talk: Talk) -> list[LoggedTurn]:
        """Nothing, if there is no transcript or it cannot be read. `doctor` tells of the latter."""
        if not talk.event.transcript:
            return []
        try:
            turns = sound_turns(talk.host.logs.entries(Path(talk.event.transcript)))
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


def _join(talk: Talk, last: LoggedTurn) -> None:
    """The conversation began before we were set up. Only `backfill` takes the turns that are over."""
    event = talk.event
    is_this_prompt = event.moment == "prompt" and last.turn.request == event.prompt and not last.turn.result
    is_running = event.moment in ("before", "after", "call", "stop")
    settled = max(talk.progress.settled, last.number - (is_running or is_this_prompt))
    talk.advance(settled=settled, open=int(is_running and last.number > settled))


def _model(talk: Talk, logged: LoggedTurn) -> tuple[str, str]:
    """A transcript names the model, but only the agent's environment tells where that was reached."""
    route = talk.event.route
    return (logged.model.provider + route, logged.model.model) if logged.model and route is not None else ("", "")


def _as_previous(turn: RawTurn) -> str:
    return f"{cut(turn.request, PREVIOUS_CHARS)}\n{cut(turn.result, PREVIOUS_CHARS)}".strip()

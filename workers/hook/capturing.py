"""The hook's `capture`: redacts a finished turn and puts it in the queue, without the worker."""

from msgspec.structs import replace

from pipeline.capture.candidate import distill_job, late_answer, read_turn, worth_storing
from pipeline.capture.paths import with_paths_from_root
from pipeline.domain.turn import RawTurn
from pipeline.errors import Fault
from pipeline.evolve.firings import queue_firings
from workers.hook.context import Context
from workers.hook.deletes import Deletes
from workers.hook.protocol import Capture
from workers.hosts.dsh import kept_out
from workers.hosts.dsh.events import parse_turn


class Captures:
    def __init__(self, context: Context, deletes: Deletes) -> None:
        self._context, self._deletes = context, deletes
        self.has_queued = False

    def capture(self, request: Capture) -> bool:
        """Returns whether anything of the turn will be stored. A slight one may still be queued for distilling."""
        context, turn = self._context, _turn_of(request)
        settings, caller, folder = context.place(request)
        if (request.stopped or request.loaded) and settings.writes and not caller.incognito:
            queue_firings(context.queue, (request.session, request.turn), turn, request.stopped, request.loaded)
        secrets = context.secrets.of(request.session)
        secrets.learn(turn.request)  # Even from what is not kept, since a later turn may repeat it.
        public = context.privacy.turn(request, with_paths_from_root(turn, folder))
        if not settings.captures or self._deletes.were_called_in(request):
            # Backfill would take it whole.
            kept_out.record_turn(context.activity, request.session, request.turn)
        public = public and self._deletes.what_stays(request, public, secrets)
        if public is None or caller.incognito or not settings.captures:
            return False
        if not (read := read_turn(public, replace(caller, turn=request.turn), settings, secrets)):
            return False
        if request.is_late and not read.keep:
            return False
        job = late_answer(read) if request.is_late else worth_storing(read)
        if job and not settings.distills:
            context.activity.keep_from_models(request.session)
        distill = distill_job(read, request.provider, request.model) if settings.distills else None
        if job or distill:
            context.queue.enqueue_turn(job, distill)
            self.has_queued = True
        return job is not None


def _turn_of(request: Capture) -> RawTurn:
    if request.parts is not None:
        return request.parts
    if request.events is not None:
        return parse_turn(request.events)
    if request.request is None:
        raise Fault("A capture needs either `events`, or `request` and `result`.")
    return RawTurn(request=request.request, result=request.result)

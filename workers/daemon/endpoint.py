"""Sends the model requests to the user's own endpoint, while one is configured."""

from pipeline.chat.endpoint import KEY_FILE, ask_endpoint, read_key
from pipeline.chat.requests import ENDPOINT, Dispatcher, ModelRequest
from pipeline.errors import Fault
from pipeline.log import describe, log
from pipeline.project import stamp
from pipeline.settings import load_settings
from workers.operations.call import Service

IDLE_SECONDS = 2
"""Hooks write their jobs straight to the queue's file, so an idle loop has to look."""
FAULT_SECONDS = 20


def serve_from_endpoint(service: Service, dispatcher: Dispatcher) -> None:
    configured = _stamps(service)
    while True:
        dispatcher.wake.clear()
        try:
            if configured != (configured := _stamps(service)):
                dispatcher.stops.clear(ENDPOINT)  # The user may have mended it, and shouldn't wait out the back-off.
            dispatcher.expire_overdue()
            wait = run_next_request(service)
        except Exception as error:  # The jobs go on waiting, and whatever is wrong may be mended meanwhile.
            log("endpoint", fault=describe(error))
            wait = FAULT_SECONDS
        else:
            wait = IDLE_SECONDS if wait is None else min(wait, IDLE_SECONDS)
        dispatcher.wake.wait(wait)


def _stamps(service: Service) -> list[object]:
    return [stamp(str(file)) for file in (service.home.config, service.home.root / KEY_FILE)]


def run_next_request(service: Service) -> float | None:
    """Returns the seconds until it is worth asking again, or None if there is nothing to do."""
    settings = load_settings(service.home)
    if not (settings.writes and settings.distill and settings.endpoint_url):
        return None
    try:
        key = read_key(service.home, settings)
    except Fault:
        service.dispatcher.stops.note(ENDPOINT, "key")
        raise
    offer = service.dispatcher.next_request(ENDPOINT, settings.distill_daily_tokens)
    if not isinstance(offer, ModelRequest):
        return offer
    request: object = offer
    while isinstance(request, ModelRequest):
        request = service.dispatcher.submit_reply(request.id, ask_endpoint(settings, key, request))
    return 0

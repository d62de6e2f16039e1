"""Sends the model requests to the user's own endpoint, while one is configured."""

from pipeline.chat.endpoint import ask_endpoint, read_key
from pipeline.chat.requests import ENDPOINT, Dispatcher, ModelRequest
from pipeline.log import describe, log
from pipeline.settings import load_settings
from workers.operations.call import Service

IDLE_SECONDS = 2
"""Hooks write their jobs straight to the queue's file, so an idle loop has to look."""
UNAVAILABLE_SECONDS = 20


def serve_from_endpoint(service: Service, dispatcher: Dispatcher) -> None:
    while True:
        dispatcher.wake.clear()
        try:
            dispatcher.expire_overdue()
            wait = run_next_request(service)
        except Exception as error:  # The jobs go on waiting, and whatever is wrong may be mended meanwhile.
            log("endpoint", fault=describe(error))
            wait = UNAVAILABLE_SECONDS
        dispatcher.wake.wait(IDLE_SECONDS if wait is None else wait)


def run_next_request(service: Service) -> float | None:
    """Returns the seconds until it is worth asking again, or None if there is nothing to do."""
    settings = load_settings(service.home)
    if not (settings.writes and settings.distill and settings.endpoint_url):
        return None
    key = read_key(service.home, settings)
    offer = service.lending.next_request(ENDPOINT, settings.distill_daily_tokens)
    if not isinstance(offer, ModelRequest):
        return offer
    request: object = offer
    while isinstance(request, ModelRequest):
        answer = ask_endpoint(settings, key, request)
        request = service.lending.submit_reply(request.id, answer)
    return UNAVAILABLE_SECONDS if answer.end == "unavailable" else 0


run_errand = run_next_request

"""Runs the errands on the user's own endpoint, while one is configured."""

import time

from pipeline.chat.endpoint import ask_endpoint, read_key
from pipeline.chat.requests import ENDPOINT, Dispatcher, ModelRequest
from pipeline.log import describe, log
from pipeline.settings import load_settings
from workers.operations.call import Service

POLL_SECONDS = 2
UNAVAILABLE_SECONDS = 20


def serve_from_endpoint(service: Service, lending: Dispatcher) -> None:
    while True:
        time.sleep(POLL_SECONDS)
        try:
            lending.call_in()
            while (wait := run_errand(service)) == 0:
                pass
        except Exception as error:  # The jobs go on waiting, and whatever is wrong may be mended meanwhile.
            log("endpoint", fault=describe(error))
            wait = UNAVAILABLE_SECONDS
        time.sleep(wait or 0)


def run_errand(service: Service) -> float | None:
    """Returns the seconds until it is worth asking again, or None if there is nothing to do."""
    settings = load_settings(service.home)
    if not (settings.writes and settings.distill and settings.endpoint_url):
        return None
    key = read_key(service.home, settings)
    loan: object = service.lending.borrow(ENDPOINT, settings.distill_daily_tokens)
    if not isinstance(loan, ModelRequest):
        return None
    while isinstance(loan, ModelRequest):
        answer = ask_endpoint(settings, key, loan)
        loan = service.lending.repay(loan.id, answer)
    return UNAVAILABLE_SECONDS if answer.end == "unavailable" else 0

"""Conversations that make the same mistake."""

import json

from pipeline.capture.fixes import describe_fixes

from pipeline.domain.turn import Call

TASKS = (
    ("Add lodash to the project", "I added lodash with pnpm."),
    ("Set up the dependencies so that I can run the app", "The dependencies are installed now."),
    ("We need a date store for the invoices", "Day.js is now available to the invoice module."),
    ("Get the storybook running", "Storybook starts on port 6006."),
)
NPM_ERROR = 'npm error Unsupported URL Type "workspace:": workspace:*'
LESSONS = (
    "Run `make services` before the integration tests, because they need Redis.",
    "The integration tests hang unless Redis is up; `make services` starts it.",
    "Integration tests need Redis, so start it first with `make services`.",
    "Without Redis the integration tests never finish, so run `make services` beforehand.",
)


def fixes(*steps):
    """A step is a command that worked, a (command, error) that failed, or a `Call`."""

    def call(step):
        command, error = (step, "") if isinstance(step, str) else step
        return Call("bash", json.dumps({"command": command}), error, bool(error))

    return describe_fixes([step if isinstance(step, Call) else call(step) for step in steps])


NPM = fixes(("npm install", NPM_ERROR), "pnpm install")
SERVICES = fixes(("pytest tests/api", "ConnectionError: Redis refused"), "make services", "pytest tests/api")


def slip_up(worker, commands=NPM, numbers=range(3), **fields):
    """Returns the turns' ids."""
    turns = [worker.capture(*TASKS[n], **{"fixes": commands, "session": f"s{n}"} | fields) for n in numbers]
    worker.drain()
    return turns


def patterns(worker, **arguments):
    worker.drain()
    return [pattern["memory"] for pattern in worker.call("patterns", **arguments)["patterns"]]


def abilities(worker, **arguments):
    worker.drain()
    return worker.call("abilities", **arguments)["abilities"]


def installed(worker):
    return [ability["id"] for ability in worker.call("installed")["abilities"]]


def approve(worker):
    """Returns the id of the one proposal, and the ledger entry."""
    (ability,) = abilities(worker)
    worker.call("ability", id=ability["id"])
    return ability["id"], worker.call("ability_decide", id=ability["id"], step="approved")["entry"]

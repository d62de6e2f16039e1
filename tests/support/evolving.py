"""Conversations that make the same mistake."""

from pipeline.domain.turn import Step

TASKS = (
    ("Add lodash to the project", "I added lodash with pnpm."),
    ("Set up the dependencies so that I can run the app", "The dependencies are installed now."),
    ("We need a date store for the invoices", "Day.js is now available to the invoice module."),
    ("Get the storybook running", "Storybook starts on port 6006."),
)
NPM_ERROR = 'npm error Unsupported URL Type "workspace:": workspace:*'


def steps(*given):
    """Each is a command that worked, a (command, error) that failed, or a `Step`."""

    def step(one):
        return Step("run", one) if isinstance(one, str) else Step("run", one[0], True, one[1])

    return tuple(one if isinstance(one, Step) else step(one) for one in given)


NPM = steps(("npm install", NPM_ERROR), "pnpm install")
SERVICES = steps(("pytest tests/api", "ConnectionError: Redis refused"), "make services", "pytest tests/api")


def repeat_fix(worker, commands=NPM, numbers=range(3), **fields):
    """Captures a turn with these steps in each of several conversations, and returns the turns' ids."""
    turns = [worker.capture(*TASKS[n], **{"steps": commands, "session": f"s{n}"} | fields) for n in numbers]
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

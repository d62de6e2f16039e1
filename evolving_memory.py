"""The `evolving-memory` command. It stands alone so that its name clashes with nothing in a user's project."""

import os
import sys


def main() -> None:
    # Users' projects have `pipeline/` and `workers/` folders of their own, and PYTHONPATH may point at them.
    foreign = {os.path.realpath(entry) for entry in os.environ.pop("PYTHONPATH", "").split(os.pathsep)}
    foreign.discard(os.path.dirname(os.path.realpath(__file__)))
    sys.path[:] = [entry for entry in sys.path if os.path.realpath(entry) not in foreign]
    # The install line compiles nothing ahead, which saves 300 MB. What we import must then be compiled only once.
    sys.dont_write_bytecode = False

    # An agent waits for these two, and the command line takes a third of a second to load.
    match sys.argv[1:]:
        case ["hook", "--host", agent, *flags] if "--help" not in flags:
            from workers.hook.entry import run_event

            run_event(agent, is_ending="--ending" in flags)
        case ["mcp", "--host", agent]:
            from workers.hook.channel import run_channel

            run_channel(agent)
    from workers.cli import run

    run()


if __name__ == "__main__":
    main()

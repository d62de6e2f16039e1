"""The `evolving-memory` command. It stands alone so that its name clashes with nothing in a user's project."""

import os
import sys
from pathlib import Path


def main() -> None:
    # Users' projects have `pipeline/` and `workers/` folders of their own, and PYTHONPATH may point at them.
    foreign = {Path(entry).resolve() for entry in os.environ.pop("PYTHONPATH", "").split(os.pathsep)}
    foreign.discard(Path(__file__).resolve().parent)
    sys.path[:] = [entry for entry in sys.path if Path(entry).resolve() not in foreign]

    from workers.cli import run

    run()


if __name__ == "__main__":
    main()

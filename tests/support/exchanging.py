"""Import and export at a worker, through the same readers, jobs and writers as the commands."""

import json
from collections import Counter
from pathlib import Path

import msgspec

from pipeline.domain.records import GLOBAL, Memory, new_id
from pipeline.errors import Fault
from pipeline.exchange.lines import Tracked
from pipeline.exchange.reading import Destination, Remark
from pipeline.exchange.sources import open_source
from workers.cli.exporting import save_bundle
from workers.cli.importing import jobs_for


def read(path):
    """The memories in a file or folder, and the messages about it."""
    with open_source(
        path, None, Destination("shop", path if path.is_dir() else path.parent), lambda *_: Tracked()
    ) as source:
        found = [*source.remarks, *source.records]
    messages = [
        str(each) if isinstance(each, Fault) else each.text for each in found if isinstance(each, Fault | Remark)
    ]
    return [each for each in found if isinstance(each, Memory)], messages


def jobs_from(worker, path, run, to=None, faults=0):
    to = to or Destination("shop")

    def tracked(folder, keys):
        found = worker.call("imported_lines", folder=folder, keys=keys, everywhere=to.project == GLOBAL)
        return msgspec.convert(found, Tracked)

    with open_source(path, None, to, tracked) as source:
        found = [*source.remarks, *source.records]
    assert sum(isinstance(each, Fault) for each in found) == faults
    sound = [each for each in found if not isinstance(each, Remark | Fault)]
    return list(jobs_for(sound, run, source, lambda share: None))


def bring(worker, path, run=None, **options):
    outcomes = Counter()
    for job in jobs_from(worker, path, run or new_id(), **options):
        outcomes.update(worker.writer.submit(job, new_id()).result())
    return dict(outcomes)


def export(worker, target, form="json", every=True):
    file = Path(worker.call("export", format=form.replace("okf", "json"), all=every)["path"])
    if form == "okf":
        with file.open("rb") as backup:
            save_bundle(backup, target, None if every else "shop")
    else:
        file.replace(target)
    return target


def write(file, content):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes((content if isinstance(content, str) else json.dumps(content, indent=1)).encode())
    return file


def edit(file, old, new):
    text = file.read_text(encoding="utf-8")
    assert old in text
    write(file, text.replace(old, new))

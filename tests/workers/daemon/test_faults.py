"""Whatever breaks, the turn goes on, the user is told why, and nothing that was acknowledged is lost."""

import os
import shutil
import subprocess
import sys
import time
from contextlib import suppress

import pytest

from benchmarks.faults import DISTILLING, run_faults
from pipeline.domain.jobs import Undo
from pipeline.errors import Fault, Unavailable
from pipeline.home import Home
from pipeline.models.cache import model_folder
from pipeline.salvage import is_sound, salvage
from pipeline.settings import Settings
from pipeline.store import upkeep
from pipeline.store.repair import is_whole, repair_table
from pipeline.store.table import lance_folder, manifests, spare_manifest
from pipeline.tasks import open_queue
from tests.support import product as driving
from tests.support.faults import PORT, QUESTION, contents, posix, remember_turn
from tests.support.product import Refused
from tests.support.queues import retry_at_once
from workers import launch
from workers.cli import doctor
from workers.client import Client


@posix
def test_random_kills_lose_double_and_bring_back_nothing(tmp_path, models):
    def is_enough(outcome):
        """Where a kill lands is up to the system, so the run goes on until it has met each of these."""
        return (
            outcome.kills.total() >= 25
            and all(outcome.acknowledged[deed] for deed in ("capture", "save", "revise", "search"))
            and all(outcome.kills[victim] for victim in ("hook", "worker, commit"))
            and any(outcome.kills[f"worker, {phase}"] for phase in DISTILLING)
        )

    outcome = run_faults(tmp_path, kills=200, seed=3, stop=is_enough)
    assert outcome.violations == []
    assert is_enough(outcome) and outcome.lessons


@pytest.fixture
def small_disk(product):
    product.home.mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", "size=8m", "tmpfs", product.home]
    if not shutil.which("mount") or subprocess.run(mount, capture_output=True).returncode:
        pytest.skip("needs the right to mount")
    yield product.home
    product.close()
    subprocess.run(["umount", "--lazy", product.home], check=True)


def test_a_full_disk_is_named_and_work_goes_on_once_there_is_room(product, small_disk):
    product.tool("memory_save", content=PORT)
    filler = small_disk / "filler"
    with suppress(OSError):
        filler.write_bytes(bytes(9 << 20))
    assert "8080" in product.recall(QUESTION)["text"]
    with pytest.raises(Refused, match=r"disk is full|No space left"):
        product.tool("memory_save", content="We deploy on Fridays")
    kept = 0
    for number in range(5):
        with suppress(Refused):
            kept += remember_turn(product, number, wait=False)
    product.cli("worker", "stop")
    assert "No space left on device" in product.recall(QUESTION)["fault"]
    filler.unlink()
    remember_turn(product, 9)
    assert [memory["kind"] for memory in product.memories()].count("episode") == kept + 1


@posix
def test_a_read_only_folder_is_named_and_mended(product, monkeypatch):
    product.cli("save", PORT)
    product.close()
    if os.geteuid() == 0:
        if not shutil.which("setpriv"):
            pytest.skip("permissions don't bind root")
        bound = product.root / "bound"
        bound.write_text(f'#!/bin/sh\nexec setpriv --bounding-set=-dac_override "{driving.COMMAND}" "$@"\n')
        bound.chmod(0o755)
        monkeypatch.setattr(driving, "COMMAND", str(bound))
    subprocess.run(["chmod", "-R", "a-w", product.home], check=True)
    assert "The data folder cannot be written (Permission denied)" in product.recall(QUESTION)["fault"]
    with pytest.raises(Refused, match="The data folder cannot be written"):
        remember_turn(product, 1)
    assert "folder    mended" in product.cli("doctor", "--fix")
    remember_turn(product, 2)
    assert "8080" in product.recall(QUESTION)["text"]


def test_a_damaged_queue_and_table_are_named_and_mended_under_a_running_hook(product):
    product.tool("memory_save", content=PORT)
    remember_turn(product, 1)
    product.cli("worker", "stop")
    manifests(product.home / "store")[0].write_bytes(b"")
    assert remember_turn(product, 2, wait=False)
    while "still starting" in (fault := product.recall(QUESTION)["fault"]):
        pass
    assert fault == "The worker cannot start. The store cannot be read. Run `evolving-memory doctor --fix`."
    open_queue(Home(product.home)).scrub()
    subprocess.run([sys.executable, "-c", "open('queue.db', 'r+b').write(b'x' * 200)"], cwd=product.home, check=True)
    mended = product.cli("doctor", "--fix")
    assert "databases mended" in mended and "with every commit" in mended
    remember_turn(product, 3)
    assert len(product.memories()) == 4
    assert len(list(product.home.glob("backups/damaged-*"))) == 2


@pytest.mark.parametrize(
    ("harm", "least"),
    [
        (lambda data: bytes(4096) + data[4096:], 300),
        (lambda data: data[:81920] + b"\xff" * 4096 + data[86016:], 270),
        (lambda data: data[:-5000], 250),
        (lambda data: b"not a database" * 100, 0),
    ],
    ids=["header", "middle", "cut short", "all"],
)
def test_the_jobs_that_can_still_be_read_are_salvaged(tmp_path, harm, least):
    home = Home(tmp_path)
    queue = open_queue(home)
    queue.storage.sql("pragma synchronous = off")
    for number in range(300):
        queue.enqueue(Undo(id=f"{number:0200}"))
    queue.close()
    home.queue.write_bytes(damaged := harm(home.queue.read_bytes()))
    assert not is_sound(home.queue)
    salvage(home, home.queue, lambda elsewhere: open_queue(elsewhere).close())
    assert is_sound(home.queue)
    assert len({queue.decode(row)[1].id for row in queue.all_rows()}) >= least
    assert [file.read_bytes() for file in home.backups.glob("*/queue.db")] == [damaged]


def test_a_hook_does_not_write_into_a_queue_file_that_was_removed(tmp_path):
    queue = open_queue(Home(tmp_path))
    queue.enqueue(Undo(id="before"))
    for file in tmp_path.glob("queue.db*"):
        file.unlink()
    queue.enqueue(Undo(id="after"))
    assert open_queue(Home(tmp_path)).status().pending == 1


def test_the_only_version_left_after_upkeep_is_mended(worker):
    worker.save(PORT)
    upkeep.tidy(worker.table)
    [only] = manifests(worker.home.table)
    only.unlink()
    with pytest.raises(Fault, match="doctor --fix"):
        worker.restart()
    assert "every commit" in repair_table(worker.home)
    worker.restart()
    assert worker.active_facts() == {PORT}


def test_damaged_rows_cost_their_commit_which_the_backup_keeps_until_an_erasure(worker):
    first = worker.save(PORT)["id"]
    before = set(lance_folder(worker.home.table).glob("data/*"))
    worker.save("We deploy on Fridays")
    [newest] = set(lance_folder(worker.home.table).glob("data/*")) - before
    newest.write_bytes(newest.read_bytes()[:500])
    damaged = contents(worker.home.table)
    assert not is_whole(worker.home)
    assert "went back by 1 " in repair_table(worker.home)
    assert contents(next(worker.home.backups.glob("*/store"))) == damaged
    worker.restart()
    assert worker.active_facts() == {PORT}
    worker.call("memory_delete", id=first, confirm=True)
    assert not any(worker.home.backups.iterdir())


def test_a_store_beyond_repair_is_left_as_it_was(worker):
    worker.save(PORT)
    for file in (*manifests(worker.home.table), spare_manifest(worker.home.table)):
        file.write_bytes(b"gone")
    damaged = contents(worker.home.table)
    with pytest.raises(Fault, match="left as it was"):
        repair_table(worker.home)
    assert contents(worker.home.table) == damaged


@posix
def test_a_half_written_model_is_named_and_prepared_again(product, monkeypatch):
    whole = {name: model_folder(name) for name in (Settings().embedder, Settings().judge, Settings().reranker)}
    product.env["EVOLVING_MEMORY_MODEL_CACHE"] = str(product.root / "models")
    monkeypatch.setenv("EVOLVING_MEMORY_MODEL_CACHE", str(product.root / "models"))

    def prepare(*_):
        """The real export takes half a minute."""
        for name, folder in whole.items():
            if not model_folder(name).exists():
                shutil.copytree(folder, model_folder(name), copy_function=os.symlink)

    prepare()
    weights = max(model_folder(Settings().embedder).iterdir(), key=lambda file: file.stat().st_size)
    with weights.open("rb") as file:
        start = file.read(1 << 20)
    weights.unlink()
    weights.write_bytes(start)
    assert "is damaged. Run `evolving-memory doctor --fix`" in product.run("search", "port").stderr
    assert remember_turn(product, 1, wait=False)
    monkeypatch.setattr(doctor, "prepare_models", prepare)
    checks = {check.name: check for check in doctor.examine(Home(product.home), fix=True)}
    assert checks["models"].detail == "mended: prepared again" and checks["probe"].ok
    assert len(product.memories()) == 1


def varint(number):
    return bytes((number >> shift) & 127 | (128 if shift < 28 else 0) for shift in range(0, 35, 7))


def test_an_erasure_clears_the_disk_after_the_clock_was_put_back(worker):
    started = int(time.time())
    doomed = worker.save(PORT)["id"]
    worker.save("We deploy on Fridays")
    month = 30 * 86400
    for manifest in manifests(worker.home.table):
        for second in range(started - 60, int(time.time()) + 1):
            manifest.write_bytes(manifest.read_bytes().replace(varint(second), varint(second + month)))
    old = [file for file in lance_folder(worker.home.table).rglob("*") if file.is_file() and file.suffix != ".json"]
    for file in old:
        os.utime(file, (started + month,) * 2)
    worker.restart()
    assert worker.table.lance.list_versions()[0]["timestamp"].timestamp() > started + month / 2
    worker.call("memory_delete", id=doomed, confirm=True)
    assert [file for file in old if file.exists()] == []
    worker.restart()
    assert worker.active_facts() == {"We deploy on Fridays"}


def test_no_job_and_no_start_waits_for_a_clock_that_was_put_back(worker, monkeypatch):
    worker.queue.enqueue(worker.turn("Where do the logs go?", "To /var/log/shop."))
    worker.queue.storage.sql(
        "update task set retry_at = enqueued_at + 1e6, enqueued_at = enqueued_at + 1e6", commit=True
    )
    assert worker.queue.status().oldest_seconds == 0
    assert worker.writer.step()
    launch.note_start_fault(worker.home, "No luck.")
    os.utime(worker.home.start_fault, (time.time() + 1e6,) * 2)
    monkeypatch.setattr(subprocess, "Popen", lambda *_, **__: "started")
    assert launch.spawn(worker.home) == "started"


@pytest.mark.parametrize(
    ("program", "most"),
    [("raise SystemExit(1)", 1), ("launch.note_start(open_home()); os.kill(os.getpid(), 9)", 3)],
    ids=["fails", "crashes"],
)
@posix
def test_a_worker_that_cannot_start_is_not_started_again_and_again(tmp_path, monkeypatch, program, most):
    started, popen = [], subprocess.Popen
    code = f"import os; from workers import launch; from pipeline.home import open_home; {program}"

    def start(_, **options):
        started.append(popen([sys.executable, "-c", code], **options))
        started[-1].wait()
        return started[-1]

    monkeypatch.setattr(subprocess, "Popen", start)
    for client in [Client(Home(tmp_path))] * 5 + [Client(Home(tmp_path)) for _ in range(5)]:
        with suppress(Unavailable):
            client.start()
    assert len(started) == most
    with pytest.raises(Unavailable, match="evolving-memory worker run"):
        client.start()


def test_the_pause_between_starts_grows_to_a_limit():
    assert [launch.Starts(count, "why").pause for count in (1, 2, 3, 99)] == [10, 20, 40, 300]


def test_a_job_that_the_table_cannot_take_does_not_hold_up_the_queue(worker, monkeypatch):
    commit = worker.table.commit

    def choosy(records, *arguments, **named):
        if any("poison" in getattr(record, "content", "") for record in records):
            raise ValueError
        return commit(records, *arguments, **named)

    retry_at_once(monkeypatch)
    monkeypatch.setattr(worker.table, "commit", choosy)
    for request in ("This is poison", "After the bad one"):
        worker.queue.enqueue(worker.turn(request))
    while worker.queue.status().backlog:
        with suppress(ValueError):
            worker.writer.step()
    assert (len(worker.memories()), worker.queue.status().failed) == (1, 1)

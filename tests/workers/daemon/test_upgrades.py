"""Another model, another format of the store, another version of the package."""

import json
import shutil
import subprocess
import sys
import time
from pathlib import Path

import msgspec
import numpy as np
import pytest

from pipeline.activity.events import Activity
from pipeline.domain import format1
from pipeline.domain.records import Format
from pipeline.errors import Fault
from pipeline.home import Home
from pipeline.index.chunking import CHUNKING
from pipeline.models.serve import Models
from pipeline.settings import Settings
from pipeline.store import migrate, table, upkeep
from tests.support import product as driving
from tests.support.faults import PORT, QUESTION, contents, posix, remember_turn
from tests.support.paths import ROOT
from tests.support.released import bodies, unpack
from workers.address import read_address
from workers.cli import doctor
from workers.daemon import writer


class OtherModel(Models):
    """The real embedder with its dimensions reversed, and perhaps cut: as good, and in no way comparable."""

    def __init__(self, models, size):
        super().__init__(Settings())
        self.embedder, self.embedder_id, self._size, self.embedded = models.embedder, f"other-{size}", size, []

    def _turned(self, vector):
        return (turned := vector[::-1][: self._size]) / np.linalg.norm(turned)

    def embed_query(self, text, **options):
        return self._turned(super().embed_query(text, **options))

    def embed_document(self, text):
        self.embedded.append(text)
        return self._turned(super().embed_document(text))


def test_a_new_model_embeds_again_and_resumes_while_keywords_serve(worker, models, monkeypatch):
    monkeypatch.setattr(writer, "REINDEX_AT_ONCE", 2)
    texts = [PORT, "We deploy with Ansible", "The cat sleeps on the sofa", "发布前先备份数据库", "Logs rotate weekly"]
    for text in texts:
        worker.save(text)
    before = worker.memories()
    for size in (384, 256):
        worker.models = other = OtherModel(models, size)
        for done in (0, 2):
            worker.restart()
            assert worker.search("Ansible")[0]["summary"] == texts[1]
            scores = worker.store.cache("shop").index.products(other.embed_query("a kitten"))
            assert np.count_nonzero(scores) == done
            assert worker.writer.step()
        worker.restart()
        worker.drain()
        assert sorted(text for text in other.embedded if text in texts) == sorted(texts)
        assert worker.search("kitten napping couch")[0]["summary"] == texts[2]
        chunks = worker.table.lance.search().where("record = 'chunk'").to_list()
        assert [(row["indexer"], len(row["vector"])) for row in chunks] == [(f"other-{size}/{CHUNKING}", size)] * 5
    assert set(worker.memories()) == set(before)


def test_a_store_of_the_first_release_opens_whole_through_the_command(product):
    unpack("format-1", product.home)
    expected = json.loads((product.home / "expected.json").read_bytes())
    assert product.json("queue", "wait")["failed"] == 0
    texts = {memory["id"]: memory["content"] for memory in product.memories()}
    assert {
        row: body["content"] for row, body in expected.items() if body["record"] == "memory"
    }.items() < texts.items()
    assert "8080" in product.recall(QUESTION, project="shop")["text"]
    assert "logs/shop" in product.recall("Where do the logs go?", project="shop")["text"]
    assert product.json("queue", "status")["waiting"] == 1
    assert Activity(Home(product.home)).incognito("private")
    assert bodies(table.Table(Home(product.home).table, "")).keys() >= expected.keys()


def test_an_interrupted_migration_changes_nothing_and_the_next_one_completes(tmp_path, monkeypatch):
    home = unpack("format-1", tmp_path)
    original, expected = contents(home.table), bodies(table.Table(home.table, ""))

    def interrupt(memory, at):
        raise RuntimeError("interrupted")

    with monkeypatch.context() as patch:
        patch.setattr(format1, "unhiding_entry", interrupt)
        with pytest.raises(Exception, match="interrupted"):
            migrate.open_table(home, "")
    assert (table.Table(home.table, "").format, bodies(table.Table(home.table, ""))) == (1, expected)
    migrated = migrate.open_table(home, "")
    assert (migrated.format, bodies(migrated).keys()) == (table.FORMAT, expected.keys())
    assert migrated.lance.count_rows("vector is not null") == migrated.lance.count_rows("record = 'chunk'") > 0
    assert [contents(backup) for backup in home.backups.glob("*/store")] == [original]


def test_a_newer_format_is_refused_untouched(worker):
    worker.table.commit([Format(id="format", number=table.FORMAT + 1)], {})
    upkeep.tidy(worker.table)
    before = contents(worker.home.table)
    with pytest.raises(Fault, match="a newer release wrote"):
        migrate.open_table(worker.home, "")
    checks = {check.name: check for check in doctor.examine(worker.home, fix=True)}
    assert "a newer release wrote" in checks["worker"].detail
    assert contents(worker.home.table) == before


@pytest.fixture
def install(product, monkeypatch):
    """Puts a copy of the package, under a given version, in an environment of its own."""
    environment, source = product.root / "environment", ROOT
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", environment], check=True)
    packages = next(environment.glob("lib/*/site-packages"))
    (packages / "borrowed.pth").write_text(str(Path(msgspec.__file__).parents[1]))
    for name in ("pipeline", "workers"):
        shutil.copytree(source / name, packages / name)
    shutil.copy(source / "evolving_memory.py", packages)
    command = environment / "bin" / "evolving-memory"
    command.write_text(f"#!{environment}/bin/python\nfrom evolving_memory import main\nmain()\n")
    command.chmod(0o755)
    monkeypatch.setattr(driving, "COMMAND", str(command))

    def install(version):
        for earlier in packages.glob("evolving_memory-*.dist-info"):
            shutil.rmtree(earlier)
        (info := packages / f"evolving_memory-{version}.dist-info").mkdir()
        (info / "METADATA").write_text(f"Metadata-Version: 2.4\nName: evolving-memory\nVersion: {version}\n")
        with (packages / "workers" / "hosts" / "dsh" / "plugin" / "index.mjs").open("a") as plugin:
            plugin.write(f"// {version}\n")

    install("97.0")
    return install


@posix
def test_an_upgrade_under_a_running_hook_replaces_the_worker_and_the_plugin(product, install):
    home, plugin = Home(product.home), product.root / "dsh" / "plugins" / "evolving-memory" / "index.mjs"
    product.cli("setup")
    product.tool("memory_save", content=PORT)
    install("98.0")
    remember_turn(product, 1, wait=False)
    # Only the old hook is there, which sees nothing wrong with the old worker.
    while getattr(read_address(home), "version", None) != "98.0":
        product.recall(QUESTION)
        time.sleep(0.2)
    product.tool("memory_search", query="port")
    assert plugin.read_text().endswith("// 98.0\n")
    for number in range(2, 30):
        remember_turn(product, number, wait=False)
    install("100.0")
    assert product.json("status")["version"] == "100.0"
    assert product.json("queue", "wait")["failed"] == 0
    assert len(product.memories()) == 30
    assert plugin.read_text().endswith("// 100.0\n")

"""Finds out whether the store can be read. If not, removes the damaged volumes or goes back to a sound version."""

import shutil
from contextlib import suppress
from pathlib import Path

from pipeline.errors import Fault
from pipeline.home import Home, back_up
from pipeline.store.table import (
    LANCE_ERRORS,
    NAME,
    Table,
    again_if_cleaned,
    connect,
    lance_folder,
    manifests,
    spare_manifest,
    volumes_folder,
)
from pipeline.store.volume import name_of
from pipeline.store.volumes import counted_folders, folders, marked_counts, open_volume


def is_whole(home: Home) -> bool:
    return _is_table_whole(home) and not _damaged_volumes(home)


def _damaged_volumes(home: Home) -> list[Path]:
    """Every copy of each. The table must be whole."""
    if not (manifests(home.table) and any(volumes_folder(home.table).glob("*.lance"))):
        return []
    table, damaged = Table(home.table, indexer=""), []
    counts = marked_counts(table)
    for key, folder in counted_folders(table, counts).items():
        try:
            open_volume(table, folder, counts[key]).check()
        except (Fault, *LANCE_ERRORS):
            damaged += folders(table, name_of(folder))
    return damaged


def _is_table_whole(home: Home) -> bool:
    def read_all() -> None:
        for _ in connect(home.table).open_table(NAME).search().limit(None).to_batches(1024):
            pass

    try:
        if any(lance_folder(home.table).glob("data/*.lance")):
            again_if_cleaned(read_all)
    except (Fault, *LANCE_ERRORS):
        return False
    return True


def repair_table(home: Home) -> str:
    """Only for the holder of the worker's lock. Returns what was done."""
    if _is_table_whole(home):
        for folder in _damaged_volumes(home):
            shutil.rmtree(folder)
        return "An index of older turns was damaged. No memory is lost, and the worker builds it again."
    backup = back_up(home, "damaged-store", home.table)
    kept = f"The damaged store is kept in backups/{backup.name}."
    # They may not fit the version that is gone back to. The worker indexes their turns again.
    shutil.rmtree(volumes_folder(home.table), ignore_errors=True)
    versions = lance_folder(home.table) / "_versions"
    versions.mkdir(exist_ok=True)
    (versions / "latest_version_hint.json").unlink(missing_ok=True)
    with suppress(OSError, ValueError):
        name, _, spare = spare_manifest(home.table).read_bytes().partition(b"\n")
        if name.removesuffix(b".manifest").isdigit():
            (versions / name.decode()).write_bytes(spare)
    for undone, manifest in enumerate(manifests(home.table)):
        if _is_table_whole(home):
            lost = f"went back by {undone} of its commits" if undone else "is whole again, with every commit"
            return f"The store {lost}. {kept}"
        manifest.unlink()
    shutil.copytree(backup / home.table.name, home.table, dirs_exist_ok=True)
    shutil.rmtree(backup)
    raise Fault(
        "No version of the store can be read, and it has been left as it was. Put back `store` in the data folder "
        "from a backup of your disk, or move it away and `import` an export."
    )

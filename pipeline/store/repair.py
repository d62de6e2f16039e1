"""Finds out whether the table can be read, and goes back to its newest version that can."""

import shutil
from contextlib import suppress

from pipeline.errors import Fault
from pipeline.home import Home, back_up
from pipeline.store.table import (
    LANCE_ERRORS,
    again_if_cleaned,
    connect,
    lance_folder,
    manifests,
    spare_manifest,
    volumes_folder,
)
from pipeline.store.volume import name_of


def is_whole(home: Home) -> bool:
    def read_all() -> None:
        volumes = (folder for folder in volumes_folder(home.table).glob("*.lance") if name_of(folder))
        for folder in (lance_folder(home.table), *volumes):
            for _ in connect(folder.parent).open_table(folder.stem).search().limit(None).to_batches(1024):
                pass

    try:
        if any(lance_folder(home.table).glob("data/*.lance")):
            again_if_cleaned(read_all)
    except (Fault, *LANCE_ERRORS):
        return False
    return True


def repair_table(home: Home) -> str:
    """Only for the holder of the worker's lock. Returns what was done."""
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
        if is_whole(home):
            lost = f"went back by {undone} of its commits" if undone else "is whole again, with every commit"
            return f"The store {lost}. {kept}"
        manifest.unlink()
    shutil.copytree(backup / home.table.name, home.table, dirs_exist_ok=True)
    shutil.rmtree(backup)
    raise Fault(
        "No version of the store can be read, and it has been left as it was. Put back `store` in the data folder "
        "from a backup of your disk, or move it away and `import` an export."
    )

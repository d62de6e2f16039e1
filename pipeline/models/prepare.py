"""Downloads and exports the models that the settings name, once for each set of weights."""

import gc
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import get_args

from filelock import FileLock

from pipeline.errors import Fault
from pipeline.models.cache import (
    REVISIONS,
    Role,
    cache_root,
    download_folder,
    model_folder,
    read_card,
    unfinished_folder,
    write_source,
)
from pipeline.models.weights import has_changed, identify, stamp
from pipeline.settings import Settings


def chosen_models(settings: Settings) -> dict[Role, str]:
    return {role: getattr(settings, role) for role in get_args(Role)}


def is_prepared(name: str) -> bool:
    return _is_export(model_folder(name))


def _is_export(folder: Path) -> bool:
    return read_card(folder) is not None and (folder / "model.onnx").exists()


def prepare_models(settings: Settings, report: Callable[[str], None]) -> None:
    for role, name in chosen_models(settings).items():
        prepare_model(role, name, report)
    with _exporting():
        _remove(unfinished_folder())  # What a killed export left, or a model that is no longer named.


def _exporting() -> FileLock:
    cache_root().mkdir(parents=True, exist_ok=True)
    return FileLock(cache_root() / "export.lock")


def prepare_model(role: Role, name: str, report: Callable[[str], None]) -> None:
    """Exports the model unless its export is there and current. If that fails, an earlier export stays in use."""
    with _exporting():
        if is_prepared(name) and not has_changed(name):
            return
        report(f"Fetching the {role}, {name}")
        folder = _fetch(name)
        source = None if name in REVISIONS else identify(name, folder)
        target = cache_root() / source.id if source else model_folder(name)
        if not _is_export(target):
            report(f"Exporting the {role} to int8 ONNX (about half a minute)")
            from pipeline.models.export import export

            export(folder, role, target)
            if source and stamp(folder) != source.stamp:
                shutil.rmtree(target)
                raise Fault(f"The {role}'s files changed while it was exported. Run `evolving-memory setup` again.")
        if source:
            write_source(name, source)
        _remove(download_folder(name))


def _fetch(name: str) -> Path:
    if (folder := Path(name).expanduser()).is_dir():
        return folder
    from pipeline.models.download import download

    return download(name, download_folder(name))


def _remove(folder: Path) -> None:
    if folder.exists():
        gc.collect()  # Windows keeps a file for as long as the exported model has it mapped.
        shutil.rmtree(folder, ignore_errors=True)

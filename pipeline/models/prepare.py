"""Downloads and exports the models that the settings name, once for each set of weights."""

import shutil
from collections.abc import Callable
from pathlib import Path
from typing import get_args

from filelock import FileLock

from pipeline.errors import Fault
from pipeline.models.cache import REVISIONS, Role, cache_root, model_folder, read_card, write_source
from pipeline.models.weights import has_changed, identify, stamp
from pipeline.settings import Settings

NOT_NEEDED = ["onnx/*", "openvino/*"]
SMALL_FILES = ["*.json", "*.model", "*.txt"]


def chosen_models(settings: Settings) -> dict[Role, str]:
    return {role: getattr(settings, role) for role in get_args(Role)}


def is_prepared(name: str) -> bool:
    return _is_export(model_folder(name))


def _is_export(folder: Path) -> bool:
    return read_card(folder) is not None and (folder / "model.onnx").exists()


def prepare_models(settings: Settings, report: Callable[[str], None]) -> None:
    for role, name in chosen_models(settings).items():
        prepare_model(role, name, report)


def prepare_model(role: Role, name: str, report: Callable[[str], None]) -> None:
    """Exports the model unless its export is there and current. If that fails, an earlier export stays in use."""
    cache_root().mkdir(parents=True, exist_ok=True)
    with FileLock(cache_root() / "export.lock"):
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


def _fetch(name: str) -> Path:
    """The hub's client resumes downloads, and honours HF_ENDPOINT and the proxy variables."""
    if (folder := Path(name).expanduser()).is_dir():
        return folder
    from huggingface_hub import snapshot_download

    try:
        # Many repositories hold the same weights in several formats; one is enough.
        for weights in ("*.safetensors", "pytorch_model*.bin"):
            wanted = [*SMALL_FILES, weights]
            folder = Path(
                snapshot_download(name, revision=REVISIONS.get(name), allow_patterns=wanted, ignore_patterns=NOT_NEEDED)
            )
            if any(folder.glob(weights)):
                break
    except Exception as error:  # The client lets through errors of several HTTP libraries.
        raise Fault(
            f"Cannot download {name} ({type(error).__name__}). Check the name, set HF_ENDPOINT to a mirror or "
            "HTTPS_PROXY to a proxy, or name a local model folder in config.toml. Then run `setup` again."
        ) from error
    return folder

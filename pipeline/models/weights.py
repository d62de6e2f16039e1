"""Identifies a model by the contents of its files, and notices when a local folder's have changed."""

import hashlib
from contextlib import suppress
from pathlib import Path

from pipeline.models.cache import REVISIONS, Source, model_folder, model_id, model_id_of, read_source, write_source

WEIGHTS = (".safetensors", ".bin")
SETTINGS_AND_VOCABULARY = (".json", ".model", ".txt")
# Sentence-transformers keeps further modules in folders such as `1_Pooling` and `query_0_Transformer`.
PLACES = ("*", "*[0-9]_*/**/*")


def model_files(folder: Path) -> list[Path]:
    """The files that decide what the model computes. Empty if the folder is gone or holds no weights."""
    files = sorted(
        file
        for place in PLACES
        for file in folder.glob(place)
        if file.suffix in WEIGHTS + SETTINGS_AND_VOCABULARY and not file.name.startswith(".") and file.is_file()
    )
    return files if any(file.suffix in WEIGHTS for file in files) else []


def stamp(folder: Path) -> str:
    """Changes whenever one of the model's files does, and reads none of them. Empty if there are none."""
    statuses = ((file.relative_to(folder).as_posix(), file.stat()) for file in model_files(folder))
    return "\n".join(f"{name!a} {s.st_ino} {s.st_size} {s.st_mtime_ns} {s.st_ctime_ns}" for name, s in statuses)


def identify(name: str, folder: Path) -> Source:
    """Hashes the files. The same contents get the same id, wherever they lie and whatever the folder is called."""
    stamped, whole = stamp(folder), hashlib.sha256()
    for file in model_files(folder):
        with file.open("rb") as stream:
            whole.update(ascii(file.relative_to(folder).as_posix()).encode())
            whole.update(hashlib.file_digest(stream, "sha256").digest())
    digest, known = whole.hexdigest(), read_source(name)
    is_exported = known.digest == digest if known else _predates_export(name, folder)
    return Source(id=model_id(name) if is_exported else model_id_of(digest), digest=digest, stamp=stamped)


def has_changed(name: str) -> bool:
    """Whether `name` is a local folder that holds another model than its export. Hashes only if a file was touched."""
    folder, known = Path(name).expanduser(), read_source(name)
    if name in REVISIONS or stamp(folder) in ("", known and known.stamp):
        return False
    source = identify(name, folder)
    if source.id != model_id(name):
        return True
    with suppress(OSError):  # The cache may be read-only.
        write_source(name, source)
    return False


def _predates_export(name: str, folder: Path) -> bool:
    """Whether nothing was touched since an export that recorded no digest. Its vectors then stay valid."""
    try:
        exported = (model_folder(name) / "card.json").stat().st_mtime_ns
    except FileNotFoundError:
        return False
    # A copy can keep an old time of modification, and a link can be pointed at older files.
    statuses = [status for path in (folder, *model_files(folder)) for status in (path.stat(), path.lstat())]
    return all(max(status.st_mtime_ns, status.st_ctime_ns) <= exported for status in statuses)

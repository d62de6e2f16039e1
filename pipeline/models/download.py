"""Fetches a model's files from the hub or a mirror of it. Only set-up imports this.

The hub's client lists them, but its own download starts afresh in each run and needs Xet, which mirrors lack.
"""

import hashlib
import os
import time
from contextlib import suppress
from fnmatch import fnmatchcase
from functools import partial
from http import HTTPStatus
from pathlib import Path

import httpx2
import huggingface_hub as hub
from huggingface_hub import RepoFile, constants
from huggingface_hub.errors import HfHubHTTPError, HFValidationError, OfflineModeIsEnabled
from huggingface_hub.utils import build_hf_headers  # type: ignore[attr-defined]
from tqdm import tqdm

from pipeline.errors import Fault
from pipeline.models.cache import REVISIONS

NOT_NEEDED = ["onnx/*", "openvino/*"]
SMALL_FILES = ["*.json", "*.model", "*.txt"]
WEIGHTS = ["*.safetensors", "pytorch_model*.bin"]
"""Many repositories hold the same weights in several formats, and the first that is there is enough."""
SILENT_SECONDS, PAUSE_SECONDS = 30, 1
FRUITLESS_TRIES = 3
_PASSING = (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_MANY_REQUESTS)


def download(name: str, into: Path) -> Path:
    """Returns the folder with the model's files: in the user's Hugging Face cache if that has all, else in `into`."""
    try:
        _set_up_client()
        commit, files = _listing(name)
    except (httpx2.HTTPError, OSError, ValueError) as error:
        if folder := _users_copy(name, REVISIONS.get(name), []):
            return folder
        raise _explain(name, error) from error
    if folder := _users_copy(name, commit, files):
        return folder
    folder = into / hashlib.sha256(commit.encode()).hexdigest()[:8]
    for file in files:
        if not (target := folder / file.path).resolve().is_relative_to(folder.resolve()):
            raise Fault(f"Cannot download {name}, which lists a file outside its folder.")
        try:
            _fetch(hub.hf_hub_url(name, file.path, revision=commit), file, target)
        except httpx2.HTTPError as error:
            raise _explain(name, error) from error
        except OSError as error:
            raise Fault(f"Cannot write {name} to {into.parent} ({error.strerror}).") from error
    return folder


def _set_up_client() -> None:
    for variable, value in os.environ.items():
        # This is how GNOME and several proxy programs write it, and the HTTP client needs the version.
        if variable.lower().endswith("_proxy") and value.startswith("socks://"):
            os.environ[variable] = value.replace("socks://", "socks5://", 1)
    hub.set_client_factory(_open_client)


def _open_client() -> httpx2.Client:
    def set_timeout(request: httpx2.Request) -> None:  # The hub's client asks for none.
        request.extensions["timeout"] = httpx2.Timeout(max(SILENT_SECONDS, constants.HF_HUB_DOWNLOAD_TIMEOUT)).as_dict()

    return httpx2.Client(follow_redirects=True, event_hooks={"request": [set_timeout]})


def _listing(name: str) -> tuple[str, list[RepoFile]]:
    """The commit that the name stands for, and those of its files that an export needs."""
    if constants.is_offline_mode():
        raise OfflineModeIsEnabled
    api = hub.HfApi()
    commit = REVISIONS.get(name) or str(api.model_info(name).sha)
    listed = api.list_repo_tree(name, revision=commit, recursive=True)
    files = [file for file in listed if isinstance(file, RepoFile) and not _matches(file, NOT_NEEDED)]
    if not (weights := next((kind for kind in WEIGHTS if any(_matches(file, [kind]) for file in files)), None)):
        raise Fault(f"{name} has no weights for PyTorch. Name another model in config.toml.")
    return commit, [file for file in files if _matches(file, [*SMALL_FILES, weights])]


def _matches(file: RepoFile, patterns: list[str]) -> bool:
    return any(fnmatchcase(file.path, pattern) for pattern in patterns)


def _users_copy(name: str, revision: str | None, files: list[RepoFile]) -> Path | None:
    """It is only ever read. The client refuses a copy that it knows to be incomplete."""
    look = partial(hub.snapshot_download, name, revision=revision, ignore_patterns=NOT_NEEDED, local_files_only=True)
    for weights in WEIGHTS:
        with suppress(OSError, ValueError):
            folder = Path(str(look(allow_patterns=[*SMALL_FILES, weights])))
            if any(folder.glob(weights)) and all((folder / file.path).exists() for file in files):
                return folder
    return None


def _fetch(url: str, file: RepoFile, target: Path) -> None:
    """The file gets its name only once it is whole and right. Until then, each try goes on from the last."""
    if target.exists():
        return
    target.parent.mkdir(parents=True, exist_ok=True)
    (part := target.with_name(f"{target.name}.part")).touch()
    fruitless, most = 0, part.stat().st_size
    while part.stat().st_size < file.size:
        try:
            _append(url, file, part)
            break
        except httpx2.HTTPError as error:
            size = part.stat().st_size
            fruitless, most = 0 if size > most else fruitless + 1, max(most, size)
            if fruitless == FRUITLESS_TRIES or _is_refusal(error):
                raise
            time.sleep(fruitless * PAUSE_SECONDS)
    if not _is_right(file, part):
        part.unlink()
        raise Fault(f"{file.path} arrived damaged. Run `evolving-memory setup` again, if need be with another mirror.")
    part.replace(target)


def _append(url: str, file: RepoFile, part: Path) -> None:
    start = part.stat().st_size
    # A range counts the bytes as they are sent. The client drops the token when it is redirected to another host.
    headers = build_hf_headers() | ({"Range": f"bytes={start}-", "Accept-Encoding": "identity"} if start else {})
    with hub.get_session().stream("GET", url, headers=headers) as response:
        response.raise_for_status()
        start = start if response.status_code == HTTPStatus.PARTIAL_CONTENT else 0  # Not every mirror serves ranges.
        bar = tqdm(desc=file.path, total=file.size, initial=start, unit="B", unit_scale=True, leave=False, disable=None)
        with part.open("ab" if start else "wb") as out, bar:
            for data in response.iter_bytes():
                bar.update(out.write(data))
                if out.tell() > file.size:
                    return
    if part.stat().st_size < file.size:
        raise httpx2.ReadError("the file ended early")


def _is_right(file: RepoFile, part: Path) -> bool:
    """The hub lists a large file's SHA-256, and a small one's id in git."""
    digest = hashlib.sha256() if file.lfs else hashlib.sha1(b"blob %d\0" % file.size, usedforsecurity=False)
    with part.open("rb") as stream:
        hashlib.file_digest(stream, lambda: digest)
    return digest.hexdigest() == (file.lfs.sha256 if file.lfs else file.blob_id)


def _status(error: Exception) -> int | None:
    return error.response.status_code if isinstance(error, httpx2.HTTPStatusError | HfHubHTTPError) else None


def _is_refusal(error: Exception) -> bool:
    status = _status(error)
    return status is not None and status < HTTPStatus.INTERNAL_SERVER_ERROR and status not in _PASSING


def _explain(name: str, error: Exception) -> Fault:
    if isinstance(error, HFValidationError):
        return Fault(f"{name} is neither a folder nor a model's name on the hub. Mend it in config.toml.")
    if isinstance(error, OfflineModeIsEnabled):
        return Fault(f"Cannot download {name} while HF_HUB_OFFLINE is set.")
    cause = f"HTTP {status}" if (status := _status(error)) else str(error).partition("\n")[0] or type(error).__name__
    advice = (
        "Check the name and HF_ENDPOINT. A private model needs HF_TOKEN."
        if _is_refusal(error)
        else "Set HF_ENDPOINT to a mirror, or HTTPS_PROXY to an http:// or socks5:// proxy, if you need one."
    )
    return Fault(
        f"Cannot download {name} ({cause.rstrip('.')}). {advice} `evolving-memory setup` goes on where it stopped."
    )

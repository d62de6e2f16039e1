"""Downloads from a mirror that has no Xet: bad connections, a SOCKS proxy, and the user's own cache."""

import pytest
from huggingface_hub import constants
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from pipeline.domain.records import new_id
from pipeline.errors import Fault
from pipeline.models.download import download
from tests.support.hub import COMMIT, MODEL, running_proxy


def files_in(folder):
    return {file.relative_to(folder).as_posix(): file.read_bytes() for file in folder.rglob("*") if file.is_file()}


def test_only_what_an_export_needs_is_fetched_and_not_into_the_users_cache(mirror, tmp_path):
    needed = dict(mirror.files)
    mirror.files |= dict.fromkeys(["pytorch_model.bin", "onnx/config.json", "onnx/model.onnx", "README.md"], b"x")
    assert files_in(download(MODEL, tmp_path / "ours")) == needed
    assert not (tmp_path / "hub").exists()


@settings(max_examples=8, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.integers(0, 90_000), min_size=1, max_size=3), st.integers(40_000, 400_000))
def test_no_byte_is_fetched_twice_wherever_a_connection_or_a_run_ends(mirror, tmp_path, runs, at_once):
    folder, mirror.sent, mirror.at_once = tmp_path / new_id(), {}, at_once
    for mirror.budget in runs:
        with pytest.raises(Fault, match="goes on where it stopped"):
            download(MODEL, folder)
    mirror.budget = 1 << 40
    assert files_in(download(MODEL, folder)) == mirror.files
    assert sum(mirror.sent.values()) == sum(map(len, mirror.files.values()))


def test_a_mirror_without_ranges_sends_the_file_again(mirror, tmp_path):
    mirror.has_ranges, mirror.at_once = False, 100_000
    with pytest.raises(Fault, match="Cannot download"):
        download(MODEL, tmp_path / "ours")
    mirror.at_once = 1 << 40
    assert files_in(download(MODEL, tmp_path / "ours")) == mirror.files


@pytest.mark.parametrize("spoil", [lambda data: data[::-1], lambda data: data + b"more"])
def test_a_damaged_file_is_refused_and_fetched_again(mirror, tmp_path, spoil):
    for size in (2, 300_000):
        mirror.spoil = lambda data, size=size: spoil(data) if len(data) == size else data
        with pytest.raises(Fault, match="arrived damaged"):
            download(MODEL, tmp_path / "ours")
    mirror.spoil = bytes
    assert files_in(download(MODEL, tmp_path / "ours")) == mirror.files


@pytest.mark.parametrize("variable", ["ALL_PROXY=socks5", "http_proxy=socks5h", "all_proxy=socks"])
def test_a_socks_proxy_carries_the_download_and_looks_up_the_host(mirror, tmp_path, monkeypatch, use_hub, variable):
    name, scheme = variable.split("=")
    with running_proxy(mirror) as proxy:
        monkeypatch.setenv(name, f"{scheme}://{proxy.address}")
        use_hub(f"http://localhost:{mirror.server_port}")
        assert files_in(download(MODEL, tmp_path / "ours")) == mirror.files
    assert proxy.asked == {"localhost"}


def test_the_users_own_copy_is_used_if_it_is_whole_and_is_never_changed(mirror, tmp_path, monkeypatch):
    repository = tmp_path / "hub" / "models--made-up--model"
    theirs = repository / "snapshots" / COMMIT
    theirs.parent.mkdir(parents=True)
    download(MODEL, tmp_path / "first").rename(theirs)
    (repository / "refs").mkdir()
    (repository / "refs" / "main").write_text(COMMIT)
    before, mirror.sent = files_in(repository), {}
    assert download(MODEL, tmp_path / "ours") == theirs
    with monkeypatch.context() as patch:
        patch.setattr(constants, "HF_HUB_OFFLINE", True)
        assert download(MODEL, tmp_path / "ours") == theirs
        with pytest.raises(Fault, match="HF_HUB_OFFLINE"):
            download("made-up/other", tmp_path / "ours")
    assert not mirror.sent
    mirror.files["vocab.txt"] = b"word"
    assert files_in(download(MODEL, tmp_path / "ours")) == mirror.files
    assert files_in(repository) == before


def test_each_failure_names_its_cause(mirror, tmp_path, monkeypatch):
    def failure(name=MODEL):
        with pytest.raises(Fault) as raised:
            download(name, tmp_path / "ours")
        return str(raised.value)

    assert "HTTP 404" in failure("made-up/other")
    assert "neither a folder nor" in failure(str(tmp_path / "gone"))
    mirror.files["../../outside.json"] = b"{}"
    assert "outside its folder" in failure() and not (tmp_path / "outside.json").exists()
    del mirror.files["model.safetensors"]
    assert "no weights" in failure()
    monkeypatch.setenv("ALL_PROXY", f"socks4://wang:hunter2@{mirror.address}")
    assert "socks4" in failure() and "hunter2" not in failure()

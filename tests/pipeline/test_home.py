"""Files that other processes read while they are replaced."""

from pathlib import Path

import pytest

from pipeline import home


@pytest.mark.parametrize("method", ["replace", "unlink"])
@pytest.mark.parametrize("number", [5, 32])
def test_a_change_waits_for_a_reader_on_windows_but_not_for_ever(tmp_path, monkeypatch, method, number):
    file, real, in_use = tmp_path / "worker.json", getattr(Path, method), PermissionError()
    in_use.winerror, refusals = number, [in_use] * 3
    file.write_bytes(b"old")

    def as_on_windows(*arguments, **options):
        if refusals:
            raise refusals.pop()
        return real(*arguments, **options)

    monkeypatch.setattr(Path, method, as_on_windows)
    change = (lambda: home.write_private(file, b"new")) if method == "replace" else lambda: home.remove_file(file)
    change()
    assert [each.read_bytes() for each in tmp_path.iterdir()] == [b"new"] * (method == "replace")
    monkeypatch.setattr(home, "IN_USE_SECONDS", -1)
    refusals.append(in_use)
    with pytest.raises(PermissionError):
        change()

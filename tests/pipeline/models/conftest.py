import os
import random

import pytest
from huggingface_hub import close_session, constants

from pipeline.models import download
from tests.support.hub import running_mirror


@pytest.fixture
def use_hub(monkeypatch):
    """The hub's client reads HF_ENDPOINT once, when it is imported."""

    def use(url):
        monkeypatch.setattr(constants, "ENDPOINT", url)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", url + "/{repo_id}/resolve/{revision}/{filename}")

    yield use
    close_session()


@pytest.fixture
def mirror(tmp_path, monkeypatch, use_hub):
    """With a model cache and a Hugging Face cache of its own, and no proxy or token."""
    for variable in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(variable)
    monkeypatch.setenv("EVOLVING_MEMORY_MODEL_CACHE", str(tmp_path / "模型 cache"))
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
    monkeypatch.setattr(download, "PAUSE_SECONDS", 0)
    weights = random.Random(0).randbytes(300_000)
    files = {"config.json": b"{}", "1_Pooling/config.json": b"[]", "empty.txt": b"", "model.safetensors": weights}
    with running_mirror(files) as mirror:
        use_hub(f"http://{mirror.address}")
        yield mirror

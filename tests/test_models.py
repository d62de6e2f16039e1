"""Set-up's models: the export of a local folder, and a download that fails."""

import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import pytest

from pipeline.errors import Fault
from pipeline.models.prepare import _fetch, is_prepared, prepare_models
from pipeline.models.serve import Models
from pipeline.settings import Settings

TEXT = "部署前先改 API 配置, then run make_docs()."


def test_a_local_folder_is_exported_and_agrees_with_the_original(tmp_path, monkeypatch):
    from sentence_transformers import SentenceTransformer

    folder = str(_fetch("sentence-transformers/all-MiniLM-L6-v2"))
    monkeypatch.setenv("EVOLVING_MEMORY_MODEL_CACHE", str(tmp_path / "模型 cache"))
    settings, steps = Settings(embedder=folder, judge=folder, reranker=folder), []
    for _ in range(2):
        prepare_models(settings, steps.append)
    assert len(steps) == 2  # Fetched and exported, once.
    original = SentenceTransformer(folder, device="cpu").encode(TEXT, normalize_embeddings=True)
    assert np.dot(Models(settings).embed_document(TEXT), original) > 0.97


def test_a_folder_that_holds_no_model_is_refused(tmp_path, monkeypatch):
    monkeypatch.setenv("EVOLVING_MEMORY_MODEL_CACHE", str(tmp_path / "cache"))
    with pytest.raises(Fault, match="cannot load the embedder"):
        prepare_models(Settings(embedder=str(tmp_path)), print)
    assert not is_prepared(str(tmp_path))


def test_set_up_asks_the_mirror_and_says_what_to_do_when_it_fails(product):
    asked = []

    class Mirror(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            self.send_error(404)

    with HTTPServer(("127.0.0.1", 0), Mirror) as mirror:
        threading.Thread(target=mirror.serve_forever, daemon=True).start()
        product.env |= {"HF_ENDPOINT": f"http://127.0.0.1:{mirror.server_port}", "NO_PROXY": "127.0.0.1"}
        product.configure('embedder = "made-up/model"')
        done = product.run("setup")
        mirror.shutdown()
    assert any("made-up/model" in path for path in asked)
    assert done.returncode == 1 and "HF_ENDPOINT" in done.stderr and "Traceback" not in done.stderr

"""Set-up's models: the export of a local folder, a folder that changes, and a download that fails."""

import hashlib
import os
import shutil
import string

import numpy as np
import pytest

from pipeline.errors import Fault
from pipeline.home import Home
from pipeline.index.chunking import CHUNKING
from pipeline.models.cache import model_folder, model_id, unfinished_folder
from pipeline.models.prepare import _fetch, is_prepared, prepare_model, prepare_models
from pipeline.models.serve import Models
from pipeline.models.weights import has_changed
from pipeline.settings import Settings
from pipeline.store.table import Table
from tests.support.hub import MODEL, running_mirror
from tests.support.product import eventually
from workers.cli import doctor

TEXT = "部署前先改 API 配置, then run make_docs()."


def test_a_hub_model_is_exported_agrees_with_the_original_and_leaves_no_download(tmp_path, monkeypatch):
    from huggingface_hub import constants
    from sentence_transformers import SentenceTransformer

    name = "sentence-transformers/all-MiniLM-L6-v2"
    monkeypatch.setenv("EVOLVING_MEMORY_MODEL_CACHE", str(cache := tmp_path / "模型 cache"))
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    original = SentenceTransformer(str(_fetch(name)), device="cpu").encode(TEXT, normalize_embeddings=True)
    (unfinished_folder() / "exporting-killed").mkdir()
    (cache / "downloads").mkdir()  # The user's own.
    settings, steps = Settings(embedder=name, judge=name, reranker=name), []
    for _ in range(2):
        prepare_models(settings, steps.append)
    assert len(steps) == 2  # Fetched and exported, once.
    assert np.dot(Models(settings).embed_document(TEXT), original) > 0.97
    assert {folder.name for folder in cache.iterdir() if folder.is_dir()} == {model_id(name), "downloads"}
    assert not (tmp_path / "hub").exists()


def train(folder, seed):
    """Writes a tiny real model with random weights. Every seed gives files of the same sizes."""
    import torch
    from transformers import BertConfig, BertModel, BertTokenizer

    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *string.ascii_lowercase]
    words += [f"##{letter}" for letter in string.ascii_lowercase]
    torch.manual_seed(seed)
    sizes = {"hidden_size": 64, "intermediate_size": 64, "num_hidden_layers": 1, "num_attention_heads": 2}
    BertModel(BertConfig(vocab_size=len(words), **sizes)).save_pretrained(folder)
    BertTokenizer({word: number for number, word in enumerate(words)}).save_pretrained(folder)


@pytest.fixture
def local(tmp_path, monkeypatch, models):
    """A local embedder, exported into a cache of its own that links to the default judge and reranker."""
    defaults = [model_folder(Settings().judge), model_folder(Settings().reranker)]
    monkeypatch.setenv("EVOLVING_MEMORY_MODEL_CACHE", str(tmp_path / "cache"))
    for export in defaults:
        shutil.copytree(
            export, tmp_path / "cache" / export.name, copy_function=os.link if os.name == "nt" else os.symlink
        )
    train(folder := tmp_path / "我的 model", seed=1)
    prepare_model("embedder", str(folder), print)
    return folder


def test_a_model_is_known_by_its_contents_and_hashed_only_when_touched(local, tmp_path, monkeypatch):
    name, first, weights = str(local), model_id(str(local)), local / "model.safetensors"
    copy = str(shutil.copytree(local, tmp_path / "another name"))
    prepare_model("embedder", copy, print)
    assert model_id(copy) == first
    (local / "README.md").write_text("Notes")
    weights.touch()
    assert not has_changed(name)
    with monkeypatch.context() as patch:
        patch.delattr(hashlib, "file_digest")
        prepare_model("embedder", name, pytest.fail)
    running, before = Models(Settings(embedder=name)), weights.stat()
    with weights.open("r+b") as file:
        file.seek(before.st_size // 2)
        file.write(bytes(64))
    if os.name != "nt":  # Windows has no time of change that a program cannot set back.
        os.utime(weights, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert has_changed(name) and not running.is_outdated()
    prepare_model("embedder", name, print)
    assert model_id(name) != first and running.is_outdated()


def test_the_export_serves_on_when_its_folder_is_damaged_or_gone(local):
    name, first = str(local), model_id(str(local))
    (local / "model.safetensors").write_bytes(b"half a copy")
    with pytest.raises(Fault, match="cannot load the embedder"):
        prepare_model("embedder", name, print)
    shutil.rmtree(local)
    prepare_model("embedder", name, pytest.fail)
    assert model_id(name) == first and Models(Settings(embedder=name)).embed_query("hello").shape == (64,)


@pytest.mark.parametrize("retrained", [False, True])
def test_an_export_that_recorded_no_weights_keeps_its_id_unless_the_folder_is_newer(local, tmp_path, retrained):
    name, export = str(local), model_folder(str(local))
    next((tmp_path / "cache").glob("*.json")).unlink()
    by_name = export.rename(model_folder(name)).name
    if retrained:
        train(local, seed=2)
    assert has_changed(name) == retrained
    (local / "model.safetensors").touch()
    prepare_model("embedder", name, print)
    assert (model_id(name) != by_name) == retrained


def test_the_default_embedder_keeps_the_id_that_released_stores_carry():
    assert model_id(Settings().embedder) == "granite-embedding-107m-multilingual-10a71807"


def test_the_worker_exports_a_changed_folder_and_embeds_again_by_itself(local, product):
    product.configure(f"embedder = '{local}'")
    product.cli("save", "Staging listens on 8080")
    first = product.json("status")["embedder"]
    product.cli("worker", "stop")
    train(local, seed=2)
    with pytest.raises(Fault, match="Changed since the export: the embedder"):
        doctor._models(Home(product.home))
    assert "8080" in product.cli("search", "staging")
    eventually(lambda: model_id(str(local)) != first, seconds=240)
    eventually(lambda: product.json("status")["embedder"] == model_id(str(local)))
    chunks = Table(Home(product.home).table, "").lance

    def labels():
        chunks.checkout_latest()
        return {row["indexer"] for row in chunks.search().where("record = 'chunk'").to_list()}

    eventually(lambda: labels() == {f"{model_id(str(local))}/{CHUNKING}"})


def test_a_folder_that_holds_no_model_is_refused(tmp_path, monkeypatch):
    monkeypatch.setenv("EVOLVING_MEMORY_MODEL_CACHE", str(tmp_path / "cache"))
    with pytest.raises(Fault, match="cannot load the embedder"):
        prepare_models(Settings(embedder=str(tmp_path)), print)
    assert not is_prepared(str(tmp_path))


def test_set_up_asks_the_mirror_and_says_what_to_do_when_it_fails(product):
    with running_mirror({"config.json": b"{}", "model.safetensors": bytes(100)}) as mirror:
        mirror.budget = 50
        product.env |= {"HF_ENDPOINT": f"http://{mirror.address}", "NO_PROXY": "127.0.0.1"}
        product.env |= {"EVOLVING_MEMORY_MODEL_CACHE": str(product.root / "cache"), "HF_HOME": str(product.root)}
        product.configure(f'embedder = "{MODEL}"')
        done = product.run("setup")
    assert [file.stat().st_size for file in (product.root / "cache").rglob("*.part")] == [48]
    assert done.returncode == 1 and "HF_ENDPOINT" in done.stderr and "Traceback" not in done.stderr

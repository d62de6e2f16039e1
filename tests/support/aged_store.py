"""Wears a store as long use does, through the real queue and writer. Only the documents' vectors are made up."""

import random
import zlib
from functools import cached_property

import numpy as np

from pipeline.domain.jobs import Import
from pipeline.domain.records import Memory, new_id, now
from pipeline.models.serve import Models
from pipeline.settings import Settings


class QuickModels(Models):
    def __init__(self):
        super().__init__(Settings())

    @cached_property
    def _centre(self):
        return super().embed_document("The service times out after a deploy.")

    def embed_document(self, text):
        noise = np.random.default_rng(zlib.crc32(text.encode())).standard_normal(len(self._centre), np.float32)
        vector = self._centre + noise / np.linalg.norm(noise)
        return vector / np.linalg.norm(vector)


def bytes_in(folder):
    return sum(file.stat().st_size for file in folder.rglob("*") if file.is_file())


def save_and_revise(worker, texts, revisions):
    """One commit for each. Returns the texts that hold in the end."""
    rng, held = random.Random(0), {worker.save(text)["id"]: text for text in texts}
    for number, memory in enumerate(rng.choices(list(held), k=revisions)):
        held[memory] = f"{held[memory].partition(' Seen')[0]} Seen again in build {number}."
        worker.call("memory_revise", id=memory, content=held[memory])
    return list(held.values())


def import_afresh(worker, texts):
    fields = {"project": "shop", "kind": "fact", "confidence": 0.9, "speaker": "import", "said_at": now()}
    for start in range(0, len(texts), 250):
        memories = tuple(Memory(id=new_id(), body=text, **fields) for text in texts[start : start + 250])
        worker.writer.submit(Import(run=new_id(), memories=memories), new_id()).result()

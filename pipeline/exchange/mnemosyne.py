"""Reads what a dsh-Mnemosyne v2 store has published. The folder that it was written in plays no part."""

import hashlib
import json
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, TypeVar

import msgspec
from msgspec import Meta, Struct

from pipeline.domain.checks import safe_text
from pipeline.domain.records import Memory, Node, derived_id
from pipeline.errors import Fault
from pipeline.exchange.reading import MAX_RECORD_BYTES, Found, Remark, attempt, catalog_path, imported
from pipeline.times import parse_recorded_time

T = TypeVar("T")

FOLDER = ".dsh-mnemosyne"
VERSIONS = {(1, "dsh-mnemosyne-okf-v2/1"), (2, "dsh-mnemosyne-okf-governance-v1/1")}
MAX_MANIFEST_BYTES = 64 << 20

# These become parts of paths.
MemoryId = Annotated[str, Meta(pattern=r"^mem_(?!.*\.\.)[a-z0-9][a-z0-9._-]{0,63}\Z")]
GenerationId = Annotated[str, Meta(pattern=r"^gen_[0-9a-f]{64}\Z")]
CatalogId = Annotated[str, Meta(pattern=r"^catalog_[0-9a-f]{64}\Z")]


class Current(Struct):
    generation_id: GenerationId


class Reference(Struct):
    memory_id: str


class Manifest(Struct):
    schema_version: int
    compiler_version: str
    project_scope_id: str
    catalog_id: CatalogId
    visible_memory_refs: list[Reference | str] | None = None
    """A governed store's active memories."""


class Category(Struct):
    node_id: str
    title: str
    summary: str
    child_node_refs: list[str]
    memory_refs: list[str]


class Catalog(Struct):
    project_scope_id: str
    root_node_id: str
    nodes: list[Category]


class Item(Struct):
    project_scope_id: str
    title: str
    summary: str
    content: str
    related_memory_refs: list[str]
    created_at: str


def find_store(path: Path) -> Path | None:
    """From a project's folder, its `.dsh-mnemosyne`, or the `v2` in that."""
    for store in (path / FOLDER / "v2", path / "v2", path):
        if store.parent.name == FOLDER and store.parent.is_dir() and store.name == "v2":
            return store
        if (store / "CURRENT").is_file() and (store / "catalogs").is_dir():
            return store
    return None


def read_mnemosyne(store: Path, project: str) -> Iterator[Found]:
    manifest, catalog = _published(store)
    filed: dict[str, tuple[str, ...]] = {}
    for category, path in _walk(catalog):
        filed |= dict.fromkeys(category.memory_refs, path)
        if path:
            yield Node(id="", project=project, path=path, summary=safe_text("summary", category.summary))
    references = manifest.visible_memory_refs
    visible = filed.keys() if references is None else {getattr(each, "memory_id", each) for each in references}

    def dated(name: str) -> list[tuple[str, str]]:
        return [(_item(store, name, manifest).created_at, name)]

    # Their ids are hashes of the text, so ours come from the time. That takes one pass for the times alone.
    ids: dict[str, str] = {}
    found = [each for name in filed for each in attempt(f"memories/{name}.json", 1, dated, name)]
    yield from (each for each in found if isinstance(each, Fault))
    same_time = Counter[str]()
    for time, name in sorted(each for each in found if not isinstance(each, Fault)):
        same_time[time] += 1
        ids[name] = derived_id("mnemosyne", project, manifest.project_scope_id, time, same_time[time])

    def memory(name: str) -> list[Memory]:
        item = _item(store, name, manifest)
        fields = {"id": ids[name], "title": item.title, "summary": item.summary, "path": filed[name]}
        related = tuple(ids[other] for other in item.related_memory_refs if other in ids)
        state = "active" if name in visible else "archived"
        said_at = parse_recorded_time(item.created_at, "created_at")
        return [
            imported(project, item.content, said_at, **fields, related=related, state=state, source="dsh-mnemosyne")
        ]

    for name in ids:
        yield from attempt(f"memories/{name}.json", 1, memory, name)
    if unfinished := sum(file.stem not in filed for file in (store / "memories").glob("mem_*.json")):
        yield Remark(f"Left out as unfinished writes, which dsh-Mnemosyne does not recall either: {unfinished:,}.")


def _published(store: Path) -> tuple[Manifest, Catalog]:
    def need(name: str, kind: type[T]) -> T:
        if isinstance(found := next(attempt(name, 1, lambda: [_load(store, name, kind)])), Fault):
            raise found
        return found

    if not (store / "CURRENT").is_file():
        raise Fault("This dsh-Mnemosyne store has published nothing: it has no v2/CURRENT.")
    manifest = need(f"generations/{need('CURRENT', Current).generation_id}/manifest.json", Manifest)
    if (manifest.schema_version, manifest.compiler_version) not in VERSIONS:
        raise Fault(f"This dsh-Mnemosyne store has an unknown format: {manifest.compiler_version[:80]}.")
    catalog = need(f"catalogs/{manifest.catalog_id}.json", Catalog)
    if catalog.project_scope_id != manifest.project_scope_id:
        raise Fault("This dsh-Mnemosyne store's catalog and manifest belong to different projects.")
    return manifest, catalog


def _walk(catalog: Catalog) -> Iterator[tuple[Category, tuple[str, ...]]]:
    unvisited = {category.node_id: category for category in catalog.nodes}
    waiting: list[tuple[str, tuple[str, ...] | None]] = [(catalog.root_node_id, None)]
    while waiting:
        name, above = waiting.pop()
        if category := unvisited.pop(name, None):
            path = () if above is None else catalog_path([*above, category.title])
            yield category, path
            waiting += [(child, path) for child in category.child_node_refs]


def _item(store: Path, name: str, manifest: Manifest) -> Item:
    item = _load(store, f"memories/{msgspec.convert(name, MemoryId)}.json", Item)
    if item.project_scope_id != manifest.project_scope_id:
        raise Fault("it belongs to another project's store.")
    return item


def _load(store: Path, name: str, kind: type[T]) -> T:
    file, limit = store / name, MAX_MANIFEST_BYTES if kind is Manifest else MAX_RECORD_BYTES
    if file.stat().st_size > limit or not file.is_file() or not file.resolve().is_relative_to(store.resolve()):
        raise Fault(f"it has more than {limit:,} bytes, or is not a file inside the store.")
    fields = msgspec.convert(json.loads(file.read_text(encoding="utf-8-sig")), dict[str, Any])
    if "content_sha256" in fields and fields.pop("content_sha256") != _digest(fields):
        raise Fault("it does not match its own hash, so it is damaged or was edited.")
    return msgspec.convert(fields, kind)


def _digest(fields: dict[str, Any]) -> str:
    canonical = json.dumps(fields, sort_keys=True, separators=(",", ":"), ensure_ascii=False)
    return f"sha256_{hashlib.sha256(canonical.encode('utf-8', 'backslashreplace')).hexdigest()}"

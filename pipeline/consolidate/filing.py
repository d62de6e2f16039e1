"""Files memories by local clustering, and keeps the catalog in shape. A step looks at samples, never at everything."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from pipeline.consolidate.naming import keywords, summary_from, title_from
from pipeline.domain.records import GLOBAL, Memory, Node
from pipeline.models.calibration import calibration_of, unit
from pipeline.store.cache import ProjectCache
from pipeline.store.catalog import GOVERNANCE, MAX_LEVELS, Path, missing_nodes
from pipeline.store.draft import Draft
from pipeline.text import wide_characters

FILED_FROM, FILED_AT_ONCE = 8, 512
SMALLEST_TOPIC, MOST_TOPICS = 3, 16
CROWDED = 40
MOST_PARTS, PART_SIZE = 10, 12
SAMPLE = 12
# Texts are on one topic if they are, on average, this many deviations more alike than unrelated texts.
TOPIC_DEVIATIONS = 2.0
OTHER = ("Other",), ("其他",)

Group = Sequence[Memory]


def is_due(cache: ProjectCache) -> bool:
    """Filing waits for a handful, so that not every memory costs a second commit."""
    return cache.project != GLOBAL and cache.links.count("unfiled") >= FILED_FROM


def file_unfiled(draft: Draft, cache: ProjectCache, run: str) -> int:
    memories = [cache.memories[memory_id] for memory_id in cache.links.latest("unfiled", FILED_AT_ONCE)]
    if memories:
        filing = _Filing(draft, cache, run)
        filing.sort(memories[::-1])
    return len(memories)


def tend_nodes(draft: Draft, cache: ProjectCache, paths: Sequence[Path], run: str) -> None:
    """Split those of these nodes that are crowded."""
    filing = _Filing(draft, cache, run)
    for path in dict.fromkeys(paths):
        filing.put(path, [])


def tidy_nodes(draft: Draft, cache: ProjectCache, run: str) -> None:
    """Retire the nodes that have emptied, and give a summary to those that lack one."""
    for node in cache.nodes():
        if cache.links.count(("filed", node.path)) and node.summary:
            continue
        if cache.links.count(("under", node.path)) and node.summary:
            continue
        members = draft.linked(Memory, cache.project, ("filed", node.path))[:SAMPLE]
        parts = draft.linked(Node, cache.project, ("under", node.path))
        if not members and not parts:
            draft.change("refiled", "a node is empty", GOVERNANCE, node.withdrawn(), run=run)
        elif not node.summary and not draft.need(Node, node.id).summary:
            words = [part.path[-1] for part in parts[:SAMPLE]] or keywords([members])[0]
            described = replace(node, summary=summary_from(words) or node.path[-1])
            draft.change("refiled", "a node had no summary", GOVERNANCE, described, run=run)


class _Filing:
    def __init__(self, draft: Draft, cache: ProjectCache, run: str) -> None:
        self._draft, self._cache, self._run = draft, cache, run
        self._calibration = calibration_of(draft.models)
        self._alike = TOPIC_DEVIATIONS * max(self._calibration.english, self._calibration.chinese)

    def sort(self, memories: Group) -> None:
        """Each goes to the topic that it fits, or founds one with others, or waits under "Other" for company."""
        tops = [node.path for node in self._cache.nodes(())]
        topics = [path for path in tops if path not in OTHER]
        room = MOST_TOPICS - len(topics)
        routes = self._route(memories, topics, self._alike if room > 0 else -1)
        if strays := routes.pop((), []):
            waiting = [memory for other in OTHER for memory in self._cache.filed(other, CROWDED)]
            groups = self._cluster([*strays, *waiting], "average", 1 - self._alike, "distance")
            founded = sorted((group for group in groups if len(group) >= SMALLEST_TOPIC), key=len)[::-1][: max(room, 0)]
            self._found((), founded)
            placed = {memory.id for group in founded for memory in group}
            if rest := [memory for memory in strays if memory.id not in placed]:
                chinese = 2 * sum(bool(wide_characters(memory.content[:200])) for memory in rest) > len(rest)
                routes[next((other for other in OTHER if other in tops), OTHER[chinese])] = rest
        for path, group in routes.items():
            self.put(path, group)

    def put(self, path: Path, memories: Group, summary: str = "") -> None:
        """Under this node, or one of its parts. A crowded node is split."""
        self._draft.pause()
        crowded = len(path) < MAX_LEVELS and self._cache.links.count(("filed", path)) + len(memories) > CROWDED
        if crowded:
            memories = [*memories, *self._unmoved(self._cache.filed(path, FILED_AT_ONCE))]
        if not memories:
            return
        if nodes := missing_nodes(self._draft, self._cache.project, path, summary or self._describe(path, memories)):
            self._draft.change("filed", "a new topic", GOVERNANCE, *nodes, run=self._run)
        if parts := [node.path for node in self._cache.nodes(path)]:
            routes = self._route(memories, parts, self._alike if len(parts) < MOST_PARTS else -1)
            memories = routes.pop((), [])
            for part, group in routes.items():
                self.put(part, group)
        if len(path) < MAX_LEVELS and len(memories) > CROWDED:
            count = max(2, min(MOST_PARTS - len(parts), len(memories) // PART_SIZE))
            self._found(path, self._cluster(memories, "ward", count, "maxclust"))
        elif moved := [replace(memory, path=path) for memory in memories if memory.path != path]:
            self._draft.change("filed", "by likeness", GOVERNANCE, *moved, run=self._run)

    def _unmoved(self, memories: Group) -> list[Memory]:
        return [memory for memory in memories if self._draft.get(memory.id) is memory]

    def _describe(self, path: Path, memories: Group) -> str:
        is_new = path in OTHER and not self._cache.links.count(("filed", path))
        return ("Memories that share no topic yet", "暂未归入主题的记忆")[OTHER.index(path)] if is_new else ""

    def _found(self, parent: Path, groups: Sequence[Group]) -> None:
        taken = {node.path[-1].casefold() for node in self._cache.nodes(parent)}
        for group, words in zip(groups, keywords(groups, parent), strict=True):
            title, number = title_from(words) or (parent or OTHER[0])[-1], 1
            while (numbered := title if number == 1 else f"{title} {number}").casefold() in taken:
                number += 1
            taken.add(numbered.casefold())
            self.put((*parent, numbered), group, summary_from(words) or title)

    def _route(self, memories: Group, paths: Sequence[Path], least: float) -> dict[Path, list[Memory]]:
        """By the node whose memories each is most like; under the empty path if it is too unlike all."""
        samples = {path: sample for path in paths if (sample := self._sample(path, SAMPLE))}
        if not samples:
            return {(): list(memories)}
        centres = np.array([self._vectors(sample).mean(axis=0) for sample in samples.values()])
        vectors = self._vectors(memories)
        # Direction decides, or a tight node would draw the memories of a broad one.
        best = (vectors @ np.array([unit(centre) for centre in centres]).T).argmax(axis=1)
        fits = (vectors * centres[best]).sum(axis=1) >= least
        routes, places = defaultdict(list), list(samples)
        for memory, place, fit in zip(memories, best, fits, strict=True):
            routes[places[place] if fit else ()].append(memory)
        return routes

    def _sample(self, path: Path, most: int) -> list[Memory]:
        parts = self._cache.nodes(path)[:most]
        below = [memory for part in parts for memory in self._sample(part.path, most // len(parts))]
        return self._cache.filed(path, most // 2 if below else most) + below

    def _vectors(self, memories: Group) -> NDArray[np.float32]:
        vectors = self._cache.index.openings(memory.id for memory in memories)
        if vectors.shape[1] != len(
            self._calibration.common
        ):  # The embedder has changed, and none is embedded again yet.
            return np.zeros((len(memories), len(self._calibration.common)), np.float32)
        return np.array([self._calibration.own(vector) for vector in vectors])

    def _cluster(self, memories: Group, method: str, limit: float, criterion: str) -> list[list[Memory]]:
        # Imported here because it takes a fifth of a second, and most workers never cluster.
        from scipy.cluster.hierarchy import fcluster, linkage

        if len(memories) < 2:
            return [list(memories)]
        vectors = self._vectors(memories)
        distances = np.maximum(1 - vectors @ vectors.T, 0)[np.triu_indices(len(memories), 1)]
        tree = linkage(np.sqrt(distances) if method == "ward" else distances, method)
        groups = defaultdict(list)
        for memory, label in zip(memories, fcluster(tree, limit, criterion), strict=True):
            groups[label].append(memory)
        return list(groups.values())

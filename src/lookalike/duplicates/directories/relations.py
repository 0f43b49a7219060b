"""Relate the directories of a tree, in time proportional to its files times its depth."""

import functools
import itertools
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from lookalike.duplicates.directories.tree import Node, trim_common_ancestors

MIN_OVERLAP = 0.1  # of the smaller directory's contents; fewer are stray copies, which `dupes` lists
MAX_CONTAINER_CANDIDATES = 64  # tried for one directory, among those that have its rarest file
MAX_PAIRED_DIRECTORIES = 8  # A file in more, such as a logo, relates only consecutive directories.

type Relation = Literal["equal", "contained", "overlapping"]
type _SharedContents = dict[tuple[Node, Node], list[int]]


@dataclass(frozen=True, slots=True)
class DirectoryRelation:
    """How `path`, the redundant or the smaller directory, relates to `other_path`.

    `shared_file_count` files in `path` have an identical file in `other_path`, and removing them would free
    `size` bytes. If `path` is inside `other_path`, that stands for its own files, without subdirectories.
    """

    relation: Relation
    path: Path
    other_path: Path
    file_count: int
    other_file_count: int
    shared_file_count: int
    size: int

    @property
    def summary(self) -> str:
        return {"equal": "equals", "contained": "is contained in", "overlapping": "overlaps"}[self.relation]


class RelationFinder:
    """With `has_sides`, only a directory on the own side is related, to one on the other side.

    A directory that is equal or contained is subtracted from the tree. So its subdirectories are not
    reported, and all such directories can be removed together without losing a content.
    """

    def __init__(self, roots: Sequence[Node], has_sides: bool) -> None:
        self._nodes = [node for root in roots for node in root.iter_subtree()]
        self._has_sides = has_sides
        self._content_counts = {node: len(node.counts) for node in self._nodes}  # before any subtraction
        self._leaves: dict[int, dict[Node, None]] = defaultdict(dict)  # by content, as ordered sets
        for node in sorted(self._nodes, key=lambda node: node.side != "against"):
            for file in node.files:
                self._leaves[file.content][node] = None

    def find_relations(self) -> list[DirectoryRelation]:
        return [*self._find_redundant_directories(), *self._find_overlaps()]

    def _find_redundant_directories(self) -> Iterator[DirectoryRelation]:
        """Containers come before what they contain, and of equal directories the preferred one is first."""
        by_contents: dict[int, list[Node]] = defaultdict(list)  # by the hash of the set of contents

        def get_priority(node: Node) -> tuple[object, ...]:
            return node.side != "against", -len(node.counts), node.is_copy_name, node.depth, node.path

        for node in sorted(self._nodes, key=get_priority):
            if node.is_partial or not node.counts:
                continue
            equal_nodes = by_contents[hash(frozenset(node.counts))]
            if node.side == "against":
                equal_nodes.append(node)
                continue
            equal = next((each for each in equal_nodes if self._can_replace(each, node)), None)
            other = equal or self._find_container(node)
            kind: Relation = "equal" if equal else "contained"
            if other and (relation := _describe_pair(kind, node, other, _sum_sizes(node))).size:
                self._subtract_node(node)
                yield relation
            elif not (equal or self._has_sides):
                equal_nodes.append(node)

    def _are_comparable(self, node: Node, other: Node) -> bool:
        return not self._has_sides or (node.side, other.side) == ("own", "against")

    def _can_replace(self, other: Node, node: Node) -> bool:
        is_disjoint = all(trim_common_ancestors(node, other))
        return is_disjoint and self._are_comparable(node, other) and node.counts.keys() <= other.counts.keys()

    def _find_container(self, node: Node) -> Node | None:
        """Return the innermost directory outside `node` that has all its contents and more."""
        own_leaves = {each for each in node.iter_subtree() if each.files}
        rarest = min(node.counts, key=lambda content: len(self._leaves[content]) - node.counts[content])
        leaves = (leaf for leaf in self._leaves[rarest] if leaf not in own_leaves)
        rejected: set[Node] = set()
        for leaf in itertools.islice(leaves, MAX_CONTAINER_CANDIDATES):
            for other in reversed(trim_common_ancestors(node, leaf)[1]):
                if other not in rejected and self._can_replace(other, node):
                    reported = _get_reported_node(other, node)
                    if reported.is_partial or self._content_counts[reported] > len(node.counts):
                        return other
                    break  # It is equal, and will be reported when its own turn comes.
                rejected.add(other)
        return None

    def _subtract_node(self, node: Node) -> None:
        for ancestor in node.list_lineage()[:-1]:
            for content, count in node.counts.items():
                ancestor.counts[content] -= count
                if not ancestor.counts[content]:
                    ancestor.counts.pop(content)
        for each in node.iter_subtree():
            for file in each.files:
                self._leaves[file.content].pop(each, None)
            each.counts.clear()
            each.files.clear()

    def _find_overlaps(self) -> Iterator[DirectoryRelation]:
        """Try the outermost pair above each pair of leaves with shared contents, then descend."""
        shared: _SharedContents = defaultdict(list)
        get_sizes = functools.cache(_sum_sizes)  # One large directory may overlap thousands.
        for content, leaves in self._leaves.items():
            for pair in self._pair_leaves(leaves):
                shared[pair].append(content)
        pending = [(*trim_common_ancestors(*pair), contents) for pair, contents in shared.items()]
        while pending:
            by_pair = defaultdict(list)
            for each in pending:
                by_pair[each[0][0], each[1][0]].append(each)
            pending = []
            for pair, group in by_pair.items():
                sides = map(_find_common_node, ([each[0] for each in group], [each[1] for each in group]))
                if self._is_overlap(pair, {content for each in group for content in each[2]}):
                    node, other = self._order_pair(*sides)
                    if (relation := _describe_pair("overlapping", node, other, get_sizes(node))).size:
                        yield relation
                else:
                    pending += [(a[1:] or a, b[1:] or b, rest) for a, b, rest in group if len(a) + len(b) > 2]

    def _order_pair(self, first: Node, second: Node) -> tuple[Node, Node]:
        """Return first the node on the own side, or else the inner or the smaller one."""
        reported = _get_reported_node(first, second), _get_reported_node(second, first)
        keys = [(each.side == "against", each.is_partial, self._content_counts[each]) for each in reported]
        return (first, second) if keys[0] < keys[1] else (second, first)

    def _pair_leaves(self, leaves: Collection[Node]) -> Iterator[tuple[Node, Node]]:
        if len(leaves) <= MAX_PAIRED_DIRECTORIES:
            pairs: Iterator[tuple[Node, Node]] = itertools.combinations(leaves, 2)
        elif self._has_sides:
            pairs = zip(itertools.repeat(next(iter(leaves))), leaves)
        else:
            pairs = itertools.pairwise(leaves)
        return (pair for pair in pairs if self._are_comparable(pair[1], pair[0]))

    def _is_overlap(self, pair: tuple[Node, Node], contents: set[int]) -> bool:
        if len(contents) == 1 and len(self._leaves[min(contents)]) > MAX_PAIRED_DIRECTORIES:
            return False
        return len(contents) >= MIN_OVERLAP * min(len(node.counts) for node in pair)


def _find_common_node(lineages: list[list[Node]]) -> Node:
    """Return the last node that is in all of `lineages`, which start alike."""
    return [level[0] for level in zip(*lineages, strict=False) if len(set(level)) == 1][-1]


def _sum_sizes(node: Node) -> Counter[int]:
    """Return by content the bytes that removing the files of `node` would free."""
    sizes: Counter[int] = Counter()
    for file in node.iter_files():
        sizes[file.content] += file.size
    return sizes


def _describe_pair(relation: Relation, node: Node, other: Node, sizes: Counter[int]) -> DirectoryRelation:
    """`sizes` are those of `node`. This takes time in proportion to the smaller directory."""
    shared = node.counts.keys() & other.counts.keys()
    return DirectoryRelation(
        relation,
        Path(node.path),
        Path(other.path),
        file_count=_get_reported_node(node, other).file_count,
        other_file_count=_get_reported_node(other, node).file_count,
        shared_file_count=sum(node.counts[content] for content in shared),
        size=sum(sizes[content] for content in shared),
    )


def _get_reported_node(node: Node, other: Node) -> Node:
    """A partial node stands for its whole directory, unless that contains `other`."""
    is_whole = node.is_partial and node.parent not in other.list_lineage()
    return node.parent if is_whole and node.parent else node

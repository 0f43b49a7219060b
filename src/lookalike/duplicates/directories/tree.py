"""A tree of directories, each with the contents of all the files below it."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from lookalike.duplicates.groups import Side


class FileContent(NamedTuple):
    content: int  # equal for identical files
    size: int  # the bytes that removing the file would free


@dataclass(eq=False, slots=True)
class Node:
    """A directory. Only a leaf has `files`, so those beside subdirectories get a leaf that `is_partial`."""

    path: str
    parent: Node | None
    side: Side
    is_partial: bool = False
    is_copy_name: bool = False  # of it or of an ancestor
    files: list[FileContent] = field(default_factory=list)
    children: list[Node] = field(default_factory=list)
    counts: Counter[int] = field(default_factory=Counter)  # the files below it, by content
    file_count: int = 0
    depth: int = field(init=False)

    def __post_init__(self) -> None:
        self.depth = self.parent.depth + 1 if self.parent else 0
        if self.parent:
            self.parent.children.append(self)

    def list_lineage(self) -> list[Node]:
        """Return its root, and so on down to itself."""
        lineage = [self]
        while parent := lineage[-1].parent:
            lineage.append(parent)
        return lineage[::-1]

    def iter_subtree(self) -> Iterator[Node]:
        """Yield it and its descendants, parents first."""
        stack = [self]
        while stack:
            yield (node := stack.pop())
            stack += reversed(node.children)

    def iter_files(self) -> Iterator[FileContent]:
        return (file for node in self.iter_subtree() for file in node.files)


def count_contents(root: Node) -> None:
    """Fill in `counts` and `file_count` of every node."""
    for node in reversed([*root.iter_subtree()]):
        node.counts.update(file.content for file in node.files)
        for child in node.children:
            node.counts.update(child.counts)
        node.file_count = node.counts.total()


def trim_common_ancestors(first: Node, second: Node) -> tuple[list[Node], list[Node]]:
    """Return both lineages below the last common node. One is empty if that node is `first` or `second`."""
    lineages = first.list_lineage(), second.list_lineage()
    common_count = sum(a is b for a, b in zip(*lineages, strict=False))
    return lineages[0][common_count:], lineages[1][common_count:]

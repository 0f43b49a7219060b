"""Read directory trees from disk, and find their relations. No image is decoded, and no lock is taken."""

import os
from collections.abc import Mapping
from pathlib import Path

from lookalike.duplicates.directories import listing
from lookalike.duplicates.directories.listing import ListedFile
from lookalike.duplicates.directories.relations import DirectoryRelation, RelationFinder
from lookalike.duplicates.directories.tree import FileContent, Node, count_contents
from lookalike.duplicates.file_names import is_copy_name
from lookalike.duplicates.groups import Side
from lookalike.duplicates.request import parse_request
from lookalike.images.find import decode_path, is_inside, is_same_directory, split_path
from lookalike.images.special_names import GENERATED_NAMES, MANAGED_SUFFIXES
from lookalike.progress import Progress, ignore_progress
from lookalike.store.catalogue import Catalogue
from lookalike.store.directories import Directories, read_roots
from lookalike.store.file_signatures import iter_indexed_files
from lookalike.store.status import SkippedFile


class RepeatedDirectories(list[DirectoryRelation]):
    """Relations in descending order of `size`."""

    def __init__(self) -> None:
        self.unchecked: list[SkippedFile] = []  # Each counts as a file that no other directory has.

    @property
    def gain(self) -> int:
        """The bytes in the equal and the contained directories, which can all be removed together."""
        return sum(each.size for each in self if each.relation != "overlapping")


def find_repeated_directories(
    catalogue: Catalogue,
    directories: Directories = None,
    against: Directories = None,
    progress: Progress | None = None,
    *,
    use_indexed_hashes: bool = False,
) -> RepeatedDirectories:
    """See `Index.repeated_directories`.

    `use_indexed_hashes` avoids reading indexed files, but misses corruption that has occurred since. It suits
    only a caller that verifies each file before removing it.
    """
    result, db = RepeatedDirectories(), catalogue.db
    if [] in (directories, against):
        return result
    own, other, _ = parse_request(db, directories, against, "best")
    sides: dict[bytes, Side] = dict.fromkeys(other, "against")
    sides |= dict.fromkeys(own or [root for root in read_roots(db) if not is_inside(root, {*other})], "own")
    reader = _TreeReader(sides, catalogue.directory, progress or ignore_progress)
    entries = iter_indexed_files(db, sides) if use_indexed_hashes else ()
    known_hashes = {
        entry.path: entry.hash
        for entry in entries
        if entry.path in reader.files and reader.files[entry.path][0].matches_entry(entry)
    }
    reader.identify_contents(known_hashes)
    result += RelationFinder(reader.roots, bool(other)).find_relations()
    result.sort(key=lambda each: (-each.size, each.path, each.other_path))
    result.unchecked = reader.unchecked
    return result


def _is_isolated(directory: os.DirEntry[str]) -> bool:
    """A hidden or managed directory is never reported, and its files match only those in one of its name."""
    return listing.is_ignored_directory(directory) or directory.name.lower().endswith(MANAGED_SUFFIXES)


class _TreeReader:
    """Reads a tree for each root in `sides`, except one that is inside another of the same side."""

    def __init__(self, sides: Mapping[bytes, Side], index_directory: Path, progress: Progress) -> None:
        self.files: dict[str, tuple[ListedFile, Node, str]] = {}  # with its hidden directory's name
        self.unchecked: list[SkippedFile] = []
        self.roots: list[Node] = []
        self._sides = {os.fspath(decode_path(root)): side for root, side in sides.items()}
        self._index_directory, self._progress = os.fspath(index_directory), progress
        self._paths_by_inode: dict[int, list[bytes]] = {}
        for root in sorted(sides, key=lambda root: (sides[root] != "against", root)):
            parent = Node(os.fspath(decode_path(root)), None, sides[root])
            parent.is_copy_name = is_copy_name(os.fsdecode(split_path(root)[1]))
            self.roots.append(parent)
            stack = [parent]
            while stack:
                stack += self._read_directory(stack.pop())

    def _read_directory(self, node: Node) -> list[Node]:
        """Record the files of `node`, and return its subdirectories."""
        files, subdirectories = self._list_directory(node.path)
        children = [
            Node(entry.path, node, node.side, is_copy_name=node.is_copy_name or is_copy_name(entry.name))
            for entry in subdirectories
            if not _is_isolated(entry)
        ]
        leaf = Node(node.path, node, node.side, is_partial=True) if children else node
        self.files.update((file.path, (file, leaf, "")) for file in files)
        stack = [(entry.path, entry.name) for entry in subdirectories if _is_isolated(entry)]
        while stack:
            directory, hidden_name = stack.pop()
            if directory not in self._sides:  # A root gets a tree of its own.
                files, subdirectories = self._list_directory(directory)
                self.files.update((file.path, (file, leaf, hidden_name)) for file in files)
                stack += [(entry.path, hidden_name) for entry in subdirectories]
            else:
                self.files[directory] = ListedFile(directory, problem=""), leaf, hidden_name
        self._progress("Listing", len(self.files), None)
        for child in children:
            if self._sides.get(child.path, node.side) != node.side:  # It is a root of the other side.
                self.files[child.path] = ListedFile(child.path, problem=""), leaf, ""
        return [child for child in children if child.path not in self.files]

    def _list_directory(self, directory: str) -> tuple[list[ListedFile], list[os.DirEntry[str]]]:
        """List all but the index and what the system generates. An unreadable directory is one file."""
        try:
            if self._was_visited(directory):  # Deleting its parent would delete the files of another path.
                return [ListedFile(directory, problem="")], []
            files, subdirectories = listing.list_directory(directory)
        except OSError as error:
            return [ListedFile(directory, problem=listing.describe_read_error(error))], []
        ignored_names = GENERATED_NAMES | {f"._{file.name.lower()}" for file in files}
        subdirectories = [entry for entry in subdirectories if entry.path != self._index_directory]
        return (
            [file for file in files if file.name.lower() not in ignored_names],
            [entry for entry in subdirectories if entry.name.lower() not in ignored_names],
        )

    def _was_visited(self, directory: str) -> bool:
        """Return whether `directory` was read before, by this path or on another mount."""
        path, inode = os.fsencode(os.path.join(directory, "")), os.stat(directory).st_ino
        visited = self._paths_by_inode.setdefault(inode or hash(path), [])
        is_visited = any(is_same_directory(each, path) for each in visited)
        visited.append(path)
        return is_visited

    def identify_contents(self, known_hashes: Mapping[str, bytes]) -> None:
        """An empty file is identified by its name, and a link by its target.

        A file in a hidden directory matches only one in such a directory, so that a trash contains nothing.
        Likewise, a hidden file matches only another hidden file.
        """
        readable = (file for file, *_ in self.files.values() if file.size)
        hashes = listing.hash_repeated_files(readable, self._progress, known_hashes)
        contents: dict[object, int] = {}
        for path, (file, leaf, hidden_name) in self.files.items():
            key: object = hashes.digests.get(path, path)
            if file.problem == listing.LINK_PROBLEM:
                key = "link", os.readlink(path) if os.path.lexists(path) else path
            elif problem := file.problem or hashes.problems.get(path):
                self.unchecked.append(SkippedFile(Path(path), problem))
            elif not file.size and file.problem is None:
                key = "empty", file.name
            content = contents.setdefault((key, hidden_name, listing.has_hidden_name(file)), len(contents))
            leaf.files.append(FileContent(content, 0 if file.has_hard_links else file.size))
        for root in self.roots:
            count_contents(root)

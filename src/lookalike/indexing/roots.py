"""The directories that the user named."""

import os
from collections.abc import Sequence

from lookalike.errors import UsageError
from lookalike.images.find import PathLike, decode_path, is_inside, resolve_path
from lookalike.store import scan_state
from lookalike.store.catalogue import Catalogue
from lookalike.store.directories import is_indexed, read_directories, read_roots


def register_roots(catalogue: Catalogue, roots: tuple[bytes, ...], exclude: Sequence[PathLike]) -> None:
    """Record `roots`. If `exclude` has any glob, it replaces their globs."""
    with catalogue.transaction() as db:
        for root in roots:
            if not os.path.isdir(root) and not is_indexed(db, root):
                cause = "not a directory" if os.path.exists(decode_path(root)) else "no such directory"
                raise UsageError(f"{decode_path(root)}: {cause}")
            globs = [form for glob in exclude if glob for form in _expand_glob(os.fspath(glob), root)]
            scan_state.save_root(db, root, globs if exclude else None)


def _expand_glob(glob: str, root: bytes) -> list[str]:
    """Return `glob`, with its absolute form if it was typed from another directory or through a link."""
    lexical_path, absolute_path = os.fsencode(os.path.normpath(os.path.expanduser(glob))), resolve_path(glob)
    is_redundant = lexical_path in (absolute_path, absolute_path.removeprefix(root))
    if absolute_path.startswith(root) and os.path.dirname(lexical_path) and not is_redundant:
        return [glob, os.fsdecode(absolute_path)]
    return [glob]


def list_indexed_paths(catalogue: Catalogue) -> tuple[tuple[bytes, ...], list[bytes]]:
    """Return the outermost of the directories that the user named, and the files that were added singly."""
    roots: list[bytes] = []
    for root in sorted(read_roots(catalogue.db)):
        is_outermost = not roots or not root.startswith(roots[-1])
        if is_outermost and (os.path.isdir(root) or is_indexed(catalogue.db, root)):
            roots.append(root)
    root_set, single_paths = set(roots), []
    for path, record in read_directories(catalogue.db).items():
        if not is_inside(path, root_set):
            single_paths += [path + name for name in scan_state.read_file_names(catalogue.db, record.id)]
    return tuple(roots), single_paths

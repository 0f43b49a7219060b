"""Find the library's files that differ from a source in a few bytes, because one of the two is corrupt.

Damage may ruin the pixels or be invisible in them, so these results override those of `find_versions`.
"""

import itertools
import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from lookalike.duplicates.corruption import TASK_COST, diagnose_files, list_similar_sets
from lookalike.duplicates.directories.listing import ListedFile
from lookalike.images.formats import SUFFIXES
from lookalike.importing.versions import Version
from lookalike.indexing.indexer import Indexer

type _Pair = tuple[bytes, bytes]  # the paths of a source and of a library file


def find_variants(
    indexer: Indexer,
    sources: Sequence[ListedFile],
    library_files: Sequence[ListedFile],
    digests: Mapping[str, bytes],
) -> dict[str, Version]:
    """Return the status of each still image in `sources` that has a variant among `library_files`."""
    sources = [file for file in sources if os.path.splitext(file.path)[1].lower() in SUFFIXES]
    sizes = {file.size for file in sources} & {file.size for file in library_files}
    keys: dict[object, int] = {}  # Identical library files share a key. That of a source is negative.
    files = [(-number, file) for number, file in enumerate(sources, 1)]
    files += [(keys.setdefault(digests.get(file.path, file.path), len(keys)), file) for file in library_files]
    sets = list_similar_sets(
        sorted((f.size, key, os.fsencode(f.path)) for key, f in files if f.size in sizes)
    )
    pairs = [(a, b) for each in sets for (i, a), (j, b) in itertools.product(each, each) if i < 0 <= j]
    results = indexer.create_scheduler().map(_diagnose_pairs, pairs, lambda _: TASK_COST) if pairs else ()
    variants = {}
    for corrupt_side, (source, path) in sorted(
        (side, pair) for pair, side in results if isinstance(side, int)
    ):
        variants[os.fsdecode(source)] = _describe_variant(corrupt_side, Path(os.fsdecode(path)))
    return variants


def _diagnose_pairs(pairs: list[_Pair]) -> list[int | None]:
    return [diagnose_files(*pair) for pair in pairs]


def _describe_variant(corrupt_side: int, path: Path) -> Version:
    if corrupt_side > 0:
        return Version("better", path, "the library's version is corrupt")
    if corrupt_side < 0:
        return Version("new", path, f"it is a corrupt copy of {path}")
    return Version("new", path, f"it differs from {path} in a few bytes, so one of them is corrupt")

"""Find *variants*: files that should be identical, but differ in a few bytes because one is corrupt.

Damage may ruin the pixels or stop the decoder, so variants are found by their bytes. One content then
stands for its variants in the comparison of pixels, and the others join its group.
"""

import contextlib
import dataclasses
import itertools
import os
from collections.abc import Iterable, Iterator

from lookalike.duplicates.groups import Corruption, Group, Member, Side
from lookalike.duplicates.scope import Scope
from lookalike.duplicates.verifier import Verifier
from lookalike.errors import UnreadableImage
from lookalike.images.files import open_file, read_file
from lookalike.images.find import decode_path
from lookalike.store import duplicates as store
from lookalike.store.catalogue import Catalogue
from lookalike.store.entries import Entry

VARIANTS_VERSION = 2  # increment it when `diagnose_corruption` changes
PROBE_COUNT, PROBE_BYTES = 4, 64  # samples of a file, of which damage may change one
MAX_VARIANT_COUNT = 16  # more contents that share their probes are uncompressed images of one template
TASK_COST = 100.0  # estimated milliseconds to diagnose a set

type _Source = tuple[int, bytes]
"""A content's id, or the negated id of a file that could not be indexed; and a path."""
type _Files = list[tuple[Entry, Side]]


class Variants:
    """The variants in a scope. Each set has a *representative*: the content likeliest to be intact."""

    def __init__(self) -> None:
        self.files: dict[int, _Files] = {}  # by representative: the others' files, with its content id
        self.hidden_contents: set[int] = set()  # all but the representatives
        self.corruption: dict[int, Corruption] = {}  # by file id
        self._entries: dict[int, Entry] = {}  # by file id, as they are in the index

    def add_set(self, files: dict[int, _Files], damaged: set[int]) -> None:
        """Add variants, given the `files` of each. Unless they are known to be `damaged`, they vote."""
        readable = [key for key in files if key > 0]
        eligible = [key for key in readable if key not in damaged] or readable
        # Links to one file share its vote.
        votes = {key: len({entry.identity for entry, _ in files[key]}) for key in eligible}
        max_votes = max(votes.values())
        intact = [key for key in eligible if votes[key] == max_votes]
        representative = min(intact, key=lambda key: min(entry.mtime for entry, _ in files[key]))
        for key, entries in files.items():
            verdict: Corruption = "outvoted" if key in votes and key not in damaged else "corrupt"
            if key != representative:
                self.hidden_contents.add(key)
                aliases = ((dataclasses.replace(e, content=representative), side) for e, side in entries)
                self.files.setdefault(representative, []).extend(aliases)
            for entry, _ in entries:
                self._entries[entry.id] = entry
                if key not in intact or len(intact) > 1:
                    self.corruption[entry.id] = "undetermined" if key in intact else verdict

    def annotate_group(self, group: Group) -> Group:
        """Return `group` with the true entries of its variants, and their `corruption`."""
        if not any(member.entry.id in self.corruption for member in group.files):
            return group
        members = [self._annotate_member(member) for member in group.files]
        for index, member in enumerate(members):
            if member.relation == "identical" and member.entry.content != members[0].entry.content:
                members[index] = dataclasses.replace(member, relation="same", is_no_better=False)
        members[1:] = sorted(members[1:], key=Member.get_sort_key)
        kind = "same" if group.kind == "identical" else group.kind
        return dataclasses.replace(group, kind=kind, keep=members[0], files=members)

    def _annotate_member(self, member: Member) -> Member:
        entry = self._entries.get(member.entry.id, member.entry)
        return dataclasses.replace(member, entry=entry, corruption=self.corruption.get(entry.id))


def find_variants(
    catalogue: Catalogue, scope: Scope, verifier: Verifier, include_unreadable: bool
) -> Variants:
    """Return the variants in `scope`. Files that could not be indexed count if `include_unreadable`."""
    unreadable = {-row[0]: row for row in store.list_unreadable_files(catalogue.db) if scope.get_side(row[1])}
    digest = scope.compute_cache_key("variants", VARIANTS_VERSION, unreadable)
    if (rows := store.load_clusters(catalogue.db, digest)) is None:
        file_ids = [-key for key in unreadable]
        files_by_size = store.list_equal_size_files(catalogue.db, scope.directory_ids, file_ids)
        sets = list_similar_sets(
            (size, key, directory + name) for size, key, directory, name in files_by_size
        )
        results = verifier.scheduler.map(_diagnose_sets, sets, lambda _: TASK_COST)
        rows = [row for _, result in results if isinstance(result, list) for row in result]
        catalogue.save_to_cache(store.save_clusters, digest, rows)
    variants = Variants()
    for keys, damaged in itertools.batched(rows, 2, strict=True):
        files = scope.get_files(key for key in keys if key > 0)
        for key in keys if files and include_unreadable else ():
            if key < 0 and (file := _make_unreadable_file(unreadable[key], files, scope)):
                files[key] = [file]
        tags = [tag for key in files for tag in scope.constraints.tags.get(key, ())]
        if len(files) > 1 and len(tags) == len(set(tags)):
            variants.add_set(files, set(damaged))
    return variants


def _make_unreadable_file(
    row: store.UnreadableRow, others: dict[int, _Files], scope: Scope
) -> tuple[Entry, Side] | None:
    """Return an entry with the header fields of its variants, no hash, and a negative content id."""
    file_id, directory, name, mtime, ctime, device, inode = row
    entry = dataclasses.replace(
        next(iter(others.values()))[0][0],
        id=file_id,
        path=decode_path(directory + name),
        content=-file_id,
        hash=b"",
        mtime=mtime,
        ctime=ctime,
        device=device,
        inode=inode,
        is_link=False,
    )
    side = scope.get_side(directory)
    return side and (entry, side)


def list_similar_sets(rows: Iterable[tuple[int, int, bytes]]) -> Iterator[list[_Source]]:
    """Yield the disjoint sets of files that have one size and share all probes but one.

    `rows` are (size, key, path), by size. One file is read for each key.
    """
    for size, equal_size_rows in itertools.groupby(rows, lambda row: row[0]):
        buckets: dict[tuple[int, int], list[_Source]] = {}
        for key, path in {key: path for _, key, path in equal_size_rows}.items():
            with contextlib.suppress(UnreadableImage):
                subsets = itertools.combinations(_read_probes(path, size), PROBE_COUNT - 1)
                for index, probes in enumerate(subsets):
                    buckets.setdefault((index, hash(probes)), []).append((key, path))
        seen: set[_Source] = set()
        for bucket in sorted(buckets.values(), key=len, reverse=True):
            if 1 < len(sources := [each for each in bucket if each not in seen]) <= MAX_VARIANT_COUNT:
                yield sources
            seen.update(sources if len(sources) > 1 else ())


def _read_probes(path: bytes, size: int) -> list[bytes]:
    probes = []
    with open_file(os.fsdecode(path)) as file:
        for index in range(1, PROBE_COUNT + 1):
            file.seek(size * index // (PROBE_COUNT + 1))
            probes.append(file.read(PROBE_BYTES))
    return probes


def _diagnose_sets(sets: list[list[_Source]]) -> list[list[list[int]]]:
    return [[row for rows in _split_variants(sources) for row in rows] for sources in sets]


def diagnose_files(first: bytes, second: bytes) -> int | None:
    """Return the result of `diagnose_corruption` for two paths, or None if it fails."""
    from lookalike.duplicates.forensics.integrity import diagnose_corruption

    with contextlib.suppress(Exception):  # One unusual file must not stop the run.
        return diagnose_corruption(read_file(first), read_file(second))
    return None


def _split_variants(sources: list[_Source]) -> Iterator[tuple[list[int], list[int]]]:
    """Yield the keys of each set of variants among `sources`, and those that are known to be damaged."""
    remaining = sorted(sources, reverse=True)  # an unreadable file is never the reference
    while len(remaining) > 1:
        (reference, reference_path), *others = remaining
        keys, damaged, remaining = [reference], [], []
        for key, path in others:
            if (corrupt_side := diagnose_files(reference_path, path)) is None:
                remaining.append((key, path))
            else:
                keys.append(key)
                damaged += [key] if corrupt_side > 0 else keys[:1] * (corrupt_side < 0)
        if len(keys) > 1:
            yield keys, damaged

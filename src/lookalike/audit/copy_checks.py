"""Duplicates and leaks: the partner of each copy, and the one file of each group that stays."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from lookalike.audit.directories import find_split_kind
from lookalike.audit.report import AuditRow
from lookalike.duplicates.groups import Group
from lookalike.store.entries import Entry


def group_copies(entries: Sequence[Entry], groups: Iterable[Group]) -> list[list[int]]:
    """Partition the indices of `entries` by picture, with the canonical file first and links last."""
    centers = {member.entry.content: group.keep.entry for group in groups for member in group.files}
    partition: dict[int, list[int]] = {}
    for index, entry in enumerate(entries):
        partition.setdefault(centers.get(entry.content, entry).content, []).append(index)
    canonical_ids = {entry.id for entry in centers.values()}
    for indices in partition.values():
        indices.sort(key=lambda i: (entries[i].is_link, entries[i].id not in canonical_ids))
    return list(partition.values())


def mark_copies(rows: Sequence[AuditRow], entries: Sequence[Entry]) -> None:
    """Set the partners and scores of `rows`, which show one picture, and exclude all but one of them.

    Links to one file count as copies only in different splits or under different labels.
    """
    distinct: dict[object, AuditRow] = {}
    originals = [
        distinct.setdefault((e.identity, r.split, r.label), r) for r, e in zip(rows, entries, strict=True)
    ]
    # Two files of each split and label include a partner for every row, which keeps the time linear.
    samples: dict[tuple[str | None, str | None], list[AuditRow]] = {}
    for row in distinct.values():
        if len(sample := samples.setdefault((row.split, row.label), [])) < 2:
            sample.append(row)
    candidates = [row for sample in samples.values() for row in sample]
    links = [row.path for row, entry in zip(rows, entries, strict=True) if entry.is_link]
    by_path = {_resolve_parent(row.path): row for row in rows} if links else {}
    targets = {path: [by_path[p] for p in _iter_link_targets(path) if p in by_path] for path in links}
    kept = min(
        distinct.values(),
        key=lambda row: _get_exclusion_priority(row, bool(targets.get(row.path)), len(samples) > 1),
    )
    for row, original in zip(rows, originals, strict=True):
        others = [other for other in candidates if other is not original]
        conflicts = [other for other in others if row.label and other.label and other.label != row.label]
        row.conflicting_label = conflicts[0].label if conflicts else None
        for other in reversed(conflicts + others):
            if row.split and other.split and row.split != other.split:
                row.leak_partner, row.scores["leak"] = other.path, 1.0
            else:
                row.duplicate_partner, row.scores["duplicate"] = other.path, 1.0
        row.is_redundant = original is not kept
    for target in [target for row in rows if not row.exclude for target in targets.get(row.path, ())]:
        target.is_link_target = True


def _resolve_parent(path: Path) -> Path:
    return path.parent.resolve() / path.name


def _iter_link_targets(path: Path) -> Iterator[Path]:
    """Yield each file in the chain of symbolic links from `path`. A cycle fails `exists`."""
    while path.is_symlink() and path.exists():
        yield (path := _resolve_parent(path.parent / path.readlink()))


def _get_exclusion_priority(
    row: AuditRow, is_link: bool, may_conflict: bool
) -> tuple[bool, bool, bool, float]:
    """The lowest stays: without issues, no link to another row, outside `train`, with the likeliest label."""
    label_score = round(row.scores["mislabelled"] or 0, 1) if may_conflict else 0
    return bool(row.issues), is_link, find_split_kind(row.split or "") == "train", label_score

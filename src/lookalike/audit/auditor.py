"""Run the checks of an audit on the descriptors in an index."""

import math
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from lookalike.audit.copy_checks import group_copies, mark_copies
from lookalike.audit.directories import find_masks
from lookalike.audit.image_checks import score_quality
from lookalike.audit.issues import ISSUE_THRESHOLD, ISSUES
from lookalike.audit.label_checks import MIN_IMAGE_COUNT, score_labels
from lookalike.audit.layout import Layout, read_layout
from lookalike.audit.omissions import ANNOTATION_SUFFIXES, find_omissions
from lookalike.audit.report import Audit, AuditRow
from lookalike.audit.vectors import VectorSource, load_descriptors
from lookalike.duplicates import finder
from lookalike.errors import LookalikeError, UsageError
from lookalike.evaluation.datasets.paths import get_natural_sort_key
from lookalike.features.extractor import Extractor
from lookalike.features.image_quality import ImageQuality
from lookalike.images.find import PathLike, decode_path, has_video_suffix
from lookalike.indexing.arguments import check_argument
from lookalike.indexing.indexer import Indexer
from lookalike.methods.base import Method
from lookalike.progress import Progress, ignore_progress
from lookalike.store.catalogue import Connection
from lookalike.store.directories import resolve_directory
from lookalike.store.entries import Entry, list_entries
from lookalike.store.status import SkippedFile

_CORRUPTION_REASONS = {"damaged", "empty file", "not an image", "broken link"}
"""Other reasons to skip a file, such as a missing permission, say nothing about its content."""
_UNUSABLE_ISSUES = ("blank", "dark", "bright")  # which distort a vector too much to judge a label


def run_audit(
    indexer: Indexer,
    directory: PathLike,
    labels: PathLike | bool | None = None,
    method: str | Method | None = None,
    *,
    embeddings: Any = None,
    label_column: str | None = None,
    encoding: str = "utf-8",
    progress: Progress | None = None,
) -> Audit:
    """See `Index.audit`."""
    db, progress = indexer.catalogue.db, progress or ignore_progress
    root = decode_path(stored_root := resolve_directory(db, check_argument("path", directory)))
    if not root.is_dir():
        raise UsageError(f"{root}: {'not a' if root.exists() else 'no such'} directory")
    label_source = _parse_label_source(labels, label_column)
    source = VectorSource.from_arguments(db, method, embeddings)
    extractors: list[str | Extractor] = [*source.methods, ImageQuality(), finder.METHOD]
    summary = indexer.update([root], extractors, progress=progress, media="images")

    skipped = [file for file in summary.skipped if not has_video_suffix(os.fsencode(file.path))]
    unreadable = {file.path: file for file in skipped if not os.path.isdir(file.path)}
    entries = list_entries(db, [stored_root])
    entries = [e for e in entries if e.duration is None and not e.offline and e.path not in unreadable]
    masks = find_masks(root, [entry.path for entry in entries])
    entries = [entry for entry in entries if entry.path not in masks]
    entries.sort(key=lambda entry: get_natural_sort_key(os.fspath(entry.path)))
    if not (files := [*(entry.path for entry in entries), *unreadable]):
        raise LookalikeError(f"{root} contains no images")
    layout = read_layout(root, files, label_source, label_column, encoding)
    rows = [AuditRow(path, layout.labels.get(i), layout.splits.get(i)) for i, path in enumerate(files)]
    for row, file in zip(rows[len(entries) :], unreadable.values(), strict=True):
        row.error = file.reason + f": {file.detail}" * bool(file.detail)
        row.scores["corrupt"] = 1.0 if file.reason in _CORRUPTION_REASONS else None

    audit = Audit(root, sorted(rows, key=lambda row: get_natural_sort_key(os.fspath(row.path))))
    audit.method, audit.mask_count = source.name, len(masks)
    audit.ignored_suffixes = {
        k: n for k, n in summary.ignored_suffixes.items() if k not in ANNOTATION_SUFFIXES
    }
    audit.unchecked, audit.uncompared = find_omissions(root, files)
    audit.unchecked += [file for file in skipped if file.reason not in _CORRUPTION_REASONS]
    audit.unchecked += [SkippedFile(path, "offline") for path in summary.offline]
    if entries:
        groups = finder.find_groups(indexer, [root], None, update=False, progress=progress, media="images")
        reported = {file.path for file in [*summary.skipped, *audit.unchecked]} | masks
        audit.uncompared += [file for file in groups.unchecked if file.path not in reported]
        progress("Checking", 0, None)
        partition = group_copies(entries, groups)
        _score_images(db, root, entries, rows[: len(entries)], layout, partition, source)
        for indices in (each for each in partition if len(each) > 1):
            mark_copies([rows[i] for i in indices], [entries[i] for i in indices])
    audit.skipped_checks = _explain_skipped_checks(rows, layout, len(entries))
    return audit


def _parse_label_source(labels: PathLike | bool | None, label_column: str | None) -> Path | bool:
    if labels is None or isinstance(labels, bool):
        if label_column is not None:
            raise UsageError("label_column requires labels")
        return labels is not False
    if not isinstance(labels, str | os.PathLike):
        raise UsageError(f"`labels` must be a path or False, not {type(labels).__name__}")
    if not (path := Path(labels).expanduser()).exists():
        raise UsageError(f"{path}: no such file")
    return path


def _score_images(
    db: Connection,
    root: Path,
    entries: Sequence[Entry],
    rows: Sequence[AuditRow],
    layout: Layout,
    partition: list[list[int]],
    source: VectorSource,
) -> None:
    """Set the scores of the `rows` of `entries`. `mark_copies` raises those of duplicates and leaks."""
    labels = ["" if i in layout.multi_class else row.label or "" for i, row in enumerate(rows)]
    numbers = {name: number for number, name in enumerate(sorted({"", *labels}))}
    names, classes = list(numbers), np.array([numbers[label] for label in labels])
    sizes, groups = np.array([(entry.width, entry.height) for entry in entries]), np.empty_like(classes)
    for number, indices in enumerate(partition):
        groups[indices] = number

    measures = np.array(load_descriptors(db, ImageQuality(), entries))
    scores = score_quality(measures, sizes, classes)
    usable = np.flatnonzero(np.max([scores[name] for name in _UNUSABLE_ISSUES], axis=0) <= ISSUE_THRESHOLD)
    if len(set(groups[usable].tolist())) >= MIN_IMAGE_COUNT:
        vectors = source.compute_vectors(db, root, [entries[i] for i in usable.tolist()])
        result = score_labels(vectors, classes[usable], groups[usable], source.is_learned)
        # The peers of a mislabelled image are in its true class. If it is still blurry, blur is the cause.
        is_wrong = result.mislabelled > ISSUE_THRESHOLD
        classes[usable[is_wrong]] = result.suggested_classes[is_wrong]
        scores["blurry"] = score_quality(measures, sizes, classes)["blurry"]
        for issue, values in ("outlier", result.outlier), ("mislabelled", result.mislabelled):
            scores[issue] = np.full(len(rows), np.nan)
            scores[issue][usable] = np.where(scores["blurry"][usable] > ISSUE_THRESHOLD, np.nan, values)

    has_splits = len(set(layout.splits.values())) > 1 or bool(layout.multi_split)
    columns = {issue: values.round(4).tolist() for issue, values in scores.items()}
    for i, (row, entry) in enumerate(zip(rows, entries, strict=True)):
        row.width, row.height = entry.width, entry.height
        row.scores |= {"corrupt": 0.0, "duplicate": 0.0}
        row.scores["leak"] = float(i in layout.multi_split) if has_splits and row.split else None
        row.scores |= {issue: values[i] for issue, values in columns.items() if not math.isnan(values[i])}
        row.suggested_label = names[classes[i]] if "mislabelled" in row.issues else None


def _explain_skipped_checks(rows: Sequence[AuditRow], layout: Layout, readable_count: int) -> dict[str, str]:
    too_few = f"fewer than {MIN_IMAGE_COUNT} usable images, or only tiny classes"
    reasons = {"leak": "no two splits", "outlier": too_few, "blurry": "all images are blank"}
    reasons["mislabelled"] = too_few if len(set(layout.labels.values())) > 1 else "no two classes"
    skipped = [issue for issue in ISSUES if all(row.scores[issue] is None for row in rows)]
    return {issue: reasons[issue] if readable_count else "no readable image" for issue in skipped}

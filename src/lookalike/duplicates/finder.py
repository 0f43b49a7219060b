"""Find the groups of copies in an index. With nothing new to compare, this loads no kernels."""

import functools
import logging
import os
from typing import TYPE_CHECKING, Any

from lookalike.duplicates.corruption import find_variants
from lookalike.duplicates.grouping import Grouping
from lookalike.duplicates.groups import Groups, Media
from lookalike.duplicates.request import parse_request
from lookalike.duplicates.scope import Scope
from lookalike.duplicates.verifier import Verifier
from lookalike.errors import LookalikeError
from lookalike.images.find import PathLike, decode_path
from lookalike.indexing.indexer import Indexer
from lookalike.methods import get_extractor
from lookalike.progress import Progress, ignore_progress
from lookalike.store import duplicates as store
from lookalike.store.catalogue import Catalogue
from lookalike.store.descriptors import find_method
from lookalike.store.directories import Directories, require_indexed
from lookalike.store.status import SkippedFile, list_skipped

if TYPE_CHECKING:
    from lookalike.duplicates.candidate_pairs.images import Images

log = logging.getLogger(__name__)

METHOD = "fingerprint+keypoints"


def find_groups(
    indexer: Indexer,
    directories: Directories,
    against: Directories,
    keep: PathLike = "best",
    update: bool = True,
    progress: Progress | None = None,
    media: Media | None = None,
    near_duplicates: bool = False,
    include_unreadable: bool = False,
) -> Groups:
    """See `Index.duplicates`. With `include_unreadable`, groups list corrupt files that do not decode."""
    if [] in (directories, against):
        return Groups()
    catalogue, db = indexer.catalogue, indexer.catalogue.db
    own, other, rule = parse_request(db, directories, against, keep)
    paths, summary = [*map(os.fsdecode, own + other)], None
    progress = progress or ignore_progress
    options: dict[str, Any] = {"progress": progress, "media": media}
    if update and paths:
        _require_writable(catalogue, "; --no-update uses it as it is")
        summary = indexer.update(paths, [METHOD], **options)
    for directory in own + other:
        require_indexed(db, directory)
    scope = Scope(db, own, other)
    if media != "videos" and _needs_features(catalogue, scope):
        _require_writable(catalogue, ", and some images have no fingerprint; `dupes` must store them once")
        update_scope = functools.partial(indexer.update, paths) if own else indexer.update_all
        summary = update_scope([METHOD], **options)
        scope = Scope(db, own, other)
    groups = Groups()
    if media != "videos":
        groups.add_groups(
            _find_image_groups(indexer, scope, rule, progress, near_duplicates, include_unreadable)
        )
    if media != "images" and any((videos := Scope(db, own, other, "videos")).contents.values()):
        from lookalike.duplicates.video.finder import find_video_groups

        groups.add_groups(find_video_groups(indexer, videos, rule, progress))
    groups.summary = summary
    groups.unchecked += [SkippedFile(path, "no images to compare") for path in scope.list_empty_directories()]
    groups.unchecked += list_skipped(db, (*own, *other) if own else ())
    groups.unchecked += [SkippedFile(decode_path(directory), "offline") for directory in scope.offline]
    return groups


def _find_image_groups(
    indexer: Indexer,
    scope: Scope,
    rule: str | bytes,
    progress: Progress,
    near_duplicates: bool,
    include_unreadable: bool,
) -> Groups:
    catalogue = indexer.catalogue
    verifier = Verifier(catalogue, scope, indexer.create_scheduler(), progress)
    variants = find_variants(catalogue, scope, verifier, include_unreadable)
    hidden = sorted(content for content in variants.hidden_contents if content > 0)
    clusters, unresolved = _find_clusters(catalogue, scope, hidden, verifier)
    groups = Grouping(scope, verifier, rule, variants).build_groups(clusters, progress)
    if near_duplicates:
        from lookalike.duplicates.bursts.finder import BurstFinder

        BurstFinder(catalogue, scope, verifier, rule).merge_groups(
            groups, _load_images(catalogue, scope, hidden)
        )
    groups.verified_pair_count = verifier.verified_count
    groups.unchecked += verifier.failed.values()
    groups.unchecked += [
        SkippedFile(files[0][0].path, "too many similar images", "only its closest candidates were compared")
        for files in scope.get_files(unresolved).values()
    ]
    return groups


def _require_writable(catalogue: Catalogue, explanation: str) -> None:
    if catalogue.read_only:
        raise LookalikeError(f"the index at {catalogue.directory} is read-only{explanation}")


def _needs_features(catalogue: Catalogue, scope: Scope) -> bool:
    """Return whether an update must store features. A read-only index is searched without keypoints."""
    ids = _find_method_ids(catalogue)
    lacks_fingerprints, lacks_keypoints = (
        store.lacks_descriptors(catalogue.db, scope.directory_ids, "images", each) for each in ids
    )
    if lacks_keypoints and catalogue.read_only and not lacks_fingerprints:
        log.warning("The index is read-only and lacks keypoints, so cropped copies may be missed.")
        return False
    return lacks_fingerprints or lacks_keypoints


def _find_method_ids(catalogue: Catalogue) -> list[int | None]:
    records = (find_method(catalogue.db, get_extractor(spec)) for spec in METHOD.split("+"))
    return [record.id if record else None for record in records]


def _load_images(catalogue: Catalogue, scope: Scope, hidden: list[int]) -> Images:
    from lookalike.duplicates.candidate_pairs.images import load_images

    return load_images(catalogue.db, scope, hidden, _find_method_ids(catalogue))


def _find_clusters(
    catalogue: Catalogue, scope: Scope, hidden: list[int], verifier: Verifier
) -> tuple[list[list[int]], list[int]]:
    """Return the clusters of contents, cached if the scope is unchanged, and the unresolved contents."""
    cached = store.load_clusters(catalogue.db, digest := scope.compute_cache_key(hidden))
    *clusters, unresolved = cached or [[]]  # the last cached list holds the unresolved contents
    if cached is None:
        from lookalike.duplicates.clustering import Clustering

        images = _load_images(catalogue, scope, hidden)
        clusters, unresolved = Clustering(images, scope.constraints, verifier).find_clusters(
            verifier.progress
        )
        if not verifier.failed:
            catalogue.save_to_cache(store.save_clusters, digest, [*clusters, unresolved])
    return clusters, unresolved

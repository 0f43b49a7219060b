"""Find the groups of copies among videos. With nothing new to compare, this decodes nothing."""

from collections.abc import Sequence

import xxhash

from lookalike.duplicates.canonical_selection import Candidate
from lookalike.duplicates.grouping import Grouping
from lookalike.duplicates.groups import Groups, Member
from lookalike.duplicates.scope import Scope
from lookalike.duplicates.video.canonical_selection import is_no_better, select_canonical_video
from lookalike.duplicates.video.results import VERSION
from lookalike.duplicates.video.verifier import VideoVerifier
from lookalike.indexing.indexer import Indexer
from lookalike.progress import Progress
from lookalike.store import duplicates as store


def find_video_groups(indexer: Indexer, scope: Scope, rule: str | bytes, progress: Progress) -> Groups:
    catalogue = indexer.catalogue
    verifier = VideoVerifier(catalogue, scope, indexer.create_scheduler(), progress)
    digest = xxhash.xxh3_128_digest(scope.compute_cache_key() + b"videos %d" % VERSION)
    clusters = store.load_clusters(catalogue.db, digest) if len(verifier.entries) > 1 else []
    if clusters is None:
        from lookalike.duplicates.video.clustering import find_clusters

        clusters = find_clusters(verifier, scope)
        if not verifier.failed:
            catalogue.save_to_cache(store.save_clusters, digest, clusters)
    groups = _VideoGrouping(scope, verifier, rule).build_groups(clusters, progress)
    groups.verified_pair_count = verifier.verified_count
    groups.unchecked += verifier.failed.values()
    return groups


class _VideoGrouping(Grouping):
    """Identical files are ranked and described like images, since they need no signature."""

    _verifier: VideoVerifier

    def select_canonical(self, files: Sequence[Candidate], center: Candidate) -> tuple[Candidate, str]:
        contents = {file.entry.content for file in files}
        properties = {each: video for each in contents if (video := self._verifier.get_properties(each))}
        if len(properties) < 2:
            return super().select_canonical(files, center)
        return select_canonical_video(files, center, properties, self._rule)

    def create_member(self, file: Candidate, canonical: Candidate) -> Member:
        contents = canonical.entry.content, file.entry.content
        match = self._verifier.get_match(*contents)
        kept, video = map(self._verifier.get_properties, contents)
        if not (match and kept and video):
            return super().create_member(file, canonical)
        edits, offset = (*match.edits, *["truncated"] * video.is_truncated), match.time_offset
        time_range = max(0.0, offset), round(min(kept.duration, offset + video.duration), 2)
        return Member(
            file.entry,
            "edited" if edits else "same",
            edits,
            file.side,
            is_no_better(video, kept),
            extra_metadata=tuple(
                kind for kind in video.metadata if video.metadata[kind] != kept.metadata.get(kind)
            ),
            time_range=time_range if "shortened" in edits else None,
            time_offset=offset,
        )

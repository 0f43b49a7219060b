"""Cluster the contents of videos, each cluster around a center that all its members match."""

from scipy.cluster.hierarchy import DisjointSet

from lookalike.duplicates.scope import Scope
from lookalike.duplicates.video.candidates import MAX_CANDIDATES, find_candidates
from lookalike.duplicates.video.canonical_selection import count_pixels
from lookalike.duplicates.video.results import DURATION_TOLERANCE, VideoProperties
from lookalike.duplicates.video.signatures import unpack_outline
from lookalike.duplicates.video.verifier import OUTLINE, VideoVerifier

MAX_MISMATCH_COUNT = 8  # candidates of one video that may prove to be no copies, before the rest are dropped


def find_clusters(verifier: VideoVerifier, scope: Scope) -> list[list[int]]:
    """Return lists of contents, with the center first. Those that the user separated stay apart."""
    tags, against = scope.constraints.tags, set(scope.contents["against"].split(","))
    verifier.compute_signatures(verifier.entries, OUTLINE)
    outlines = {
        content: unpack_outline(data)
        for content in verifier.entries
        if (data := verifier.load_signature(content))
    }
    if len(contents := list(outlines)) < 2:
        return []
    indices = find_candidates(list(outlines.values()))
    candidates = {content: [contents[i] for i in row] for content, row in zip(contents, indices, strict=True)}

    properties = {content: outline.properties for content, outline in outlines.items()}
    components = [_sort_centers_first(each, properties) for each in _find_components(verifier, candidates)]
    components = [sorted(each, key=lambda content: str(content) not in against) for each in components]
    clusters = []
    while components := [component for component in components if len(component) > 1]:
        verifier.verify_pairs((center, other) for center, *others in components for other in others)
        for center, *others in components:
            cluster, used_tags = [center], set(tags.get(center, ()))
            for other in others:
                if verifier.get_match(center, other) and used_tags.isdisjoint(tags.get(other, ())):
                    cluster.append(other)
                    used_tags.update(tags.get(other, ()))
            clusters.append(cluster)
        clustered = {content for cluster in clusters[-len(components) :] for content in cluster}
        components = [[content for content in each if content not in clustered] for each in components]
    return [cluster for cluster in clusters if len(cluster) > 1]


def _sort_centers_first(contents: set[int], properties: dict[int, VideoProperties]) -> list[int]:
    """A complete video of good quality is the most likely to match all the others."""
    max_duration = max(properties[content].duration for content in contents)

    def get_key(content: int) -> tuple[float, ...]:
        video = properties[content]
        missing_time = (max_duration - video.duration) // DURATION_TOLERANCE
        return (
            video.is_truncated,
            missing_time,
            -round(video.frame_rate),
            -round(count_pixels(video)),
            -video.bit_rate,
            content,
        )

    return sorted(contents, key=get_key)


def _find_components(verifier: VideoVerifier, candidates: dict[int, list[int]]) -> list[set[int]]:
    """Connect copies. Each round verifies every video's next candidate, unless the two are connected."""
    components, mismatch_counts = DisjointSet(candidates), dict.fromkeys(candidates, 0)
    for rank in range(MAX_CANDIDATES):
        pairs = [
            (content, others[rank])
            for content, others in candidates.items()
            if rank < len(others)
            and mismatch_counts[content] < MAX_MISMATCH_COUNT
            and not components.connected(content, others[rank])
        ]
        verifier.verify_pairs(pairs)
        for content, other in pairs:
            if verifier.get_match(content, other):
                components.merge(content, other)
            else:
                mismatch_counts[content] += 1
    return components.subsets()

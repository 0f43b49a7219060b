"""Cluster images by verifying candidate pairs. A cluster is a center, and members verified against it.

In each round the likeliest originals become centers, and their candidates are verified. A cluster of n images
so costs about n verifications, and any image a bounded number. The closest pairs are merged first, and a
cluster is merged whole or not at all, so a copy stays with its source even if many other images contain it.
Each pass shortlists again among the centers, so that an image's copies cannot fill its shortlist.
"""

from concurrent.futures import Executor, ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

from lookalike.duplicates.bursts.clustering import MAX_TRIPOD_SHOTS
from lookalike.duplicates.candidate_pairs import templates
from lookalike.duplicates.candidate_pairs.candidates import SAME_FRAME_SCORE, find_candidates
from lookalike.duplicates.candidate_pairs.images import AGAINST, Images
from lookalike.duplicates.candidate_pairs.pairs import CROP, SCALED_CROP, WHOLE, CandidatePairs
from lookalike.duplicates.candidate_pairs.signatures import compute_signatures
from lookalike.duplicates.scope import CannotLinkConstraints
from lookalike.duplicates.verifier import Verifier
from lookalike.matching.alignment import IDENTITY
from lookalike.progress import Progress

MAX_PASSES = 3  # of shortlisting; later ones find almost nothing
MAX_REJECTIONS = 4  # rejected pairs after which an image is no longer proposed as a member
RESCALING_PENALTY = 100  # per log scale: 1 % of rescaling doubles the residual of a crop against a source
# For ranking the likely originals by their fingerprints.
UNEDITED_SCORE, UNEDITED_SCALE, UNEDITED_SHIFT = 0.99, 0.95, 1  # correlation, extent, and gray levels of mean
MAX_COUNTED_COPIES = 3  # more unedited copies are no further evidence
MAX_GRAY_CHROMA = 1  # gray levels
AREA_STEPS = 4  # per unit of log area; closer areas tie
MIN_BORDER_RATIO = 1.08  # of the whole area to that inside a border


class _Results(NamedTuple):
    """The verification results of some pairs, as columns."""

    residual: np.ndarray  # in gray levels; infinite where the two are not copies
    second_is_superset: np.ndarray  # it shows more of the scene, or less of a border, and lacks nothing
    frames_differ: np.ndarray  # one shows a part of the scene that the other does not

    @property
    def accepted(self) -> np.ndarray:
        return np.isfinite(self.residual)


class Clustering:
    """Images are identified by their index in `Images`. An unclustered image is its own center.

    A *merge* is a pair from a center to another center, whose cluster would join the first.
    """

    def __init__(self, images: Images, constraints: CannotLinkConstraints, verifier: Verifier) -> None:
        self._images, self._ids, self._verifier = images, images.ids, verifier
        self._count = len(images.ids)
        self._sides = images.sides.copy()  # of a center and its members together; 0 for a member
        self._own_only = images.sides & AGAINST == 0
        tagged = np.flatnonzero(np.isin(images.ids, list(constraints.tags))).tolist()
        self._tags = {image: set(constraints.tags[images.ids[image]]) for image in tagged}  # by center
        self._center = np.arange(self._count, dtype=np.int32)
        self._alignment = np.tile(np.array(IDENTITY, np.float32), (self._count, 1))  # to the center
        self._has_crops = np.zeros(self._count, bool)  # such a center is not itself merged as a crop
        self._rejections = np.zeros(self._count, np.int32)
        self._rejected_keys = np.empty(0, np.int64)
        self._family = np.full(self._count, -1)  # the label of a family that was searched by signature
        self._unresolved = np.zeros(self._count, bool)  # the search by signature was inconclusive

    def find_clusters(self, progress: Progress) -> tuple[list[list[int]], list[int]]:
        """Return lists of contents, each with its center first, and the unresolved contents."""
        if self._count < 2:
            return [], []
        self._verifier.start_workers(self._count)
        with ThreadPoolExecutor(self._verifier.scheduler.jobs) as threads:
            for _ in range(MAX_PASSES):
                if (center_count := np.count_nonzero(self._sides)) > 1:
                    pairs = find_candidates(self._images._replace(sides=self._sides), threads, progress)
                    self._run_pass(pairs, threads)
                if np.count_nonzero(self._sides) == center_count:
                    break
        clustered = np.flatnonzero(np.bincount(self._center)[self._center] > 1)
        clustered = clustered[np.argsort(self._center[clustered] != clustered, kind="stable")]
        clusters = map(self._remove_time_lapse, templates.split_by_label(clustered, self._center))
        return [each for each in clusters if len(each) > 1], self._ids[self._find_unresolved(pairs)].tolist()

    def _remove_time_lapse(self, cluster: np.ndarray) -> list[int]:
        """Return the contents of `cluster`, without any time-lapse frames that differ only in light.

        Two such frames pass for a tone edit, but few people save so many edits at one size and quality.
        """
        center, *members = contents = self._ids[cluster].tolist()
        if len(members) <= MAX_TRIPOD_SHOTS:
            return list(contents)
        sizes, encodings = (
            self._images.fingerprints["image_size"][cluster],
            self._verifier.get_encodings(contents),
        )
        qualities = {content: encoding.quality for content, encoding in encodings.items()}
        frames = {
            member: result.edits
            for member, is_same_size in zip(members, (sizes[1:] == sizes[0]).all(axis=1), strict=True)
            if is_same_size and qualities.get(member) == qualities.get(center)
            if (result := self._verifier.get_result(center, member)) and result.alignment == IDENTITY
        }
        is_time_lapse = sum("retoned" in edits for edits in frames.values()) > MAX_TRIPOD_SHOTS
        return [content for content in contents if not (is_time_lapse and content in frames)]

    def _run_pass(self, pairs: CandidatePairs, threads: Executor) -> None:
        is_crop = self._make_mask(pairs.second[pairs.extent == CROP])
        same_frame = (pairs.extent == WHOLE) & (pairs.score >= SAME_FRAME_SCORE)
        closest = pairs.take_rows(same_frame & ~is_crop[pairs.first] & ~is_crop[pairs.second])
        merges = self._propose_merges(closest)
        if self._search_families(pairs, merges.take_rows(~self._verify_pairs(merges).accepted), threads):
            merges = self._propose_merges(closest)
        self._apply_merges(merges.take_rows(~self._verify_pairs(merges).frames_differ))

        deferred = [self._merge_with_sources(pairs, images) for images in (~is_crop, is_crop)]
        self._apply_merges(self._propose_merges(self._start_at_centers(CandidatePairs.concatenate(deferred))))
        for extent in (WHOLE, SCALED_CROP, SCALED_CROP):
            self._apply_merges(self._propose_merges(pairs.take_rows(pairs.extent <= extent)))

    def _search_families(self, pairs: CandidatePairs, rejected: CandidatePairs, threads: Executor) -> bool:
        """Cluster by signature each new family with several `rejected` pairs. Return whether there is one."""
        rejected_images = rejected.second[self._family[rejected.second] < 0]
        if len(rejected_images) < templates.MIN_REJECTIONS:
            return False
        labels = templates.label_families(self._images, templates.select_aligned(pairs), threads)
        rejections = np.bincount(labels[rejected_images], minlength=self._count)
        members = (self._sides > 0) & (rejections[labels] >= templates.MIN_REJECTIONS)
        self._family[members] = labels[members] + self._family.max() + 1
        oversized = members & (np.bincount(labels, members)[labels] > templates.MAX_FAMILY_SIZE)
        ambiguous = members & ~oversized
        for noise_level in templates.NOISE_LEVELS:
            if ambiguous.any():
                ambiguous, labels = self._resolve_families(ambiguous, labels, noise_level)
        self._unresolved |= oversized | ambiguous
        return bool(members.any())

    def _resolve_families(
        self, members: np.ndarray, labels: np.ndarray, noise_level: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """Merge nearest neighbors by signature. Return the `members` that stay ambiguous, and new labels."""
        images = np.flatnonzero(members).astype(np.int32)
        # The largest file of a family comes first, as the best reference.
        images = images[np.argsort(-self._images.file_sizes[images], kind="stable")]
        families = templates.split_by_label(images, labels)
        contents = [self._ids[family].tolist() for family in families]
        signatures = compute_signatures(self._verifier, contents, noise_level)
        for family, rows in zip(families, signatures, strict=True):
            self._unresolved[family[np.isnan(rows[:, 0])]] = True
        for _ in range(MAX_PASSES):
            center_count = np.count_nonzero(self._sides)
            neighbors = (
                templates.find_neighbors(family, rows, self._sides[family])
                for family, rows in zip(families, signatures, strict=True)
            )
            *nearest, farthest = map(CandidatePairs.concatenate, zip(*neighbors, strict=True))
            for count in range(1, len(nearest) + 1):
                self._rejections[members] = 0  # NEIGHBOR_COUNT bounds this work instead
                self._apply_merges(self._propose_merges(CandidatePairs.concatenate(nearest[:count])))
            if np.count_nonzero(self._sides) == center_count:
                break
        self._rejections[members] = MAX_REJECTIONS - 1  # one attempt is left for edits that change signatures
        min_score = 1 - templates.AMBIGUOUS_DISTANCE
        edges = CandidatePairs.concatenate([*nearest, farthest])
        edges = edges.take_rows(edges.score > min_score)
        labels = templates.label_components(self._count, edges.first, edges.second)
        ambiguous = np.isin(labels, labels[farthest.first[farthest.score > min_score]])
        return ambiguous & (self._sides > 0), labels

    def _find_unresolved(self, pairs: CandidatePairs) -> np.ndarray:
        """Return a mask of the centers that still have candidates after their work limit."""
        pairs = self._select_mergeable(self._start_at_centers(pairs))
        family = self._family[pairs.second]
        has_candidates = self._make_mask(pairs.second[(family < 0) | (family != self._family[pairs.first])])
        is_exhausted = has_candidates & (self._rejections >= MAX_REJECTIONS)
        return (self._sides > 0) & (self._unresolved | is_exhausted)

    def _merge_with_sources(self, pairs: CandidatePairs, mask: np.ndarray) -> CandidatePairs:
        """Merge each image in `mask` with its likeliest source. Return the pairs that are deferred."""
        sources = self._select_mergeable(self._start_at_centers(self._find_sources(pairs, mask)))
        sources = sources.select_best(sources.keys)  # each pair once
        results = self._verify_pairs(sources)
        self._reject_pairs(sources.take_rows(~results.accepted))
        deferred = results.frames_differ & (sources.extent == WHOLE)
        self._apply_merges(self._propose_merges(sources.take_rows(results.accepted & ~deferred)))
        return sources.take_rows(deferred)

    def _find_sources(self, pairs: CandidatePairs, mask: np.ndarray) -> CandidatePairs:
        """Return at most one pair for each center in `mask`: from its likeliest source to it.

        That is the most similar image with its frame. If it may be a crop of several images, each is verified
        and the least residual decides, because a source shares even the compression errors of its crop.
        """
        pairs = pairs.take_rows((pairs.extent <= CROP) & ~np.isin(pairs.keys, self._rejected_keys))
        whole = pairs.take_rows(pairs.extent == WHOLE)
        whole = CandidatePairs.concatenate([whole, whole.swap_order()])
        crops = pairs.take_rows(pairs.extent == CROP)
        # A crop is tried as a source only if it is the likeliest, or if all others are crops too.
        uncropped = ~self._make_mask(crops.second)[crops.first]
        is_likeliest = np.isin(crops.keys, crops.select_best(crops.second).keys)
        crops = crops.take_rows(
            uncropped | is_likeliest | ~self._make_mask(crops.second[uncropped])[crops.second]
        )
        options = CandidatePairs.concatenate([whole.select_best(whole.second), crops])
        is_eligible = mask & (self._sides > 0) & (self._rejections < MAX_REJECTIONS)
        options = options.take_rows(is_eligible[options.second])
        options = options.take_rows(self._center[options.first] != options.second)
        options = options.select_best(options.second.astype(np.int64) << 32 | self._center[options.first])
        has_several = np.bincount(options.second)[options.second] > 1
        contested = options.take_rows(has_several)
        contested = contested.take_rows(np.argsort(contested.first, kind="stable"))  # to share each decoding
        results = self._verify_pairs(contested)
        rescaling = np.abs(contested.compute_log_scales(self._images.fingerprints["image_size"]))
        penalty = 1 + RESCALING_PENALTY * rescaling * (contested.extent == CROP)
        contested = contested._replace(score=-results.residual * penalty).take_rows(results.accepted)
        winners = contested.select_best(contested.second)
        return CandidatePairs.concatenate([options.take_rows(~has_several), winners])

    def _start_at_centers(self, pairs: CandidatePairs) -> CandidatePairs:
        """Replace the first image of each pair by its center."""
        return pairs.replace_first(self._center[pairs.first], self._alignment[pairs.first])

    def _select_mergeable(self, pairs: CandidatePairs) -> CandidatePairs:
        """Return the pairs of distinct centers that are neither rejected nor constrained to stay apart."""
        pairs = pairs.take_rows((self._sides[pairs.first] > 0) & (self._sides[pairs.second] > 0))
        is_nested_crop = self._has_crops[pairs.second] & (pairs.extent != WHOLE)
        pairs = pairs.take_rows((pairs.first != pairs.second) & ~is_nested_crop)
        excluded = np.isin(pairs.keys, self._rejected_keys)
        tagged = self._make_mask(list(self._tags))
        for index in np.flatnonzero(tagged[pairs.first] & tagged[pairs.second]).tolist():
            excluded[index] |= not self._tags[pairs.first[index]].isdisjoint(self._tags[pairs.second[index]])
        return pairs.take_rows(~excluded)

    def _propose_merges(self, pairs: CandidatePairs) -> CandidatePairs:
        """Return a conflict-free subset of `pairs`, with the merges into each center adjacent."""
        pairs = self._select_mergeable(pairs)
        rank = self._rank_images(pairs)
        pairs = pairs.swap_order((pairs.extent == WHOLE) & (rank[pairs.first] > rank[pairs.second]))
        order = np.lexsort((-pairs.score, rank[pairs.first]))
        order = order[self._rejections[pairs.second[order]] < MAX_REJECTIONS]
        return pairs.take_rows(order[_select_greedily(pairs.first[order], pairs.second[order])])

    def _rank_images(self, pairs: CandidatePairs) -> np.ndarray:
        """Return low ranks for the images likeliest to be canonical, so that few clusters change center."""
        paired = np.flatnonzero(self._make_mask(pairs.first) | self._make_mask(pairs.second))
        fingerprints = self._images.fingerprints
        box, shape, chroma = (fingerprints[field][paired] for field in ("box", "image_size", "chroma"))
        inner_area = shape.prod(axis=1) * (box[:, 2:] - box[:, :2]).prod(axis=1)
        is_upright = (pairs.alignment[:, [0, 4]] > UNEDITED_SCALE).all(axis=1)
        unedited = pairs.take_rows((pairs.score > UNEDITED_SCORE) & is_upright)
        first, second = (fingerprints["thumbnail"][each, ::4, ::4].mean(axis=(1, 2)) for each in unedited[:2])
        unedited = unedited.take_rows(np.abs(first - second) < UNEDITED_SHIFT)
        copy_counts = np.bincount(np.concatenate(unedited[:2]), minlength=self._count)
        sort_keys = [  # the most significant first
            self._own_only[paired],
            self._make_mask(pairs.second[pairs.extent != WHOLE])[paired],  # a crop
            -np.bincount(self._center, minlength=self._count)[paired],
            chroma < MAX_GRAY_CHROMA,
            -np.rint(AREA_STEPS * np.log(inner_area + 1)),
            shape.prod(axis=1) > MIN_BORDER_RATIO * inner_area,
            -np.minimum(copy_counts[paired], MAX_COUNTED_COPIES),
            -self._images.file_sizes[paired],
        ]
        rank = np.zeros(self._count, np.int32)
        rank[paired[np.lexsort(sort_keys[::-1])]] = np.arange(len(paired))
        return rank

    def _apply_merges(self, merges: CandidatePairs) -> None:
        """Verify `merges`, and apply each for which all members of the second match the first."""
        merges, accepted = self._verify_merges(merges)
        merge_of = np.full(self._count, -1, np.int32)
        merge_of[merges.second[accepted]] = np.flatnonzero(accepted)
        members = np.flatnonzero((merge_of[self._center] >= 0) & (self._sides == 0)).astype(np.int32)
        members = members[np.argsort(merge_of[self._center[members]], kind="stable")]
        member_merges = merge_of[self._center[members]]
        member_pairs = merges.take_rows(member_merges).replace_second(members, self._alignment[members])
        accepted[member_merges[~self._verify_pairs(member_pairs).accepted]] = False
        for index in np.flatnonzero(accepted & self._make_mask(list(self._tags))[merges.second]).tolist():
            tags = self._tags.setdefault(merges.first[index], set())
            new_tags = self._tags[merges.second[index]]
            accepted[index] = tags.isdisjoint(new_tags)
            tags |= new_tags if accepted[index] else set()

        self._reject_pairs(merges.take_rows(~accepted))
        for pairs in (merges.take_rows(accepted), member_pairs.take_rows(accepted[member_merges])):
            np.bitwise_or.at(self._sides, pairs.first, self._sides[pairs.second])
            self._sides[pairs.second] = 0
            self._center[pairs.second], self._alignment[pairs.second] = pairs.first, pairs.alignment
            self._has_crops[pairs.first[pairs.extent == SCALED_CROP]] = True

    def _reject_pairs(self, pairs: CandidatePairs) -> None:
        self._rejected_keys = np.concatenate([self._rejected_keys, pairs.keys])
        self._rejections[pairs.second] += 1

    def _verify_merges(self, merges: CandidatePairs) -> tuple[CandidatePairs, np.ndarray]:
        """Return the merges and a mask of the accepted ones.

        If a second image shows more than its proposed center, it replaces that center in all of its merges.
        """
        results = self._verify_pairs(merges)
        superset = results.second_is_superset & (merges.extent == WHOLE) & ~self._has_crops[merges.first]
        superset &= self._own_only[merges.second] <= self._own_only[merges.first]
        swaps = merges.take_rows(superset).select_best(merges.first[superset]).swap_order()
        swap_of = np.full(self._count, -1, np.int32)
        swap_of[swaps.second] = np.arange(len(swaps.first))
        replaced = (swap_of[merges.first] >= 0) & results.accepted
        others = merges.take_rows(replaced & ~self._make_mask(swaps.first)[merges.second])
        centers = swaps.take_rows(swap_of[others.first])
        others = others.replace_first(centers.first, centers.alignment)
        new_merges = CandidatePairs.concatenate([swaps, others])
        accepted = np.concatenate([results.accepted[~replaced], self._verify_pairs(new_merges).accepted])
        return CandidatePairs.concatenate([merges.take_rows(~replaced), new_merges]), accepted

    def _verify_pairs(self, pairs: CandidatePairs) -> _Results:
        """Verify `pairs`, and refine their alignments in place."""
        count = len(pairs.first)
        results = _Results(np.full(count, np.inf, np.float32), np.zeros(count, bool), np.zeros(count, bool))
        firsts, seconds = self._ids[pairs.first], self._ids[pairs.second]
        guesses = (tuple(row.tolist()) for row in pairs.alignment)
        self._verifier.verify_pairs(zip(map(int, firsts), map(int, seconds), guesses, strict=True), count)
        for index in range(count):
            if result := self._verifier.get_result(int(firsts[index]), int(seconds[index])):
                results.residual[index], pairs.alignment[index] = result.residual, result.alignment
                extended, cropped = "extended" in result.edits, "cropped" in result.edits
                results.second_is_superset[index] = (extended or "trimmed" in result.edits) and not cropped
                results.frames_differ[index] = extended or cropped
        return results

    def _make_mask(self, images: np.ndarray | list[int]) -> np.ndarray:
        mask = np.zeros(self._count, bool)
        mask[images] = True
        return mask


def _select_greedily(centers: np.ndarray, members: np.ndarray) -> list[int]:
    """Return indices of merges, in order, such that a member has one center and is not itself a center."""
    joined: set[int] = set()
    used: set[int] = set()
    selected = []
    for index, (center, member) in enumerate(zip(centers.data, members.data, strict=True)):
        if center not in joined and member not in used:
            selected.append(index)
            joined.add(member)
            used.update((center, member))
    return selected

"""Screen pairs of images: estimate their alignment, and correlate their thumbnails under it."""

import numpy as np

from lookalike.duplicates.candidate_pairs import thumbnails
from lookalike.duplicates.candidate_pairs.images import MAX_KEYPOINTS, Images
from lookalike.duplicates.candidate_pairs.pairs import NONE, OVERLAP, SCALED_CROP, WHOLE, CandidatePairs
from lookalike.duplicates.candidate_pairs.thumbnails import Correlations
from lookalike.features.fingerprint import MAX_FILL_RANGE
from lookalike.jit import make_read_only_view
from lookalike.matching.alignment import IDENTITY
from lookalike.matching.geometric_verification import find_inliers

# Correlations of thumbnail gradients.
MIN_WHOLE_CORRELATION = 0.86  # without keypoints
MIN_ALIGNED_CORRELATION, INLIER_CREDIT, MAX_CREDIT = 0.84, 0.03, 0.44  # less the credit for each inlier
MIN_SIMILAR_CORRELATION = 0.5  # from which keypoints may align what their shortlist has missed
CERTAIN_CORRELATION = 0.97  # from which keypoint matching cannot improve the alignment
MIN_UNSIGNED_CORRELATION = 0.7  # of one foreground on two plain backgrounds, which may invert its outline
# Inlier counts.
MIN_INLIERS = 5  # three determine any affine map, and similar shapes often give four
CERTAIN_INLIERS = 10  # that show a shifted view, even if the thumbnails agree better in one frame
MIN_OVERLAP_INLIERS = 7  # that prove two images to overlap
# Fractions of a frame.
MIN_CROP_AREA, MIN_OVERLAP_AREA = 0.225, 0.05  # a quarter less the error of keypoints; any plausible overlap
FRAME_TOLERANCE = 0.025  # the error of an alignment by keypoints
MIN_SHIFT = 0.04  # from which one object on a plain background is at two positions
MAX_ASPECT_ERROR = 0.02  # relative; rounding the size of a small copy causes it


def screen_pairs(
    images: Images, first: np.ndarray, second: np.ndarray, may_overlap: np.ndarray | bool = True
) -> CandidatePairs:
    """Return the pairs of indices that show one scene, each with the image that shows more of it first.

    Keypoints are matched only for similar thumbnails, and for the pairs in the mask `may_overlap`.
    """
    first, second, boxes = first.astype(np.int32), second.astype(np.int32), images.fingerprints["box"]
    scores, orientations = thumbnails.match_orientations(images.fingerprints, first, second)
    extents = np.where(scores >= MIN_WHOLE_CORRELATION, np.int8(WHOLE), np.int8(NONE))
    alignments = thumbnails.align_boxes(boxes[first], boxes[second], orientations)
    pairs = CandidatePairs(first, second, extents, scores, alignments)

    indices = np.flatnonzero(
        (scores < CERTAIN_CORRELATION) & (may_overlap | (scores > MIN_SIMILAR_CORRELATION))
    )
    found, fitted = align_keypoints(images, pairs.take_rows(indices))
    indices, inlier_counts = indices[found], fitted.score
    aligned, is_whole = _classify_extents(images, fitted), extents[indices] == WHOLE
    credit = np.minimum(INLIER_CREDIT * inlier_counts, MAX_CREDIT)
    is_better = aligned.score > np.where(is_whole, scores[indices], MIN_ALIGNED_CORRELATION - credit)
    is_shifted = (inlier_counts >= CERTAIN_INLIERS) | is_better
    pairs.assign_rows(indices, aligned, np.where(aligned.extent == NONE, is_shifted, is_better))

    wholes = np.flatnonzero(pairs.extent == WHOLE)
    box_overhangs, overhangs = _measure_mutual_overhangs(images, pairs.take_rows(wholes))
    is_moved = (box_overhangs.max(axis=0) < FRAME_TOLERANCE) & (overhangs.min(axis=0) > MIN_SHIFT)
    is_flattened = _find_flattened(images, pairs)
    pairs.extent[wholes[is_moved]] = NONE
    overlaps = fitted._replace(score=inlier_counts / MAX_KEYPOINTS)
    pairs.assign_rows(
        indices, overlaps, (pairs.extent[indices] == NONE) & (inlier_counts >= MIN_OVERLAP_INLIERS)
    )
    pairs.extent[is_flattened], pairs.score[is_flattened] = WHOLE, MIN_WHOLE_CORRELATION
    pairs.alignment[is_flattened] = IDENTITY
    return pairs.take_rows(pairs.extent != NONE)


def align_keypoints(images: Images, pairs: CandidatePairs) -> tuple[np.ndarray, CandidatePairs]:
    """Return the indices of the `pairs` that keypoints align, and those pairs, scored by their inliers."""
    points, counts = make_read_only_view(images.keypoints), images.keypoint_counts
    rows = zip(
        *(each.tolist() for each in (pairs.first, pairs.second, counts[pairs.first], counts[pairs.second])),
        strict=True,
    )
    fits = (find_inliers(points[i, :m], points[j, :n]) for i, j, m, n in rows)
    table = np.array(
        [(index, len(inliers), *m) for index, (inliers, m) in enumerate(fits) if len(inliers) >= MIN_INLIERS]
    ).reshape(-1, 8)
    indices = table[:, 0].astype(np.intp)
    first, second, matrices = pairs.first[indices], pairs.second[indices], table[:, 2:].reshape(-1, 2, 3)
    matrices[..., :2] *= images.working_sizes[second, None]
    alignments = (matrices / images.working_sizes[first, :, None]).reshape(-1, 6).astype(np.float32)
    fitted = CandidatePairs(first, second, np.full(len(first), OVERLAP, np.int8), table[:, 1], alignments)
    is_plausible = np.abs(np.log(np.abs(fitted.areas))) < -np.log(MIN_OVERLAP_AREA)
    return indices[is_plausible], fitted.take_rows(is_plausible)


def correlate_pairs(images: Images, pairs: CandidatePairs) -> Correlations:
    return thumbnails.correlate_aligned(images.fingerprints, pairs.first, pairs.second, pairs.alignment)


def _classify_extents(images: Images, pairs: CandidatePairs) -> CandidatePairs:
    """Return the aligned `pairs` with their extent and correlation, reversed where the second shows more.

    An image is a crop of another if whatever it shows outside that one is plain.
    """
    directions = pairs, pairs.swap_order()
    scores, _, ranges = np.stack([correlate_pairs(images, each) for each in directions], axis=1)
    box_overhangs, overhangs = _measure_mutual_overhangs(images, pairs)
    log_areas = np.abs(np.log(np.abs(pairs.areas)))
    is_whole = np.minimum(box_overhangs.max(axis=0), overhangs.max(axis=0)) < FRAME_TOLERANCE
    may_have_fill = images.fingerprints["lacks_fill"][np.array([pairs.second, pairs.first])] == 0
    is_inside = (ranges <= MAX_FILL_RANGE) & (may_have_fill | (overhangs < FRAME_TOLERANCE))
    # Only verification can tell the source of a shift or shear that is slight, or next to a plain area.
    is_ambiguous = is_inside.all(axis=0) | ((ranges < 0).all(axis=0) & is_inside.any(axis=0))
    is_whole |= is_ambiguous & (log_areas < 2 * FRAME_TOLERANCE)
    is_reversed = ~is_whole & np.where(np.equal(*is_inside), np.greater(*overhangs), is_inside[1])
    is_crop = is_inside.any(axis=0) & (log_areas < -np.log(MIN_CROP_AREA))
    extents = np.select([is_whole, is_crop], [WHOLE, SCALED_CROP], NONE).astype(np.int8)
    return pairs.swap_order(is_reversed)._replace(extent=extents, score=np.where(is_reversed, *scores[::-1]))


def _measure_mutual_overhangs(images: Images, pairs: CandidatePairs) -> np.ndarray:
    """Return how far the corners of one image extend beyond the other, as a fraction of that.

    The axes are: the box inside any border or the whole frame; the second or the first image; and the pair.
    """
    boxes, directions = images.fingerprints["box"], (pairs, pairs.swap_order())
    of_boxes = [thumbnails.convert_to_boxes(boxes[p.first], boxes[p.second], p.alignment) for p in directions]
    matrices = np.reshape([of_boxes, [p.alignment for p in directions]], (2, 2, -1, 2, 3))
    x, y, offset = np.moveaxis(matrices, -1, 0)
    return np.asarray((np.abs(offset + (x + y - 1) / 2) + (np.abs(x) + np.abs(y) - 1) / 2).max(axis=-1))


def _find_flattened(images: Images, pairs: CandidatePairs) -> np.ndarray:
    """Return the indices of the rejected `pairs` that may have one foreground on two backgrounds."""
    sizes = images.fingerprints["image_size"]
    aspect_ratios = np.divide(*(sizes[pairs.first] / sizes[pairs.second]).T)
    indices = np.flatnonzero((pairs.extent == NONE) & (np.abs(aspect_ratios - 1) <= MAX_ASPECT_ERROR))
    for column in pairs[:2]:
        indices = indices[_have_background(images.fingerprints, column[indices])]
    unmoved = pairs.take_rows(indices)._replace(alignment=np.tile(IDENTITY, (len(indices), 1)))
    return indices[correlate_pairs(images, unmoved).unsigned > MIN_UNSIGNED_CORRELATION]


def _have_background(fingerprints: np.ndarray, images: np.ndarray) -> np.ndarray:
    """Return for each of `images` whether a plain border was trimmed, or a thumbnail corner is plain."""
    plain, pixels = fingerprints["box"][images, :2].any(axis=1), fingerprints["thumbnail"]
    for y, inner_y in ((0, 1), (-1, -2)):
        for x, inner_x in ((0, 1), (-1, -2)):
            corner = pixels[images, y, x]
            plain |= (corner == pixels[images, inner_y, x]) & (corner == pixels[images, y, inner_x])
    return np.asarray(plain)

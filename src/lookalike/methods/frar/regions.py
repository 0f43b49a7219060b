"""Segmentation of a structured image into regions, and the corresponding regions of another image."""

import numpy as np

from lookalike.jit import kernel
from lookalike.methods.frar.features import COLOR, compute_within_tile_variance

MIN_STRUCTURE_VARIATION = 0.25  # the paper's threshold on the coefficient of variation
MIN_REGION_TILES = 8
MIN_REGION_SEPARATION = 2  # squared color distance, in within-tile variances

CUT_DTYPE = np.dtype([("parent", np.int32), ("tile_count", np.int32), ("direction", np.float32, 3)])
"""A segmentation is an array of cuts. Cut i moves from region `parent` to region i + 1 the `tile_count`
tiles whose color has the largest projection on `direction`.
"""
NO_CUTS = np.empty(0, CUT_DTYPE)


def compute_variation(tiles: np.ndarray) -> float:
    """Return the coefficient of variation of the pixels: their within-channel deviation over their mean."""
    colors = tiles[COLOR]
    variance = compute_within_tile_variance(tiles) + colors.var(axis=1).mean()
    return float(np.sqrt(variance) / max(colors.mean(), 1))


def segment_tiles(tiles: np.ndarray, max_regions: int) -> np.ndarray:
    """Segment a structured image by color into at most `max_regions` regions. A texture is not segmented."""
    cuts = NO_CUTS
    min_separation = MIN_REGION_SEPARATION * 3 * compute_within_tile_variance(tiles)
    while len(cuts) + 1 < max_regions and compute_variation(tiles) > MIN_STRUCTURE_VARIATION:
        colors, labels = tiles[COLOR], apply_cuts(tiles, cuts)
        options = [_find_best_cut(colors[:, labels == k].T, min_separation) for k in range(len(cuts) + 1)]
        parent = max(range(len(options)), key=lambda region: options[region][0])
        gain, count, direction = options[parent]
        if not gain:
            break
        cuts = np.array([*cuts.tolist(), (parent, count, direction)], CUT_DTYPE)
    return cuts


def _find_best_cut(colors: np.ndarray, min_separation: float) -> tuple[float, int, np.ndarray]:
    """Apply Otsu's threshold on the principal axis. Return the explained variance, tile count and axis.

    The variance is 0 unless the squared distance between the two mean colors exceeds `min_separation`.
    """
    size = len(colors)
    centered = colors.astype(np.float64) - colors.mean(axis=0)
    axis = np.linalg.eigh(centered.T @ centered).eigenvectors[:, -1]
    axis *= np.sign(axis[abs(axis).argmax()])
    counts = np.arange(MIN_REGION_TILES, size - MIN_REGION_TILES + 1)
    if not len(counts):
        return 0, 0, axis
    weights = counts * (size - counts) / size
    separations = (np.sort(centered @ axis)[::-1].cumsum()[counts - 1] / weights) ** 2
    best = (weights * separations).argmax()
    gain = weights[best] * separations[best] if separations[best] > min_separation else 0
    return gain, counts[best], axis


@kernel()
def apply_cuts(tiles: np.ndarray, cuts: np.ndarray) -> np.ndarray:
    """Return the region label of each tile.

    The query's cuts, applied to another image, give each query region a counterpart of equal size.
    """
    size = tiles.shape[1]
    labels = np.zeros(size, np.int32)
    keys = np.empty(size, np.int32)
    for index in range(len(cuts)):
        parent, tile_count, direction = cuts[index].parent, cuts[index].tile_count, cuts[index].direction
        red, green, blue = direction[0], direction[1], direction[2]
        for t in range(size):
            projection = red * tiles[0, t] + green * tiles[1, t] + blue * tiles[2, t] + np.float32(512)
            unique_key = np.int32(projection * np.float32(64)) * size + t
            keys[t] = unique_key if labels[t] == parent else -1
        for t in range(size):
            if keys[t] >= 0:
                rank = 0
                for other in range(size):
                    rank += keys[other] > keys[t]
                if rank < tile_count:
                    labels[t] = index + 1
    return labels

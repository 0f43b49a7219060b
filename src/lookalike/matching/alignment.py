"""Affine alignments between two images. Importing this loads no NumPy."""

type Alignment = tuple[float, float, float, float, float, float]
"""(a, b, c, d, e, f): the point (x, y) of the second image shows the first's (ax + by + c, dx + ey + f).

Both are upright, and measured in fractions of their own width and height from the top left corner.
"""

IDENTITY: Alignment = (1.0, 0.0, 0.0, 0.0, 1.0, 0.0)


def invert_alignment(m: Alignment) -> Alignment:
    a, b, c, d, e, f = m
    det = a * e - b * d
    return e / det, -b / det, (b * f - c * e) / det, -d / det, a / det, (c * d - a * f) / det


def compose_alignments(outer: Alignment, inner: Alignment) -> Alignment:
    """Return the alignment that applies `inner`, then `outer`."""
    a, b, c, d, e, f = outer
    g, h, i, j, k, m = inner
    return a * g + b * j, a * h + b * k, a * i + b * m + c, d * g + e * j, d * h + e * k, d * i + e * m + f


def compute_area(m: Alignment) -> float:
    """Return the fraction of the first frame that the second covers; negative if it is mirrored."""
    return m[0] * m[4] - m[1] * m[3]


def compute_corners(m: Alignment) -> list[tuple[float, float]]:
    """Return the second image's corners in the first's coordinates, in cyclic order."""
    return [
        (m[0] * x + m[1] * y + m[2], m[3] * x + m[4] * y + m[5]) for x, y in ((0, 0), (1, 0), (1, 1), (0, 1))
    ]

"""The color space of JPEG (ITU-T T.871)."""

import numpy as np

RGB_TO_YCBCR = np.array(
    [[0.299, 0.587, 0.114], [-0.168736, -0.331264, 0.5], [0.5, -0.418688, -0.081312]], np.float32
)
"""A row for each of Y, Cb and Cr. The last two are centered on 0."""

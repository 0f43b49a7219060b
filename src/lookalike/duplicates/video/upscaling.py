"""Tell an upscaled video from the source of a smaller copy, by the spectra of the same frames.

Resampling and compression both weaken the finest detail that the smaller video can hold. So a source has
more of it than its reduced copy, while an enlargement has less, and next to nothing finer.
"""

import cv2
import numpy as np
from scipy.fft import dctn

from lookalike.images.video_container import VideoSource, open_video
from lookalike.images.video_frames import read_frame

MIN_SCALE = 1.15  # the ratio of the sizes from which the spectra tell
FRAME_FRACTIONS = 0.25, 0.5, 0.75  # of the duration
BAND_EDGES = 0.5, 0.95, 1.1, 2.0  # of the smaller video's Nyquist frequency: a fine band, and a finer one
MAX_FINE_RATIO = 0.9  # of an enlargement's energy in the fine band to that of its source
MAX_FINER_RATIO = 0.15  # of its energy in the finer band, which is noise, to that in the fine band


def is_upscaled(larger: VideoSource, smaller: VideoSource, duration: float) -> bool:
    """The two videos show the same frames at the same times, without bars or rotation."""
    large, small = np.zeros(len(BAND_EDGES) - 1), np.zeros(len(BAND_EDGES) - 1)
    with open_video(smaller) as small_video, open_video(larger) as large_video:
        for fraction in FRAME_FRACTIONS:
            pictures = [read_frame(video, fraction * duration) for video in (small_video, large_video)]
            size = pictures[0].facts.height, pictures[0].facts.width
            for energies, picture in zip((small, large), pictures, strict=True):
                energies += _measure_bands(
                    picture.pixels(max(picture.facts.width, picture.facts.height)), size
                )
    return bool(large[0] < MAX_FINE_RATIO * small[0] and large[-1] < MAX_FINER_RATIO * large[0])


def _measure_bands(pixels: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Return the mean square per pixel in each band, relative to the Nyquist frequency at `size`."""
    terms = dctn(cv2.cvtColor(pixels.astype(np.float32), cv2.COLOR_RGB2GRAY), norm="ortho") ** 2
    within = [terms[: round(edge * size[0]), : round(edge * size[1])].sum(dtype=float) for edge in BAND_EDGES]
    return np.diff(within) / terms.size

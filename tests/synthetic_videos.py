"""Synthetic footage, as lists of RGB frames."""

import cv2
import numpy as np
from support import make_photo
from video_inputs import AUDIO_RATE

RATE = 10  # frames per second
SIZE = 160, 120


def make_pan(seed, seconds=4.0, speed=3):
    """Return a camera's pan over a photo, by `speed` pixels a frame."""
    count = round(seconds * RATE)
    photo = np.asarray(make_photo(seed, (SIZE[0] + speed * count, SIZE[1])))
    return [photo[:, speed * index : speed * index + SIZE[0]] for index in range(count)]


def make_take(seed, seconds=4.0):
    """Return a take from a fixed camera: one scene for every seed, crossed by a small object."""
    rng, scene = np.random.default_rng(seed), np.asarray(make_photo(999, SIZE))
    phases, frames = rng.uniform(0, 6, 2), []
    for index in range(round(seconds * RATE)):
        center = (0.5 + 0.35 * np.sin(phases + index * np.array([0.21, 0.13]))) * SIZE
        frame = cv2.circle(scene.copy(), center.astype(int).tolist(), 7, (250, 250, 250), -1)
        frames.append((frame + rng.normal(0, 2, frame.shape)).clip(0, 255).astype(np.uint8))
    return frames


def make_numbered_frames(count):
    """Return frames whose left half has a gray level that `read_frame_number` converts to their index."""
    frames = [np.array(make_photo(0, SIZE)) for _ in range(count)]
    for index, frame in enumerate(frames):
        frame[:, : SIZE[0] // 2] = 20 + 4 * index
    return frames


def read_frame_number(picture):
    return round((picture.pixels(SIZE[0])[:, : SIZE[0] // 4].mean() - 20) / 4)


def make_sound(seed, seconds=4.0):
    """Return a melody of random notes, four a second."""
    frequencies = np.random.default_rng(seed).uniform(200, 1500, round(4 * seconds)).repeat(AUDIO_RATE // 4)
    return 0.3 * np.sin(2 * np.pi * frequencies.cumsum() / AUDIO_RATE)

"""Helpers for the shared data, synthetic photos, and running the command."""

import contextlib
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageDraw

SHARED_DIRECTORY = Path(os.environ.get("LOOKALIKE_SHARED", Path(__file__).resolve().parents[2] / "shared"))
LIBRARY_IMAGE_COUNT = 1500  # images in the fixture `library`: enough to be interrupted


def require(condition, reason):
    """Skip the test with `reason` unless `condition` holds. In CI, fail instead."""
    if not condition:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def create_symlink(link, target):
    """Create a symbolic link, or skip the test where that is not permitted."""
    with contextlib.suppress(OSError):
        link.symlink_to(target, target_is_directory=(link.parent / target).is_dir())
    if not link.is_symlink():
        pytest.skip("needs the privilege to create symbolic links")


def require_model(method):
    """Prepare the published model of `method`. Outside CI, skip the test rather than download the model."""
    from lookalike.methods import learned

    require(learned.is_extra_installed(), "needs the extra `learned`")
    model = learned.status(method)
    if not model.ready and not os.environ.get("CI"):
        pytest.skip(
            f"needs the model of method {method} ({model.size // 10**6:,} MB); to run it, first run: "
            f"python -c \"from lookalike.methods import learned; learned.download('{method}')\""
        )
    learned.download(method)


def get_shared_path(name):
    """Return a path under ../shared, such as `data/wang`."""
    require(
        (SHARED_DIRECTORY / name).exists(),
        f"needs ../shared/{name}, which is not distributed with the project",
    )
    return SHARED_DIRECTORY / name


def make_photo(seed, size=(240, 160)):
    """Return a synthetic photo: random shapes on a smooth background, with noise."""
    rng = np.random.default_rng(seed)
    image = Image.fromarray(rng.integers(0, 256, (3, 4, 3), np.uint8)).resize(size, Image.Resampling.BICUBIC)
    draw = ImageDraw.Draw(image)
    for _ in range(25):
        corner = rng.random(2) * size
        box = [*corner, *(corner + rng.uniform(0.03, 0.25, 2) * size)]
        shape = draw.ellipse if rng.random() < 0.5 else draw.rectangle
        shape(box, tuple(rng.integers(0, 256, 3).tolist()))
    noise = rng.integers(-6, 7, (size[1], size[0], 1))
    return Image.fromarray(np.clip(np.asarray(image) + noise, 0, 255).astype(np.uint8))


def write_photos(directory, seeds, size=(240, 160)):
    """Save synthetic photos as `<seed>.jpg` and return their paths."""
    directory.mkdir(parents=True, exist_ok=True)
    paths = [directory / f"{seed}.jpg" for seed in seeds]
    for seed, path in zip(seeds, paths, strict=True):
        make_photo(seed, size).save(path, quality=90)
    return paths


def build_command(*arguments):
    return [sys.executable, "-m", "lookalike", *map(os.fspath, arguments)]


def run_command(*arguments, status=0, **options):
    """Run the command in a process of its own, and check its exit status."""
    options = {"encoding": "utf-8", "errors": "surrogateescape"} | options
    result = subprocess.run(build_command(*arguments), capture_output=True, timeout=300, **options)
    assert result.returncode == status, result.stderr
    return result


def invoke_command(*arguments, status=0, **options):
    """Run the command in this process, which is quicker, and check its exit status."""
    from click.testing import CliRunner

    from lookalike.cli import cli

    result = CliRunner().invoke(cli, [*map(str, arguments)], catch_exceptions=False, **options)
    assert result.exit_code == status, result.output
    return result

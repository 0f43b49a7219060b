"""Measure the targets for videos: `python benchmarks/video.py [--quick] [PART ...]`.

The parts are copies, stills, rate, memory and images. Generated inputs are kept in the work directory.
"""

import itertools
import shutil
import sys
import time
from collections import Counter
from contextlib import suppress

import av
import cv2
import numpy as np
import psutil
from common import DATA, WORK, clear_work_path, measure_seconds, run_parts
from video_inputs import EDITS, read_video, remux_video, write_edit, write_video

import lookalike
from lookalike.indexing import indexer

SAMPLES = DATA / "videos"
QUICK_SOURCES = "Canon_PowerShot_S40_MVI_0121", "sample", "again", "brother"
MAX_TIME_ERROR = 2.0  # seconds


def list_sources():
    """Return the samples that are not copies of each other."""
    return [
        path for path in sorted(SAMPLES.glob("*/*")) if "pattern" not in path.name or "longer" in path.name
    ]


def measure_copies(is_quick):
    """Each source has a directory with its edits. The other takes of `signs` are always present."""
    root = WORK / ("video-copies-quick" if is_quick else "video-copies")
    for source in list_sources():
        if (directory := root / source.stem).exists():
            continue
        partial = clear_work_path("video-partial")
        partial.mkdir()
        shutil.copyfile(source, partial / f"original{source.suffix}")
        if "pattern" in source.name:
            for path in set(source.parent.iterdir()) - {source}:
                shutil.copyfile(path, partial / path.name)
        if not is_quick or source.stem in QUICK_SOURCES:
            video = read_video(source, 400)
            for name, (edit_frame, arguments) in EDITS.items():
                write_edit(partial / name, video, edit_frame, **arguments)
        if not is_quick or source.stem in QUICK_SOURCES or source.parent.name == "signs":
            root.mkdir(exist_ok=True)
            partial.rename(directory)
    with lookalike.Index(clear_work_path("video.index")) as index:
        groups = index.duplicates(root)
    paths = [[member.entry.path for member in group.files] for group in groups]
    pairs = [pair for group in paths for pair in itertools.combinations(group, 2)]
    true_count = sum(first.parent == second.parent for first, second in pairs)
    copies = {path for path in root.glob("*/*") if path.stem != "original"}
    found = {
        path
        for group in paths
        for path in group
        if any(p.stem == "original" and p.parent == path.parent for p in group)
    }
    counts = Counter(path.parent for path in root.glob("*/*"))
    missed = ", ".join(sorted(f"{path.parent.name}/{path.name}" for path in copies - found))
    yield "Precision of pairs", f"{true_count / len(pairs):.4f} of {len(pairs):,}"
    yield "Recall of pairs", f"{true_count / sum(n * (n - 1) // 2 for n in counts.values()):.4f}"
    yield f"Copies grouped with their original, {len(EDITS)} kinds", f"{len(copies & found)} of {len(copies)}"
    yield "Missed", missed or "none"
    others = [f"{group[0].parent.name}/{group[0].name}" for group in paths if group[0].stem != "original"]
    yield "Groups that keep the original", f"{len(paths) - len(others)} of {len(paths)} {others or ''}"


def measure_stills(is_quick):
    """Search for frames at random times, reduced to 320 pixels and saved as JPEG."""
    root, rng = clear_work_path("video-stills"), np.random.default_rng(0)
    root.mkdir()
    queries = []
    for source in list_sources():
        shutil.copyfile(source, root / source.name)
        frames, rate, _ = read_video(source, 320)
        indices = [i for i in rng.permutation(len(frames)) if frames[i].std() > 2][: 4 if is_quick else 15]
        for i in indices:
            data = cv2.imencode(".jpg", frames[i][..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, 75])[1].tobytes()
            queries.append((source.name, i / rate, data))
    with lookalike.Index(clear_work_path("video.index")) as index:
        index.add(root)
        hits = [(name, time, index.search(data, n=1)[0]) for name, time, data in queries]
    wrong_videos = Counter(name for name, _, hit in hits if hit.path.name != name)
    wrong_times = Counter(
        name for name, time, hit in hits if hit.path.name == name and abs(hit.time - time) > MAX_TIME_ERROR
    )
    yield f"Stills that find their video first, of {len(hits)}", f"{1 - wrong_videos.total() / len(hits):.1%}"
    yield "And within 2 s of their time", f"{1 - (wrong_videos + wrong_times).total() / len(hits):.1%}"
    yield "Wrong video; wrong time", f"{dict(wrong_videos)}; {dict(wrong_times)}"


def create_1080p_video(codec, keyframe_interval):
    """Encode one GOP, or two seconds, of handheld footage with sensor noise, at a phone's bit rate."""
    if not (path := WORK / f"video-{codec}-{keyframe_interval}.mp4").exists():
        frames, rng = read_video(SAMPLES / "scenes/cockatoo.mp4", 1280)[0], np.random.default_rng(0)
        noise = rng.integers(0, 7, (1080 + 64, 1920, 3), np.uint8)
        enlarged = (
            cv2.add(cv2.resize(frame, (1920, 1080)), noise[(top := rng.integers(64)) : top + 1080])
            for frame in frames[-max(60, keyframe_interval) :]
        )
        options = {"g": str(keyframe_interval), "crf": "-1", "b": "12M" if codec == "libx264" else "8M"}
        write_video(WORK / "video-partial.mp4", enlarged, 30, codec, options=options).replace(path)
    return path


def decode_all_frames(path):
    with av.open(path) as container:
        container.streams.video[0].cctx.thread_count = 1
        for _ in container.decode(video=0):
            pass


def measure_rate(is_quick):
    """Compare `Index.add` on one running worker with decoding on one thread."""
    indexer.LONG_UPDATE_SECONDS = float("inf")  # Otherwise the worker would exit after the first update.
    cases = [("libx264", 30), ("libx265", 30), ("libx264", 60), ("libx265", 60), ("libx264", 250)]
    for codec, keyframe_interval in cases[:2] if is_quick else cases:
        source, root = create_1080p_video(codec, keyframe_interval), clear_work_path("video-rate")
        root.mkdir()
        repeat_count = round((600 if is_quick else 1800) / max(60, keyframe_interval))
        path = remux_video(source, root / "video.mp4", repeat_count)
        with lookalike.Index(clear_work_path("video.index"), jobs=1) as index:
            baseline = measure_seconds(lambda path=path: decode_all_frames(path))
            index.add([], files=[source])  # It starts the worker, and loads the kernels.
            seconds = measure_seconds(lambda root=root, index=index: index.add(root))
        label = f"1080p {codec}, a keyframe every {keyframe_interval} frames"
        yield label, f"{baseline / seconds:.1f}× ({seconds:.2f} s against {baseline:.2f} s)"


def measure_memory(is_quick):
    """Index one hour of 1080p, at a low bit rate if `is_quick`, and sample the worker's resident memory."""
    source, root = create_1080p_video("libx264", 60), clear_work_path("video-hour")
    root.mkdir()
    if is_quick:
        source = write_video(WORK / "video-small.mp4", read_video(source, 1920)[0], 30, options={"crf": "40"})
    path = remux_video(source, root / "hour.mp4", 1800)
    script = "import lookalike, sys; lookalike.Index(sys.argv[1], jobs=1).add(sys.argv[2])"
    process, peak_bytes = (
        psutil.Popen([sys.executable, "-c", script, clear_work_path("video.index"), root]),
        0,
    )
    while process.poll() is None:
        with suppress(psutil.Error):
            peak_bytes = max([peak_bytes, *(child.memory_info().rss for child in process.children(True))])
        time.sleep(0.02)
    if process.returncode:
        sys.exit("indexing failed")
    yield (
        f"Peak memory of the worker, one hour of 1080p ({path.stat().st_size / 1e9:.1f} GB)",
        f"{peak_bytes / 1e6:.0f} MB",
    )
    shutil.rmtree(root)


def measure_images(is_quick):
    """The work that videos add for a still image is the test of its suffix, in the scan and in the worker."""
    from lookalike.images.find import has_video_suffix, list_image_files
    from lookalike.images.live_photos import find_paired_videos

    root = DATA / "wang"
    names = [bytes(path) for path in list_image_files(root)]
    with lookalike.Index(clear_work_path("video.index"), jobs=1) as index:
        seconds = measure_seconds(lambda: index.add(root, ["markov"]))
    added = measure_seconds(lambda: (find_paired_videos(names), [*map(has_video_suffix, names * 2)]), 5)
    yield f"Share of the tests for videos in indexing {len(names):,} stills", f"{added / seconds:.2%}"


PARTS = {
    "copies": measure_copies,
    "stills": measure_stills,
    "rate": measure_rate,
    "memory": measure_memory,
    "images": measure_images,
}

if __name__ == "__main__":
    run_parts(PARTS, __doc__)

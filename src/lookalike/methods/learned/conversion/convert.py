"""Conversion of a publisher's files to those that the methods load."""

import shutil
from pathlib import Path

import numpy as np

from lookalike.methods.learned import models
from lookalike.methods.learned.conversion import towers
from lookalike.methods.learned.conversion.checkpoint import TOKEN_EMBEDDINGS, Checkpoint, open_checkpoint
from lookalike.methods.learned.conversion.graph import build_probe, quantize_int8, save_graph
from lookalike.progress import Progress
from lookalike.ranking.threads import limit_blas_threads

_GRAPH_BUILDERS = {
    "dinov2": {models.IMAGE_GRAPH: towers.build_dinov2},
    "siglip": {models.IMAGE_GRAPH: towers.build_siglip_image, models.TEXT_GRAPH: towers.build_siglip_text},
}
_TOKEN_BATCH_SIZE = 8192


def convert_model(model: models.Model, files: dict[str, Path], directory: Path, progress: Progress) -> None:
    """Write the converted files into `directory`.

    BLAS is limited to one thread: its rounding depends on the thread count, and would change int8 weights.
    """
    with open_checkpoint(model, files) as source, limit_blas_threads():
        (directory / models.PROBE_GRAPH).write_bytes(build_probe())
        builders = _GRAPH_BUILDERS[model.architecture]
        for completed_count, (name, build_graph) in enumerate(builders.items()):
            progress("Converting", completed_count, len(builders))
            save_graph(build_graph(source), directory / name)
        if models.TOKENIZER in files:
            _write_token_table(source, directory / models.TOKEN_TABLE)
            shutil.copyfile(files[models.TOKENIZER], directory / models.TOKENIZER)
        progress("Converting", len(builders), len(builders))


def _write_token_table(source: Checkpoint, path: Path) -> None:
    """Write one quantized embedding per token. A search memory-maps the file and reads only its tokens."""
    count, width = source.read_shape(TOKEN_EMBEDDINGS)
    record = np.dtype([("scale", "<f4"), ("values", "i1", width)])
    with path.open("wb") as file:
        header = {"descr": record.descr, "fortran_order": False, "shape": (count,)}
        np.lib.format.write_array_header_1_0(file, header)
        for start in range(0, count, _TOKEN_BATCH_SIZE):
            embeddings = source.read_rows(TOKEN_EMBEDDINGS, start, min(start + _TOKEN_BATCH_SIZE, count))
            records = np.empty(len(embeddings), record)
            records["values"], records["scale"] = quantize_int8(embeddings, 1)
            file.write(records.tobytes())

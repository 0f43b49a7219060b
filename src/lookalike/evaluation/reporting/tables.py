"""An evaluation as tables with one observation per row, shared by the terminal, CSV, JSON and HTML."""

import itertools
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from lookalike.evaluation.datasets.paths import get_natural_sort_key
from lookalike.evaluation.metrics import RECALL_LEVELS, Scores, compute_paired_interval
from lookalike.evaluation.results import PROTOCOLS, SIGNIFICANCE_LEVELS, Evaluation, Result
from lookalike.text import escape_unprintable

type Row = dict[str, Any]

RANDOM_SAMPLE_SIZES = (50, 100)  # as in the thesis's experiments
METRICS = ("precision", "recall", "accuracy")
_TIME_HEADERS = {"describe_ms": "ms/image", "fit_ms": "ms to fit", "query_ms": "ms/query"}
_HEADERS = {"map": "mAP", "r_precision": "R-precision", "n": "n", **_TIME_HEADERS}
SUMMARY_COLUMNS = ("method", *(f"mean_{metric}" for metric in METRICS), "r_precision", "map", *_TIME_HEADERS)
# `others_accepted` is often a few pairs in a hundred thousand.
_FLOAT_FORMATS = {"level": "", "others_accepted": ".4f", "difference": "+.2f", "low": "+.2f", "high": "+.2f"}


def format_header(key: str) -> str:
    return _HEADERS.get(key, key.replace("_", " ").capitalize())


def format_cell(key: str, value: Any) -> str:
    if isinstance(value, int | float):
        return format(value, "," if isinstance(value, int) else _FLOAT_FORMATS.get(key, ".2f"))
    return "-" if value is None else format_header(value) if key == "measure" else str(value)


def compare_results(result: Result, other: Result) -> dict[str, tuple[float, float | None, float | None]]:
    """Return `result` minus `other`, with its confidence interval, for the two main metrics."""
    precisions = [each.scores.precision.mean(axis=1) for each in (result, other)]
    map_interval = compute_paired_interval(result.scores.average_precision, other.scores.average_precision)
    return {"mean_precision": compute_paired_interval(*precisions), "map": map_interval}


def get_best_result(evaluation: Evaluation) -> Result:
    return max(evaluation.results, key=lambda result: result.mean_precision)


def _average_at_cutoff(scores: Scores, column: int) -> Row:
    return {metric: float(getattr(scores, metric)[:, column].mean()) for metric in METRICS}


def _tabulate_by_cutoff(evaluation: Evaluation, scores: Sequence[Scores], **prefix: Any) -> Iterator[Row]:
    for result, result_scores in zip(evaluation.results, scores, strict=True):
        for column, n in enumerate(evaluation.cutoffs):
            yield {**prefix, "method": result.name, "n": n, **_average_at_cutoff(result_scores, column)}


def tabulate_summary(evaluation: Evaluation) -> Iterator[Row]:
    """The thesis's Table 5.3, with R-precision, mAP and the times."""
    setup = {"protocol": evaluation.protocol, "queries": len(evaluation.queries)}
    for result in evaluation.results:
        details = {key: getattr(result, key) for key in (*_TIME_HEADERS, "parameters")}
        yield {"method": result.name, **result.scores.compute_means(), **details, **setup}


def tabulate_differences(evaluation: Evaluation) -> Iterator[Row]:
    """For each pair, the later method minus the earlier, with a paired 95 % interval over the queries."""
    for earlier, later in itertools.combinations(evaluation.results, 2):
        for metric, (difference, low, high) in compare_results(later, earlier).items():
            pair = {"method": later.name, "against": earlier.name, "measure": metric}
            yield {**pair, "difference": difference, "low": low, "high": high}


def tabulate_cutoffs(evaluation: Evaluation) -> Iterator[Row]:
    """Means over all queries: the thesis's total averages (eqs 4.5, 4.9, 4.12)."""
    return _tabulate_by_cutoff(evaluation, [result.scores for result in evaluation.results])


def tabulate_classes(evaluation: Evaluation) -> Iterator[Row]:
    """Means over each class's queries, at the middle cut-off as in the thesis's chapter 5 (eqs 4.3, 4.7)."""
    labels, column = evaluation.dataset.labels, (len(evaluation.cutoffs) - 1) // 2
    sizes, n = Counter(labels), evaluation.cutoffs[column]
    members: dict[str, list[int]] = {}
    for row, index in enumerate(evaluation.queries):
        members.setdefault(labels[index], []).append(row)
    for label, result in itertools.product(sorted(members, key=get_natural_sort_key), evaluation.results):
        scores = result.scores[np.array(members[label])]
        means = {key: scores.compute_means()[key] for key in ("mean_precision", "map")}
        counts = {"class": label, "images": sizes[label], "queries": len(members[label])}
        yield {**counts, "method": result.name, "n": n, **_average_at_cutoff(scores, column), **means}


def tabulate_random(evaluation: Evaluation) -> Iterator[Row]:
    """Means over the first 50 and 100 queries sampled: the thesis's mean averages (eqs 4.4, 4.8, 4.11)."""
    for size in sorted({min(size, len(evaluation.queries)) for size in RANDOM_SAMPLE_SIZES}):
        scores = [result.scores[:size] for result in evaluation.results]
        yield from _tabulate_by_cutoff(evaluation, scores, queries=size)


def tabulate_query(evaluation: Evaluation) -> Iterator[Row]:
    """The scores of the example query (eqs 4.2, 4.6, 4.10)."""
    name = evaluation.dataset.get_name(evaluation.example)
    return _tabulate_by_cutoff(evaluation, [r.example.scores for r in evaluation.results], query=name)


def tabulate_curve(evaluation: Evaluation) -> Iterator[Row]:
    """Mean interpolated precision at each recall level."""
    for result in evaluation.results:
        for recall, precision in zip(RECALL_LEVELS, result.scores.curve.mean(axis=0), strict=True):
            yield {"method": result.name, "recall": float(recall), "precision": float(precision)}


def tabulate_accepted(evaluation: Evaluation) -> Iterator[Row]:
    """The images that pass a method's significance test, with the pairs of all queries pooled."""
    labels, query_count = evaluation.dataset.labels, len(evaluation.queries)
    sizes = Counter(labels)
    same_class_pairs = sum(sizes[labels[index]] for index in evaluation.queries)
    relevant_pairs = same_class_pairs - (0 if evaluation.includes_query else query_count)
    for result in evaluation.results:
        totals = [] if result.accepted is None else result.accepted.sum(axis=0).tolist()
        for level, (accepted, hits) in zip(SIGNIFICANCE_LEVELS, totals, strict=False):
            yield {
                "method": result.name,
                "level": level,
                "accepted": accepted / query_count,
                "precision": 100 * hits / accepted if accepted else None,
                "recall": 100 * hits / relevant_pairs,
                "others_accepted": 100 * (accepted - hits) / (query_count * len(labels) - same_class_pairs),
            }


def tabulate_queries(evaluation: Evaluation) -> Iterator[Row]:
    """Every score of every query."""
    dataset, scalars = evaluation.dataset, ("average_precision", "r_precision")
    keys = [*scalars, *(f"{metric}_at_{n}" for metric in METRICS for n in evaluation.cutoffs)]
    for row, result in itertools.product(np.argsort(evaluation.queries), evaluation.results):
        index = evaluation.queries[row]
        values = np.hstack([getattr(result.scores, name)[row] for name in (*scalars, *METRICS)]).tolist()
        prefix = {"query": dataset.get_name(index), "class": dataset.labels[index], "method": result.name}
        yield prefix | dict(zip(keys, values, strict=True))


TABLES: dict[str, Callable[[Evaluation], Iterator[Row]]] = {
    "summary": tabulate_summary,
    "differences": tabulate_differences,
    "cutoffs": tabulate_cutoffs,
    "classes": tabulate_classes,
    "random": tabulate_random,
    "query": tabulate_query,
    "curve": tabulate_curve,
    "accepted": tabulate_accepted,
    "queries": tabulate_queries,
}


def format_setup(evaluation: Evaluation) -> str:
    """Describe the data set, the queries, the protocol and the cut-offs."""
    dataset = evaluation.dataset
    queries = f"of them, drawn with seed {evaluation.seed}, as queries" if evaluation.sampled else "queries"
    cutoffs = [str(n) for n in evaluation.cutoffs]
    if len(cutoffs) > 4 and len(set(np.diff(evaluation.cutoffs))) == 1:
        cutoffs[2:-1] = ["…"]
    return (
        f"{len(dataset.files):,} images in {len(set(dataset.labels)):,} classes, {len(evaluation.queries):,}"
        f" {queries}. The query {PROTOCOLS[evaluation.protocol]}."
        f" Scores are in percent, and means are over n = {', '.join(cutoffs)}."
    )


def round_row(row: Row) -> Row:
    return {key: round(value, 4) if isinstance(value, float) else value for key, value in row.items()}


def format_table(rows: Sequence[Row], keys: Sequence[str] | None = None) -> list[str]:
    """Return the lines of a table for a terminal, with text aligned left and numbers right."""
    columns = []
    for key in keys or (rows[0] if rows else ()):
        cells = [format_header(key), *(escape_unprintable(format_cell(key, row[key])) for row in rows)]
        justify, width = str.ljust if isinstance(rows[0][key], str) else str.rjust, max(map(len, cells))
        columns.append([justify(cell, width) for cell in cells])
    return ["  ".join(line).rstrip() for line in zip(*columns, strict=True)]

"""The report's HTML page, with its plots and thumbnails embedded."""

import base64
import functools
import itertools
from collections.abc import Container, Iterable, Mapping, Sequence
from typing import Any

from lookalike.errors import UnreadableImage
from lookalike.evaluation.reporting import tables
from lookalike.evaluation.reporting.plots import MAX_PLOTTED_CLASSES
from lookalike.evaluation.reporting.tables import METRICS, Row
from lookalike.evaluation.results import Evaluation
from lookalike.images.thumbnails import encode_jpeg_thumbnail
from lookalike.sheets import escape_html, render_page
from lookalike.text import format_count

_PLOT_DESCRIPTIONS = {metric: f"{metric} at each cut-off" for metric in METRICS} | {
    "curve": "precision against recall",
    "classes": "precision and recall of each class",
    "random": "precision, recall and accuracy of random queries",
    "query": "precision and recall of the one query",
    "differences": "differences from the best method, with intervals",
    "transitions": "transition matrices and stationary distributions",
}
_STYLE = """
:root { --relevant: #12805c; --irrelevant: #c8372d }
body { max-width: 78rem }
h1 { margin-bottom: .4rem }
h3 { margin: 1rem 0 .4rem; font-size: .95rem }
nav { display: flex; flex-wrap: wrap; gap: .2rem 1.2rem; margin: .8rem 0 1.5rem }
section > .note { margin: .2rem 0 .8rem; max-width: 56rem }
.card, .plot { margin: 0 0 .9rem; overflow-x: auto; border: 1px solid var(--line); border-radius: .5rem }
.card { background: var(--card) }
.plot { padding: .6rem; background: #fff }
.plot img { display: block; width: 100%; min-width: 44rem }
.pair { display: grid; grid-template-columns: repeat(auto-fit, minmax(min(28rem, 100%), 1fr)); gap: 0 .9rem }
.pair .plot img { min-width: 0 }
table { width: 100%; border-collapse: collapse; font-size: .9rem; font-variant-numeric: tabular-nums;
  overflow-wrap: normal }
th, td { padding: .35rem .8rem; text-align: right; vertical-align: top }
th { color: var(--soft); font-weight: 600; vertical-align: bottom }
details table { table-layout: fixed; min-width: 44rem; overflow-wrap: anywhere }
td { border-top: 1px solid var(--line) }
.text { text-align: left }
td small { display: block; min-width: 14rem; color: var(--soft) }
.best { font-weight: 700; color: var(--accent) }
details { margin: 0 0 .9rem }
summary { width: fit-content; color: var(--accent); cursor: pointer }
.strip { display: grid; grid-template-columns: repeat(auto-fill, minmax(6.6rem, 1fr)); gap: .4rem }
.strip figure { position: relative; margin: 0; border: 3px solid var(--relevant); border-radius: .3rem;
  background: var(--well) }
.strip .irrelevant { border-color: var(--irrelevant); border-style: dashed }
.strip .query { border-color: var(--accent) }
.strip img { display: block; width: 100%; aspect-ratio: 3 / 2; object-fit: contain }
.strip figcaption { padding: .05rem .3rem; overflow: hidden; font-size: .72rem; white-space: nowrap;
  text-overflow: ellipsis }
"""


def render_report(evaluation: Evaluation, svgs: Mapping[str, bytes], table_digests: str) -> bytes:
    """Render the page. It records `table_digests`, by which a later report recognizes this one's files."""
    dataset = evaluation.dataset
    rows = {name: list(tabulate(evaluation)) for name, tabulate in tables.TABLES.items() if name != "queries"}
    plots = {name: _render_plot(svg, _PLOT_DESCRIPTIONS[name]) for name, svg in svgs.items()}
    is_truncated = len(rows["classes"]) > MAX_PLOTTED_CLASSES * len(evaluation.results)
    samples = {size: list(group) for size, group in itertools.groupby(rows["random"], lambda r: r["queries"])}
    sections = {  # each with a note and HTML
        "Summary": (
            "Mean precision, recall and accuracy are the thesis's grand averages over the cut-offs. mAP is"
            " today's mean average precision, over the whole ranking. Times are for one core: to read and"
            " describe an image, to fit the set, and to rank all of it for a query.",
            _render_summary(rows["summary"]),
        ),
        "Differences": (
            "Each method against the best, with a 95 % interval from the paired scores of the queries. An"
            " interval that contains 0 shows no significant difference.",
            plots.get("differences", "")
            + _render_details("Table of every pair", _render_table(rows["differences"])),
        ),
        "Accepted sets": (
            "The images that pass the significance test at each level: how many for a query, and their"
            " precision and recall. The last column is the share of other classes' images that pass.",
            _render_table(rows["accepted"]),
        ),
        "All queries": (
            f"Means over {format_count(len(evaluation.queries), 'query', 'queries')}.",
            f'<div class="pair">{"".join(plots[name] for name in (*METRICS, "curve"))}</div>'
            + _render_pivots(rows["cutoffs"], "n", "at n"),
        ),
        "By class": (
            "Means over each class's queries."
            + f" The first {MAX_PLOTTED_CLASSES} are plotted." * is_truncated,
            plots["classes"] + _render_pivots(rows["classes"], "class", f"at {rows['classes'][0]['n']}"),
        ),
        "Random queries": (
            f"Means over {format_count(min(samples), 'query', 'queries')} drawn with seed {evaluation.seed}.",
            plots["random"]
            + "".join(_render_pivots(samples[m], "n", f"at n, for {m} queries") for m in samples),
        ),
        "One query": (
            f"{dataset.get_name(evaluation.example)}, of class {dataset.labels[evaluation.example]}."
            " A result of another class has a dashed red border.",
            f"{_render_top_results(evaluation)}<h3>Curves</h3>{plots['query']}"
            f"{_render_pivots(rows['query'], 'n', 'at n')}<h3>Transition matrices</h3>{plots['transitions']}",
        ),
        "Skipped files": (
            "These could not be read, and are excluded from all scores.",
            _render_table([{"file": error.name, "reason": error.reason} for error in evaluation.skipped]),
        ),
    }
    links = body = ""
    for title, (note, html) in sections.items():
        if html:
            anchor = title.lower().replace(" ", "-")
            links += f'<a href="#{anchor}">{title}</a>'
            body += f'<section id="{anchor}"><h2>{title}</h2><p class="note">{escape_html(note)}</p>{html}'
            body += "</section>\n"
    header = f'<p class="note">{escape_html(tables.format_setup(evaluation))}</p><nav>{links}</nav>'
    body = f'<div id="lookalike-evaluation" data-table-digests="{table_digests}">{header}\n{body}</div>'
    return render_page(f"Evaluation on {dataset.root.name}", body, _STYLE)


def _render_plot(svg: bytes, description: str) -> str:
    image = f'<img src="data:image/svg+xml;base64,{base64.b64encode(svg).decode()}" alt="{description}">'
    return f'<figure class="plot" tabindex="0">{image}</figure>'


def _render_cells(headers: Iterable[str], rows: Iterable[Any], text_columns: Container[int] = (0,)) -> str:
    """Render a table whose cells are HTML. `text_columns` are aligned left."""

    def render_row(tag: str, cells: Iterable[str]) -> str:
        tags = {True: f'<{tag} class="text">', False: f"<{tag}>"}
        return "<tr>" + "".join(f"{tags[i in text_columns]}{cell}</{tag}>" for i, cell in enumerate(cells))

    header = render_row("th", (escape_html(text).replace("R-p", "R&#8209;p") for text in headers))
    body = "\n".join(render_row("td", cells) for cells in rows)
    return f'<div class="card" tabindex="0"><table>{header}\n{body}</table></div>'


def _render_table(rows: Sequence[Row]) -> str:
    if not rows:
        return ""
    cells = ([escape_html(tables.format_cell(key, value)) for key, value in row.items()] for row in rows)
    text_columns = [column for column, value in enumerate(rows[0].values()) if isinstance(value, str)]
    return _render_cells(map(tables.format_header, rows[0]), cells, text_columns)


def _render_scores(scores: Sequence[float]) -> list[str]:
    """Format `scores`, and highlight the maximum unless all are equal."""
    best = max(scores) if min(scores) < max(scores) else None
    return [f'<span class="best">{score:.2f}</span>' if score == best else f"{score:.2f}" for score in scores]


def _render_summary(rows: Sequence[Row]) -> str:
    methods = [(escape_html(row["method"]), escape_html(row["parameters"])) for row in rows]
    columns = [[f"<b>{name}</b><small>{spec.replace(',', ',<wbr>')}</small>" for name, spec in methods]]
    for key in tables.SUMMARY_COLUMNS[1:]:
        values, is_time = [row[key] for row in rows], key.endswith("_ms")
        columns.append([tables.format_cell(key, ms) for ms in values] if is_time else _render_scores(values))
    return _render_cells(map(tables.format_header, tables.SUMMARY_COLUMNS), zip(*columns, strict=True))


def _render_details(title: str, html: str) -> str:
    return html and f"<details><summary>{escape_html(title)}</summary>{html}</details>"


def _render_pivots(rows: Sequence[Row], key: str, qualifier: str) -> str:
    """Render a table for each metric, with a row for each value of `key` and a column for each method."""
    groups: dict[object, list[Row]] = {}
    for row in rows:
        groups.setdefault(row[key], []).append(row)
    headers, html = [tables.format_header(key), *dict.fromkeys(row["method"] for row in rows)], ""
    for metric in METRICS:
        cells = ([escape_html(name), *_render_scores([r[metric] for r in groups[name]])] for name in groups)
        html += f"<h3>{metric.title()} {escape_html(qualifier)}</h3>{_render_cells(headers, cells)}"
    return _render_details(f"Tables of precision, recall and accuracy {qualifier}", html)


def _render_top_results(evaluation: Evaluation) -> str:
    dataset, labels = evaluation.dataset, evaluation.dataset.labels

    @functools.cache
    def encode_thumbnail(index: int) -> str:
        try:
            return base64.b64encode(encode_jpeg_thumbnail(dataset.files[index], 192)).decode()
        except UnreadableImage:  # With precomputed vectors, the images were never read.
            return ""

    def render_tile(index: int, caption: str, style: str) -> str:
        name, caption = escape_html(dataset.get_name(index)), escape_html(caption)
        image = f'<img src="data:image/jpeg;base64,{encode_thumbnail(index)}" alt="{name}">'
        return f'<figure class="{style}" title="{name}">{image}<figcaption>{caption}</figcaption></figure>'

    html = f'<div class="strip">{render_tile(evaluation.example, "The query", "query")}</div>'
    for result in evaluation.results:
        tiles, hit_count = "", 0
        for rank, index in enumerate(result.example.top, 1):
            hit_count += (is_hit := labels[index] == labels[evaluation.example])
            tiles += render_tile(index, f"{rank}. {labels[index]}", "relevant" if is_hit else "irrelevant")
        score = f'<span class="note">{hit_count} of {len(result.example.top)} relevant</span>'
        html += f'<h3>{escape_html(result.name)} {score}</h3><div class="strip">{tiles}</div>'
    return html

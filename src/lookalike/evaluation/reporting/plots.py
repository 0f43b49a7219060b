"""The report's plots, as SVG. A method has the same color in all of them."""

import io
import itertools
import math
import warnings
from collections.abc import Iterable, Sequence
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import PowerNorm
from matplotlib.figure import Figure

from lookalike.evaluation.metrics import RECALL_LEVELS, Scores
from lookalike.evaluation.reporting import tables
from lookalike.evaluation.reporting.tables import METRICS
from lookalike.evaluation.results import Evaluation
from lookalike.images.picture import Picture
from lookalike.methods import chain
from lookalike.methods.thesis.features import Mcn, StationaryMethod
from lookalike.text import escape_unprintable

MAX_PLOTTED_CLASSES = 120  # bars in the plot; the table has them all
_MAX_PLOTTED_CHAINS = 8
_COLORS = ("#0072b2", "#e69f00", "#009e73", "#d55e00", "#8d5fd3", "#30343b", "#56b4e9", "#cc79a7", "#8a7a00")
_MARKERS = "osx^v+D<>*"
_STYLE: Any = {
    "font.family": "sans-serif",
    "font.sans-serif": ["Arial", "Helvetica", "Liberation Sans", "DejaVu Sans"],
    "font.size": 9,
    "text.parse_math": False,
    "text.usetex": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "lookalike",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#9a9a9a",
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.titlesize": 10,
    "axes.titleweight": "bold",
    "axes.titlelocation": "left",
    "grid.color": "#e8e8e8",
    "xtick.color": "#555555",
    "ytick.color": "#555555",
    "legend.frameon": False,
    "axes.titlepad": 9,
    "lines.linewidth": 1.3,
    "lines.markersize": 5.5,
    "lines.markerfacecolor": "none",  # so that coinciding markers stay visible
    "figure.constrained_layout.use": True,
}


def render_plots(evaluation: Evaluation) -> dict[str, bytes]:
    """Return each plot's SVG by name."""
    svgs, plotter = {}, _Plotter(evaluation)
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # The SVG viewer supplies the fonts.
        figures = {metric: plotter.plot_means([metric], (5.4, 3.3)) for metric in METRICS}
        figures["random"] = plotter.plot_means(METRICS, (11, 3), tables.RANDOM_SAMPLE_SIZES[0])
        figures |= {"curve": plotter.plot_curve(), "classes": plotter.plot_classes()}
        figures |= {"query": plotter.plot_example(), "transitions": _plot_transitions(evaluation)}
        if len(evaluation.results) > 1 and len(evaluation.queries) > 1:
            figures["differences"] = plotter.plot_differences()
        for name, figure in figures.items():
            figure.savefig(svg := io.BytesIO(), format="svg", metadata={"Date": None})
            svgs[name] = svg.getvalue()
    return svgs


def _truncate_label(text: str, limit: int = 36) -> str:
    text = escape_unprintable(text)
    return text if len(text) <= limit else f"{text[: limit // 2]}…{text[1 - limit // 2 :]}"


class _Plotter:
    """Plots with a series for each result. Results of one method share a color; a reranked one is dashed."""

    def __init__(self, evaluation: Evaluation) -> None:
        self._evaluation, self._results = evaluation, evaluation.results
        self._names = [_truncate_label(result.name) for result in self._results]
        self._styles: list[dict[str, Any]] = []
        groups = itertools.groupby(self._results, lambda result: result.methods)
        for (_, group), color, marker in zip(groups, itertools.cycle(_COLORS), itertools.cycle(_MARKERS)):
            for _, linestyle in zip(group, ("-", "--"), strict=False):
                self._styles.append({"color": color, "marker": marker, "linestyle": linestyle})

    def _add_legend(self, figure: Figure, handles: Sequence[Any], side: str = "lower") -> Figure:
        """Add a legend in as few rows as fit, and make `figure` taller by its height."""
        inches = sorted((0.6 + 0.062 * len(name) for name in self._names), reverse=True)
        row_count = math.ceil(len(inches) / (int(sum(np.cumsum(inches) < figure.get_figwidth())) or 1))
        figure.set_figheight(figure.get_figheight() + 0.2 * row_count)
        options: Any = {"loc": f"outside {side} center", "ncols": math.ceil(len(inches) / row_count)}
        figure.legend(handles, self._names, columnspacing=1.3, handlelength=2.4, **options)
        return figure

    def _draw_lines(self, axes: Axes, series: Iterable[Any], **options: Any) -> list[Any]:
        pairs = zip(series, self._styles, strict=True)
        return [axes.plot(*points, clip_on=False, **style, **options)[0] for points, style in pairs]

    def _draw_by_cutoff(self, axes: Axes, metric: str, scores: Iterable[Scores]) -> list[Any]:
        axes.set(xlabel="Results, n", ylabel=f"{metric.title()}, %", title=f"{metric.title()} at n")
        axes.locator_params("x", integer=True)
        means = (getattr(result_scores, metric).mean(axis=0) for result_scores in scores)
        return self._draw_lines(axes, ((self._evaluation.cutoffs, mean) for mean in means))

    def _draw_precision_recall(self, axes: Axes, title: str, series: Iterable[Any]) -> list[Any]:
        axes.set(xlabel="Recall, %", ylabel="Precision, %", xlim=(0, 100), ylim=(0, 100), title=title)
        return self._draw_lines(axes, series, markevery=0.12)

    def plot_means(self, metrics: Sequence[str], size: Any, query_count: int | None = None) -> Figure:
        """Plot each of `metrics` by cut-off, averaged over the first `query_count` queries."""
        figure, scores = Figure(size), [result.scores[:query_count] for result in self._results]
        for axes, metric in zip(figure.subplots(1, len(metrics), squeeze=False)[0], metrics, strict=True):
            lines = self._draw_by_cutoff(axes, metric, scores)
        return self._add_legend(figure, lines)

    def plot_curve(self) -> Figure:
        figure, title = Figure((5.4, 3.3)), "Interpolated precision against recall"
        series = [(RECALL_LEVELS, result.scores.curve.mean(axis=0)) for result in self._results]
        return self._add_legend(figure, self._draw_precision_recall(figure.subplots(), title, series))

    def plot_example(self) -> Figure:
        evaluation, examples = self._evaluation, [result.example for result in self._results]
        labels = evaluation.dataset.labels
        relevant_count = labels.count(labels[evaluation.example]) - (not evaluation.includes_query)
        pairs = [(np.arange(1, len(example.ranks) + 1), example.ranks) for example in examples]
        series = [(100 * hits / relevant_count, 100 * hits / ranks) for hits, ranks in pairs]
        left, right = (figure := Figure((11, 3.2))).subplots(1, 2)
        self._draw_by_cutoff(right, "precision", [example.scores for example in examples])
        return self._add_legend(figure, self._draw_precision_recall(left, "Precision against recall", series))

    def plot_classes(self) -> Figure:
        """Plot precision beside recall, as in the thesis. Horizontal bars keep the class names readable."""
        count = len(self._results)
        rows = list(itertools.islice(tables.tabulate_classes(self._evaluation), MAX_PLOTTED_CLASSES * count))
        names, thickness = [_truncate_label(row["class"], 28) for row in rows[::count]], 0.82 / count
        figure = Figure((11, 0.9 + len(names) * max(0.2, 0.065 * (count + 1))))
        for axes, metric in zip(figure.subplots(1, 2), METRICS, strict=False):
            for index, style in enumerate(self._styles):
                centers = np.arange(len(names)) + (index - (count - 1) / 2) * thickness
                values = [row[metric] for row in rows[index::count]]
                alpha = 1 if style["linestyle"] == "-" else 0.5
                axes.barh(centers, values, thickness * 0.9, color=style["color"], alpha=alpha)
            axes.set(xlim=(0, None), title=f"{metric.title()} at {rows[0]['n']}, %")
            axes.tick_params("x", labeltop=len(names) > 20)
            axes.grid(False, axis="y")
            _label_rows(axes, names)
        return self._add_legend(figure, axes.containers, "upper")

    def plot_differences(self) -> Figure:
        best = tables.get_best_result(self._evaluation)
        others = [index for index, result in enumerate(self._results) if result is not best]
        figure = Figure((11, 0.9 + 0.28 * len(others)))
        for axes, metric in zip(figure.subplots(1, 2, sharey=True), ("mean_precision", "map"), strict=True):
            for row, index in enumerate(others):
                difference, low, _ = tables.compare_results(self._results[index], best)[metric]
                margin = 0 if low is None else difference - low
                axes.errorbar(difference, row, xerr=margin, ms=5, capsize=3, **self._styles[index])
            axes.axvline(0, color="#555555", linewidth=1)
            axes.set(title=tables.format_header(metric), xlabel=f"Points from {_truncate_label(best.name)}")
            _label_rows(axes, [self._names[index] for index in others])
        return figure


def _label_rows(axes: Axes, names: Sequence[str]) -> None:
    axes.set(yticks=range(len(names)), yticklabels=names, ylim=(len(names) - 0.5, -0.5))
    axes.tick_params("y", length=0)


def _plot_transitions(evaluation: Evaluation) -> Figure:
    """Plot a row for each Markov chain of the example query: its transition matrices, product and π."""
    methods = [m for result in evaluation.results for m in result.methods if isinstance(m, StationaryMethod)]
    picture = Picture(evaluation.dataset.files[evaluation.example])
    chains = [
        (method, steps, matrices)
        for method in dict.fromkeys(methods or [Mcn()])
        for steps, matrices in zip(method.list_chains(), method.compute_transitions(picture), strict=True)
    ][:_MAX_PLOTTED_CHAINS]
    columns = max(3, *(len(steps) for _, steps, _ in chains)) + 1
    figure = Figure((11, 0.2 + 8.2 / columns * len(chains)))
    grid = figure.subplots(len(chains), columns + 1, squeeze=False, width_ratios=[1] * columns + [1.3])
    for row, (method, steps, matrices) in zip(grid, chains, strict=True):
        product = chain.product(matrices)
        titles = [f"{channel.upper()}, {levels} levels" for channel, levels in steps]
        product_panel = [(row[-2], "Product", product)] if len(steps) > 1 else []
        for axes, title, matrix in [*zip(row, titles, matrices, strict=False), *product_panel]:
            image = axes.imshow(matrix, cmap="magma_r", norm=PowerNorm(0.5, 0, 1), interpolation="none")
            axes.set(xticks=[0, len(matrix) - 1], yticks=[0, len(matrix) - 1])
            axes.set_title(title, fontweight="normal", fontsize=9)
            axes.spines[:].set_visible(True)
            axes.grid(False)
        for axes in row[:-1]:
            axes.axis(axes.has_data())
        row[0].set_ylabel(_truncate_label(method.spec, 24), fontweight="bold", fontsize=10)
        row[-1].bar(range(len(product)), chain.stationary(product, method.terms), color=_COLORS[0])
        row[-1].set_title("π", fontweight="normal", fontsize=9)
        row[-1].grid(False, axis="x")
    label, height = "Probability of a transition from the row's level to the column's", 0.1 / len(chains)
    figure.colorbar(image, ax=grid, location="bottom", fraction=height, aspect=45, pad=0.02, label=label)
    return figure

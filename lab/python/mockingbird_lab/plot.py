"""The plot of each rival's curve beside our levels."""

from pathlib import Path

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator, PercentFormatter

from mockingbird_lab import plan
from mockingbird_lab.results import Dataset, Results

# Okabe and Ito's colours, which colour-blind readers can tell apart.
_OURS = "#0072B2"
_COLOURS = ("#CC79A7", "#000000", "#D55E00", "#009E73", "#E69F00", "#777777")
# Open shapes of different sizes, so that one never hides another.
_MARKERS = (("x", 7), ("s", 8), ("D", 6), ("^", 8), ("+", 9), ("v", 7))


def draw(results: Results, path: Path) -> None:
    figure = Figure(figsize=(10, 8.5), layout="constrained")
    for dataset, pair in zip(plan.DATASETS, figure.subplots(2, 2, sharey=True), strict=True):
        for axes, cost in zip(pair, ("extra_cells", "extra_time"), strict=True):
            _panel(axes, results, dataset, cost)
        pair[0].set_ylabel(f"{dataset.name}: site named by the best attacker")
    handles, labels = figure.axes[0].get_legend_handles_labels()
    figure.legend(handles, labels, loc="outside upper center", ncols=4, frameon=False)
    # The same results give the same file.
    with matplotlib.rc_context({"svg.hashsalt": "", "svg.fonttype": "none"}):
        figure.savefig(path, metadata={"Date": None})


def _panel(axes: Axes, results: Results, dataset: Dataset, cost: str) -> None:
    def curve(name: str) -> list[tuple[float, float, str]]:
        found = {one: results.best(plan.contender(dataset, name, one)) for one in plan.LEVELS}
        return [(getattr(best, cost), best.accuracy, one) for one, best in found.items() if best]

    def line(name: str) -> list[list[float]]:
        points = sorted(curve(name))
        return [[x for x, _, _ in points], [y for _, y, _ in points]]

    axes.plot(*line("flock"), "o-", color=_OURS, markersize=5, linewidth=2, label="Mockingbird")
    for x, y, level in curve("flock"):
        axes.annotate(
            level, (x, y), xytext=(0, -15), textcoords="offset points", color=_OURS, ha="center"
        )
    styles = zip(plan.RIVALS.items(), _COLOURS, _MARKERS, strict=True)
    for (name, label), colour, (marker, size) in styles:
        axes.plot(
            *line(name),
            label=label,
            color=colour,
            marker=marker,
            markersize=size,
            markerfacecolor="none",
            linewidth=0.7,
        )
    axes.set(xlabel=cost.replace("_", " ").capitalize(), yscale="log", ylim=(0.025, 1))
    axes.set_yticks([0.03, 0.05, 0.1, 0.2, 0.3, 0.5, 1])
    axes.yaxis.set_minor_locator(NullLocator())
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(PercentFormatter(1, decimals=0))
    axes.grid(color="#e8e8e8")
    axes.spines[["top", "right"]].set_visible(False)

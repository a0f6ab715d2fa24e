"""The plot of each defense's cost against its best attack."""

from collections.abc import Iterable
from pathlib import Path

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from mockingbird_lab import plan
from mockingbird_lab.results import Result, Results, Row

# Okabe and Ito's colours, which colour-blind readers can tell apart.
_RIVALS = {
    "none": ("No defense", "#777777", "X"),
    "paper": ("paper", "#CC79A7", "P"),
    "oracle": ("paper, oracle", "#CC79A7", "*"),
    "wtf-pad": ("WTF-PAD", "#E69F00", "^"),
    "walkie-talkie": ("Walkie-Talkie (simulated half duplex)", "#56B4E9", "v"),
    "front": ("FRONT", "#009E73", "s"),
    "regulator": ("RegulaTor", "#D55E00", "D"),
    "tamaraw": ("Tamaraw", "#000000", "h"),
}
_OURS = "#0072B2"


def draw(results: Results, path: Path) -> None:
    figure = Figure(figsize=(10, 5.2), layout="constrained")
    by_cells, by_time = figure.subplots(1, 2, sharey=True)
    others = [plan.UNDEFENDED, *plan.DEPLOYED, plan.ORACLES[0], *plan.RIVALS, *plan.SWEEPS]

    def finished(rows: Iterable[Row]) -> list[Result]:
        return [best for row in rows if (best := results.best(row))]

    for axes, cost in [(by_cells, "extra_cells"), (by_time, "extra_time")]:
        for spec, label, line in [
            (plan.DEFAULT.spec, "flock: light, balanced, strong", "-"),
            (plan.LEAST_FLATTERING.spec, "flock, causal replay and idle rule", "--"),
        ]:
            levels = finished(row for row in plan.LEVELS if row.spec == spec)
            _series(axes, cost, levels, label, _OURS, "o", line)
        for defense, (label, colour, marker) in _RIVALS.items():
            settings = finished(row for row in others if row.defense == defense)
            _series(axes, cost, settings, label, colour, marker, "none")
        for defense in ("regulator", "tamaraw"):
            label, colour, marker = _RIVALS[defense]
            causal = finished(row for row in plan.CAUSAL_RIVALS if row.defense == defense)
            _series(axes, cost, causal, f"{label}, causal replay", colour, marker, "none")
        axes.set(xlabel=cost.replace("_", " ").capitalize(), ylim=(0, 1))
        axes.xaxis.set_major_formatter(PercentFormatter(1))
        axes.grid(color="#e8e8e8")
        axes.spines[["top", "right"]].set_visible(False)
    by_cells.set_ylabel("Site named by the best attack run, with 95% interval")
    by_cells.yaxis.set_major_formatter(PercentFormatter(1))
    handles, labels = by_cells.get_legend_handles_labels()
    figure.legend(handles, labels, loc="outside lower center", ncols=4, frameon=False)
    # The same results give the same file.
    with matplotlib.rc_context({"svg.hashsalt": "", "svg.fonttype": "none"}):
        figure.savefig(path, metadata={"Date": None})


def _series(
    axes: Axes, cost: str, points: list[Result], label: str, colour: str, marker: str, line: str
) -> None:
    if points:
        axes.errorbar(
            [getattr(point, cost) for point in points],
            [point.accuracy for point in points],
            [[abs(point.interval[end] - point.accuracy) for point in points] for end in (0, 1)],
            label=label,
            color=colour,
            marker=marker,
            markerfacecolor="white" if "causal" in label else colour,
            linestyle=line,
            elinewidth=0.8,
        )

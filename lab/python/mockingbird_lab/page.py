"""Writes the tables and the plot, and puts them between the markers of a page."""

import re
from pathlib import Path

from mockingbird_lab import plot
from mockingbird_lab.plan import PLAN
from mockingbird_lab.results import LabError, Results
from mockingbird_lab.tables import NOT_RUN, TABLES

PLOT = "evaluation.svg"


def write(results: Results, page: Path | None) -> Path:
    """Returns the file with all the tables."""
    blocks = {"run": _extent(results)}
    blocks |= {name: table(results) for name, table in TABLES.items()}
    path = results.folder / "tables.md"
    sections = (f"## {name}\n\n{block}\n\n" for name, block in blocks.items())
    path.write_text(f"{''.join(sections)}![Cost against the best attack]({PLOT})\n", "utf-8")
    plot.draw(results, results.folder / PLOT)
    if page:
        page.write_text(refreshed(page.read_text("utf-8"), blocks), "utf-8")
        plot.draw(results, page.with_name(PLOT))
    return path


def refreshed(text: str, blocks: dict[str, str]) -> str:
    """Replaces what stands between each `<!-- NAME -->` and `<!-- end -->`."""

    def block(marked: re.Match[str]) -> str:
        name = marked[1]
        if name not in blocks:
            raise LabError(f"the page asks for `{name}`, but there are only {', '.join(blocks)}")
        return f"<!-- {name} -->\n\n{blocks[name]}\n\n<!-- end -->"

    text, count = re.subn(r"<!-- (\w+) -->.*?<!-- end -->", block, text, flags=re.DOTALL)
    if count == 0:
        raise LabError("the page has no pair of markers, such as <!-- leading --> and <!-- end -->")
    return text


def _extent(results: Results) -> str:
    cells = {(row, attack) for row, attacks in PLAN for attack in attacks}
    finished = [(cell[1], result) for cell in cells if (result := results.get(*cell))]
    minutes = sum(result.cpu_seconds for _, result in finished) / 60
    deep = sum(result.cpu_seconds for name, result in finished if name in ("df", "rf")) / 60
    missing = f" A {NOT_RUN} is not run." if len(finished) < len(cells) else ""
    return (
        f"The tables hold {len(finished)} of the {len(cells)} cells. With the tuning they took "
        f"{minutes:.0f} minutes of CPU, of which DF and RF had {deep:.0f}.{missing}"
    )

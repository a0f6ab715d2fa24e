"""The evaluation's tables, in Markdown. Figures are in percent, and the paper's are in brackets."""

from collections.abc import Callable, Iterable, Mapping, Sequence

from mockingbird_lab import plan, published
from mockingbird_lab.results import ATTACKERS, Dataset, Result, Results, Row

NOT_RUN = "·"
ATTACK_NAMES = {
    "lookup": "Lookup",
    "decisions": "Decisions",
    "forest": "k-FP",
    "windows": "Windows",
    "burst_network": "Burst network",
    "cumul": "CUMUL",
    "knn": "k-NN",
    "awf": "AWF",
    "df": "DF",
    "rf": "RF",
    "surrogate": "Target network",
}


def leading(results: Results) -> str:
    def figures(row: Row) -> list[str]:
        best = results.best(row)
        costs = [_percent(best.extra_cells), _percent(best.extra_time)] if best else [NOT_RUN] * 2
        return [f"**{_with_margin(best)}**", *costs]

    heads = ["Site named", "Extra cells", "Extra time"]
    return _by_dataset(
        [*heads, f"In sessions: {heads[0].lower()}", *heads[1:]],
        lambda dataset: (
            [_name(row), *figures(row), *figures(plan.in_sessions(row))]
            for row in plan.leading(dataset)
        ),
    )


def curves(results: Results) -> str:
    """Each rival at each level's cost. One that beats that level on all three counts is bold."""

    def cell(dataset: Dataset, name: str, level: str) -> str:
        theirs, ours = (
            results.best(plan.contender(dataset, one, level)) for one in (name, "flock")
        )
        if not (theirs and ours):
            return NOT_RUN
        text = (
            f"{100 * theirs.accuracy:.1f} at {_percent(theirs.extra_cells)}, "
            f"{_percent(theirs.extra_time)} (x{ours.accuracy / max(theirs.accuracy, 1e-3):.2f})"
        )
        counts = ("accuracy", "extra_cells", "extra_time")
        wins = all(getattr(theirs, count) < getattr(ours, count) for count in counts)
        return f"**{text}**" if wins else text

    return _by_dataset(
        [f"Tuned to `{level}`" for level in plan.LEVELS],
        lambda dataset: (
            [title, *(cell(dataset, name, level) for level in plan.LEVELS)]
            for name, title in plan.RIVALS.items()
        ),
    )


def exposed(results: Results) -> str:
    def line(row: Row) -> list[str]:
        found = results.audited(row).values()
        five = max((one.five_visits for one in found if one.five_visits is not None), default=None)
        sites = next((one.most_exposed[:3] for one in found), [])
        listed = ", ".join(f"{one['right']} of {one['guesses']} for {one['site']}" for one in sites)
        return [_name(row), _beside(five, None), listed or NOT_RUN]

    heads = ["Five visits", "Right guesses for the most exposed sites"]
    return _by_dataset(heads, lambda dataset: map(line, plan.leading(dataset)))


def attackers(results: Results) -> str:
    attacks = [*ATTACKERS, "rf", "df"]

    def line(row: Row) -> list[str]:
        found = (results.get(row, attack) for attack in attacks)
        return [_name(row), *(f"{100 * one.accuracy:.1f}" if one else "" for one in found)]

    rows = [*plan.leading(plan.WANG14), *plan.DEPLOYED]
    return _table([plan.WANG14.name, *map(ATTACK_NAMES.get, attacks)], map(line, rows))


def settings(results: Results) -> str:
    def line(row: Row) -> list[str]:
        best = results.best(row)
        tuned = f"`{best.defense.removeprefix(f'{row.spec},')}`" if best else NOT_RUN
        return [f"`{row.defense}`", str(row.tuned_to), tuned]

    return _by_dataset(
        ["Tuned to", "Settings"],
        lambda dataset: (
            line(plan.contender(dataset, name, level))
            for name in plan.RIVALS
            for level in plan.LEVELS
        ),
    )


def paper(results: Results) -> str:
    attacks = ["df", "awf", "cumul", "forest", "knn", "burst_network", "lookup"]
    return _beside_the_paper(
        results, [*published.ACCURACY, *plan.DEPLOYED], published.ACCURACY, attacks
    )


def baselines(results: Results) -> str:
    rows = [plan.HALF_DUPLEX, *plan.BASELINES]
    return _beside_the_paper(results, rows, published.BASELINE, ["surrogate", "df", "cumul"])


def top_k(results: Results) -> str:
    def line(row: Row) -> list[str]:
        attack, best = next(iter(results.attacks_on(row).items()), ("", None))
        theirs = published.TOP_K.get(row, {})
        figures = (_beside(best.top[k - 1] if best else None, theirs.get(k)) for k in range(1, 11))
        return [_name(row), ATTACK_NAMES.get(attack, NOT_RUN), *figures]

    rows = [plan.UNDEFENDED, plan.contender(plan.WANG14, "flock"), *published.TOP_K]
    return _table(["Defense", "Attack", *map(str, range(1, 11))], map(line, rows))


def walks(results: Results) -> str:
    settings = [("alpha", value) for value in plan.ALPHAS] + [("steps", n) for n in plan.STEPS]

    def cell(row: Row) -> str:
        found = results.get(row, "burst_network")
        return f"{_percent(found.accuracy)} at {_percent(found.extra_cells)}" if found else NOT_RUN

    lines = (
        [_name(oracle), *(cell(plan.walk(oracle, *setting)) for setting in settings)]
        for oracle in plan.ORACLES
    )
    return _table(["Defense", *(f"`{key}={value}`" for key, value in settings)], lines)


def leakage(results: Results) -> str:
    found = [results.get(row, "leakage") for row in plan.LEAKAGE]
    families = next((one.leaked_bits for one in found if one), {})
    lines = [
        [family, *(f"{one.leaked_bits[family]:.2f}" if one else NOT_RUN for one in found)]
        for family in families
    ]
    theirs = [
        f"({published.LEAKED_BITS[row]})" if row in published.LEAKED_BITS else ""
        for row in plan.LEAKAGE
    ]
    return _table(["Family", *map(_name, plan.LEAKAGE)], [*lines, ["The paper's most", *theirs]])


TABLES: dict[str, Callable[[Results], str]] = {
    table.__name__: table
    for table in (
        leading, curves, exposed, attackers, settings, paper, top_k, walks, baselines, leakage,
    )
}  # fmt: skip


def _by_dataset(heads: Sequence[str], lines: Callable[[Dataset], Iterable[Sequence[str]]]) -> str:
    return "\n\n".join(_table([one.name, *heads], lines(one)) for one in plan.DATASETS)


def _beside_the_paper(
    results: Results,
    rows: Iterable[Row],
    figures: Mapping[Row, Mapping[str, float]],
    attacks: Sequence[str],
) -> str:
    def line(row: Row) -> list[str]:
        found, theirs = results.attacks_on(row), figures.get(row, {})
        best = next(iter(found.values()), None)
        each = (
            _beside(found[name].accuracy, theirs.get(name)) if name in found else ""
            for name in attacks
        )
        return [
            _name(row),
            _beside(best.extra_cells if best else None, theirs.get("extra_cells")),
            *each,
        ]

    return _table(["Defense", "Extra cells", *map(ATTACK_NAMES.get, attacks)], map(line, rows))


def _name(row: Row) -> str:
    if row.tuned_to:
        return plan.RIVALS[row.defense]
    if row.defense == "flock":
        return f"Mockingbird, `{row.spec.rpartition('=')[2]}`"
    return "No defense" if row.spec == "none" else f"`{row.baseline or row.spec}`"


def _with_margin(result: Result | None) -> str:
    return f"{100 * result.accuracy:.1f} ± {100 * result.margin:.1f}" if result else NOT_RUN


def _beside(ours: float | None, theirs: float | None) -> str:
    return (NOT_RUN if ours is None else _percent(ours)) + (f" ({theirs:g})" if theirs else "")


def _percent(share: float) -> str:
    return str(round(100 * share))


def _table(heads: Sequence[str | None], lines: Iterable[Sequence[str]]) -> str:
    head, *body = (f"| {' | '.join(map(str, line))} |" for line in [heads, *lines])
    return "\n".join([head, "|---" * len(heads) + "|", *body])

"""The evaluation's tables, in Markdown. Figures are in percent, and the paper's are in brackets."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence

from mockingbird_lab import plan, published
from mockingbird_lab.product import ATTACKERS
from mockingbird_lab.results import Result, Results, Row

NOT_RUN = "·"
ATTACK_NAMES = {
    "lookup": "Lookup",
    "decisions": "Decisions",
    "forest": "k-FP",
    "burst_network": "Burst network",
    "cumul": "CUMUL",
    "knn": "k-NN",
    "awf": "AWF",
    "df": "DF",
    "tik_tok": "Tik-Tok",
    "rf": "RF",
    "surrogate": "Target network",
}
_COST_HEADS = ("Delay model", "Extra cells", "Extra time")


def control(results: Results) -> str:
    attacks = [*plan.CHEAP, *plan.CLASSICAL, *plan.DEEP]
    lines = [
        [
            f"{row.attack_from}-{row.dataset.unseen_from - 1}",
            *(_with_margin(results.get(row, attack)) for attack in attacks),
        ]
        for row in (plan.CONTROL, plan.UNDEFENDED)
    ]
    return _table(["Training visits", *map(ATTACK_NAMES.get, attacks)], lines)


def wang14(results: Results) -> str:
    rows = [plan.UNDEFENDED, *plan.LEVELS, *plan.DEPLOYED, plan.ORACLES[0], *plan.RIVALS]
    return _by_attack(results, rows, [*ATTACKERS, *plan.CLASSICAL, *plan.DEEP])


def shadow23(results: Results) -> str:
    return _by_attack(results, plan.SHADOW, [*ATTACKERS, "rf"])


def estimate(results: Results) -> str:
    """Whether any attack beats what `audit` would report by more than its margin of error."""
    lines = []
    for row in [*plan.LEVELS, *(row for row in plan.SHADOW if row.defense == "flock")]:
        found = results.attacks_on(row)
        audit, other = (
            next((name for name in found if (name in ATTACKERS) == in_audit), None)
            for in_audit in (True, False)
        )
        if audit and other:
            lead = found[other].accuracy - found[audit].accuracy
            lines.append(
                [
                    f"{row.dataset.name} {_name(row)}",
                    _with_margin(found.get("decisions")),
                    _with_margin(found[audit], audit),
                    _with_margin(found[other], other),
                    "**yes**" if lead > found[audit].margin else "no",
                ]
            )
    heads = ["Defense", "Decisions alone", "`audit`'s best", "Best other", "Beyond the margin?"]
    return _table(heads, lines)


def sweeps(results: Results) -> str:
    """Every setting of the rivals, with the default's accuracy as a share of each one's."""
    rivals = [*plan.DEPLOYED, *plan.RIVALS, *plan.SWEEPS]
    order = [row.defense for row in rivals]

    def place(row: Row) -> tuple[int, float]:
        best = results.best(row)
        return order.index(row.defense), best.extra_cells if best else math.inf

    def line(row: Row, default: Result | None) -> list[str]:
        best = results.best(row)
        ratio = default.accuracy / best.accuracy if default and best and best.accuracy else None
        return [_name(row), *_cost(best), _best(results, row), f"{ratio:.2f}" if ratio else NOT_RUN]

    lines = [
        line(row, results.best(default))
        for default, rows in [(plan.DEFAULT, rivals), (plan.CAUSAL, plan.CAUSAL_RIVALS)]
        for row in [default, *sorted(rows, key=place)]
    ]
    return _table(["Defense", *_COST_HEADS, "Best attack", "`flock` ÷ this"], lines)


def paper(results: Results) -> str:
    attacks = ["df", "awf", "cumul", "forest", "knn", "burst_network"]
    return _beside_the_paper(results, published.ACCURACY, published.ACCURACY, attacks)


def baselines(results: Results) -> str:
    rows = [plan.HALF_DUPLEX, *plan.BASELINES]
    return _beside_the_paper(results, rows, published.BASELINE, ["surrogate", "df", "cumul"])


def top_k(results: Results) -> str:
    def line(row: Row) -> list[str]:
        attack, best = next(iter(results.attacks_on(row).items()), ("", None))
        theirs = published.TOP_K.get(row, {})
        figures = (_beside(best.top[k - 1] if best else None, theirs.get(k)) for k in range(1, 11))
        return [_name(row), ATTACK_NAMES.get(attack, NOT_RUN), *figures]

    rows = [plan.UNDEFENDED, plan.DEFAULT, plan.LEAST_FLATTERING, *published.TOP_K]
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
        control, wang14, estimate, sweeps, shadow23, paper, top_k, walks, baselines, leakage,
    )
}  # fmt: skip


def _by_attack(results: Results, rows: Iterable[Row], attacks: Sequence[str]) -> str:
    def line(row: Row) -> list[str]:
        best, found = results.best(row), results.attacks_on(row)
        each = (_percent(found[name].accuracy) if name in found else NOT_RUN for name in attacks)
        return [_name(row), *_cost(best), f"**{_with_margin(best)}**" if best else NOT_RUN, *each]

    heads = ["Defense", *_COST_HEADS, "Best", *map(ATTACK_NAMES.get, attacks)]
    return _table(heads, map(line, rows))


def _beside_the_paper(
    results: Results,
    rows: Iterable[Row],
    figures: Mapping[Row, Mapping[str, float]],
    attacks: Sequence[str],
) -> str:
    def line(row: Row) -> list[str]:
        best, found, theirs = results.best(row), results.attacks_on(row), figures.get(row, {})
        each = (
            _beside(found[name].accuracy if name in found else None, theirs.get(name))
            for name in attacks
        )
        return [
            _name(row),
            _beside(best.extra_cells if best else None, theirs.get("extra_cells")),
            *each,
        ]

    return _table(["Defense", "Extra cells", *map(ATTACK_NAMES.get, attacks)], map(line, rows))


def _name(row: Row) -> str:
    return f"`{row.baseline or row.spec}`" + (f" {row.level}" if row.defense == "flock" else "")


def _cost(result: Result | None) -> list[str]:
    if result is None:
        return [NOT_RUN] * len(_COST_HEADS)
    return [result.delay_model, _percent(result.extra_cells), _percent(result.extra_time)]


def _best(results: Results, row: Row) -> str:
    attack, best = next(iter(results.attacks_on(row).items()), (None, None))
    return _with_margin(best, attack)


def _with_margin(result: Result | None, attack: str | None = None) -> str:
    if result is None:
        return NOT_RUN
    by = f", {ATTACK_NAMES[attack]}" if attack else ""
    return f"{100 * result.accuracy:.1f} ± {100 * result.margin:.1f}{by}"


def _beside(ours: float | None, theirs: float | None) -> str:
    return (NOT_RUN if ours is None else _percent(ours)) + (f" ({theirs:g})" if theirs else "")


def _percent(share: float) -> str:
    return str(round(100 * share))


def _table(heads: Sequence[str | None], lines: Iterable[Sequence[str]]) -> str:
    head, *body = (f"| {' | '.join(map(str, line))} |" for line in [heads, *lines])
    return "\n".join([head, "|---" * len(heads) + "|", *body])

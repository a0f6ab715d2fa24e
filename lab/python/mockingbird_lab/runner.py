"""Runs the cells that are not finished yet, in the plan's order."""

from collections.abc import Callable, Iterator, Sequence

from mockingbird_lab.product import ATTACKERS
from mockingbird_lab.results import Result, Results, Row

Task = tuple[Row, Sequence[str]]


def run(
    plan: Sequence[Task],
    results: Results,
    measure: Callable[[Row, Sequence[str]], dict[str, Result]],
    report: Callable[[str], None],
) -> None:
    steps = list(_steps(plan))
    for number, (row, attacks) in enumerate(steps, start=1):
        with results.claim(row, attacks[0]) as claimed:
            missing = [attack for attack in attacks if results.get(row, attack) is None]
            if not (claimed and missing):
                continue
            report(f"[{number}/{len(steps)}] {row}: {', '.join(missing)}")
            for attack, result in measure(row, missing).items():
                results.put(row, attack, result)
                named = f"{result.accuracy:.1%} named, " if result.top else ""
                report(
                    f"  {attack}: {named}{result.extra_cells:.0%} extra cells, "
                    f"{result.extra_time:.0%} extra time ({result.cpu_seconds:.0f} s of CPU)"
                )


def _steps(plan: Sequence[Task]) -> Iterator[Task]:
    """A trial's own attackers share one call. Any other is saved as soon as it ends."""
    for row, attacks in plan:
        if together := [attack for attack in attacks if attack in ATTACKERS]:
            yield row, together
        yield from ((row, [attack]) for attack in attacks if attack not in ATTACKERS)

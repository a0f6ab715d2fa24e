"""Runs the cells that are not finished yet, in the plan's order, one on each core."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, as_completed

from mockingbird_lab.results import ATTACKERS, LabError, Result, Results, Row

Task = tuple[Row, Sequence[str]]


def run(
    plan: Sequence[Task],
    results: Results,
    measure: Callable[[Row, Sequence[str]], dict[str, Result]],
    pool: Executor,
    report: Callable[[str], None],
) -> None:
    """A cell that fails does not stop the others."""
    steps = {pool.submit(measure, *step): step[0] for step in _steps(plan, results)}
    failures = []
    for number, step in enumerate(as_completed(steps), start=1):
        row = steps[step]
        if failure := step.exception():
            failures.append(f"{row}: {failure}")
            report(f"[{number}/{len(steps)}] {failures[-1]}")
            continue
        for attack, result in step.result().items():
            results.put(row, attack, result)
            named = f"{result.accuracy:.1%} named, " if result.top else ""
            report(
                f"[{number}/{len(steps)}] {row}: {attack}: {named}{result.extra_cells:.0%} extra "
                f"cells, {result.extra_time:.0%} extra time ({result.cpu_seconds:.0f} s of CPU)"
            )
    if failures:
        raise LabError(f"{len(failures)} of {len(steps)} steps failed, first {failures[0]}")


def _steps(plan: Sequence[Task], results: Results) -> Iterator[Task]:
    """A trial's own attackers share one call. Any other is saved as soon as it ends."""
    for row, attacks in plan:
        missing = [attack for attack in attacks if results.get(row, attack) is None]
        if together := [attack for attack in missing if attack in ATTACKERS]:
            yield row, together
        yield from ((row, [attack]) for attack in missing if attack not in ATTACKERS)

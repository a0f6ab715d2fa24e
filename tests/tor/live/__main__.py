"""Runs the parts of the live benchmark, and prints its tables. `live.sh` starts it."""

import argparse
import math
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import product
from pathlib import Path

import attack
import cost
from user import Setup

Measurement = Callable[[Setup, Path], cost.Rows]
PARTS = ["idle", "video", "pages", "download", "attack"]
LEVELS = ["balanced", "fast"]
# So that browsers do not start, or load their first pages, all at once.
STAGGER_SECONDS = 2.2


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="tests/tor/live.sh")
    parser.add_argument("folder", type=Path, help="keeps the traces, captures and logs")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--levels", nargs="+", choices=LEVELS, default=LEVELS)
    parser.add_argument("--other", type=Path, metavar="DIR", help="a directory to measure too")
    parser.add_argument("--short", action="store_true", help="four pages and two idle minutes")
    parser.add_argument("--check", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.other and not (arguments.other / "public/v1/bundle").is_file():
        parser.error(f"{arguments.other} has no bundle")
    return arguments


def at_level(level: str) -> Setup:
    return Setup(level, f"--level {level}")


def with_bundle_of(directory: Path) -> Setup:
    files = f"--trust {directory}/trust.toml --bundle {directory}/public/v1/bundle"
    return Setup("other", f"{files} --level balanced")


def side_by_side(jobs: Sequence[Callable[[], None]]) -> None:
    with ThreadPoolExecutor(len(jobs) + 1) as threads:
        running = []
        for job in jobs:
            running.append(threads.submit(job))
            time.sleep(STAGGER_SECONDS)
        for started in running:
            started.result()


def print_table(figures: dict[str, cost.Rows]) -> None:
    print(f"| | {' | '.join(figures)} |\n|---{'|---' * len(figures)}|")
    for row in sorted({row for rows in figures.values() for row in rows}):
        plain, *others = (rows.get(row, math.nan) for rows in figures.values())
        cells = (f"{figure:.1f} ({figure / (plain or math.nan):.2f})" for figure in others)
        print(f"| {row} | {plain:.1f} | {' | '.join(cells)} |", flush=True)


def measure_cost(setups: list[Setup], parts: list[str], records: Path, short: bool) -> None:
    figures: dict[str, cost.Rows] = {setup.name: {} for setup in setups}

    def in_turn(measurements: list[Measurement], setup: Setup) -> None:
        for measure in measurements:
            figures[setup.name] |= measure(setup, records)

    def chosen(**measurements: Measurement) -> list[Measurement]:
        return [measure for part, measure in measurements.items() if part in parts]

    idle = partial(cost.idle, short=short)
    queues = [
        chosen(idle=partial(idle, learned=False, tabs=False)),
        chosen(idle=partial(idle, learned=True, tabs=False)),
        chosen(video=cost.video, idle=partial(idle, learned=False, tabs=True)),
        chosen(idle=partial(idle, learned=True, tabs=True)),
        chosen(pages=partial(cost.pages, short=short)),
    ]
    try:
        side_by_side([partial(in_turn, *job) for job in product(filter(None, queues), setups)])
        # One at a time, since each keeps the relays busy.
        for setup in setups:
            in_turn(chosen(download=cost.download), setup)
    finally:
        # A failure need not cost the other figures.
        print_table(figures)


def measure_exposure(setup: Setup, traces: Path, records: Path) -> None:
    side_by_side([partial(attack.capture_visits, setup, records, n) for n in range(attack.VISITS)])
    attack.replay_visits(traces, records)
    print("\n| Site named | Timing forest | Burst network |\n|---|---|---|")
    sets = {"Plain tor": traces, "Replay": records / "replay", "Live": records / "live"}
    for name, folder in sets.items():
        print(f"| {name} | {attack.site_named(folder)} |", flush=True)


def main() -> None:
    arguments = parse_arguments()
    if arguments.check:
        return
    records = arguments.folder / "records"
    setups = [Setup("plain", None), *map(at_level, arguments.levels)]
    if arguments.other:
        setups.append(with_bundle_of(arguments.other.resolve()))
    if set(arguments.parts) != {"attack"}:
        measure_cost(setups, arguments.parts, records, arguments.short)
    if "attack" in arguments.parts:
        measure_exposure(at_level("balanced"), arguments.folder / "traces", records)


main()

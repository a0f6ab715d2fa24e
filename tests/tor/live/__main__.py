"""Runs the parts of the live benchmark, and prints its tables. `live.sh` starts it."""

import argparse
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import product
from pathlib import Path
from typing import TypeVar

import attack
import cost
from user import Setup

T = TypeVar("T")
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


def side_by_side(jobs: Sequence[Callable[[], T]]) -> list[T]:
    with ThreadPoolExecutor(len(jobs) + 1) as threads:
        running = []
        for job in jobs:
            running.append(threads.submit(job))
            time.sleep(STAGGER_SECONDS)
        return [job.result() for job in running]


def print_rows(results: list[cost.Rows], setups: int) -> None:
    """The results come measurement by measurement, each with plain tor's first."""
    for first in range(0, len(results), setups):
        plain, *others = results[first : first + setups]
        for row, base in plain.items():
            ratios = (f" ({rows[row] / base:.2f})" if base else "" for rows in others)
            cells = (f"{rows[row]:.1f}{ratio}" for rows, ratio in zip(others, ratios, strict=True))
            print(f"| {row} | {base:.1f} | {' | '.join(cells)} |", flush=True)


def measure_cost(setups: list[Setup], parts: list[str], records: Path, short: bool) -> None:
    light: list[Callable[[Setup, Path], cost.Rows]] = []
    if "idle" in parts:
        for tabs, learned in product([True, False], [False, True]):
            light.append(partial(cost.idle, short=short, tabs=tabs, learned=learned))
    if "video" in parts:
        light.append(cost.video)
    if "pages" in parts:
        light.append(partial(cost.pages, short=short))
    print(f"| | {' | '.join(setup.name for setup in setups)} |\n|---{'|---' * len(setups)}|")
    jobs = [partial(measure, setup, records) for measure in light for setup in setups]
    print_rows(side_by_side(jobs), len(setups))
    if "download" in parts:
        # One at a time, since each keeps the relays busy.
        print_rows([cost.download(setup, records) for setup in setups], len(setups))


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

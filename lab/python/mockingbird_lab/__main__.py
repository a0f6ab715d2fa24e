"""Publishes bundles, runs trials, trains attacks, and writes the evaluation's tables and plot."""

import argparse
import multiprocessing
import os
import re
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from mockingbird_lab import page
from mockingbird_lab.attacks.training import Effort
from mockingbird_lab.measure import Bench, cpu_seconds
from mockingbird_lab.plan import EPOCHS, PLAN, REPEATS, SHADOW23, WANG14
from mockingbird_lab.product import Product
from mockingbird_lab.results import LabError, Results
from mockingbird_lab.runner import run


def main(words: list[str] | None = None) -> None:
    try:
        _evaluate(_parser().parse_args(words))
    except (LabError, OSError) as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit("interrupted; the same command resumes")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("python -m mockingbird_lab", description=__doc__)
    add = parser.add_argument
    add("--wang14", type=Path, metavar="PATH", help="the traces, as a folder or an archive")
    add("--shadow23", type=Path, metavar="PATH", help="likewise; a set not given is not run")
    add("--work", type=Path, metavar="DIR", required=True, help="keeps bundles and finished cells")
    add("--seed", type=_seed, default=1, metavar="N", help="default: 1")
    add("--mockingbird", default="mockingbird", metavar="FILE", help="default: the one on PATH")
    add("--only", type=_pattern, default="", metavar="REGEX", help="cells, as progress names them")
    add("--page", type=Path, metavar="FILE", help="refresh this page's tables and plot as well")
    return parser


def _seed(text: str) -> int:
    if not text.isdecimal() or int(text) >= 2**64:
        raise argparse.ArgumentTypeError("expected a whole number of up to 64 bits")
    return int(text)


def _pattern(text: str) -> re.Pattern[str]:
    try:
        return re.compile(text)
    except re.error as error:
        raise argparse.ArgumentTypeError(f"not a regular expression: {error}") from error


def _evaluate(arguments: argparse.Namespace) -> None:
    given = {WANG14: arguments.wang14, SHADOW23: arguments.shadow23}
    sources = {dataset: path for dataset, path in given.items() if path}
    for path in [*sources.values(), arguments.page]:
        if path and not path.exists():
            raise LabError(f"{path} does not exist")
    work = arguments.work / f"seed-{arguments.seed}"
    results = Results(work / "cells")
    if not sources and not results.folder.exists():
        raise LabError(f"{work} has no results yet; give --wang14 or --shadow23")
    results.folder.mkdir(parents=True, exist_ok=True)

    plan = [
        (row, [attack for attack in attacks if arguments.only.search(f"{row}: {attack}")])
        for row, attacks in PLAN
        if row.dataset in sources
    ]
    if sources and not any(attacks for _, attacks in plan):
        raise LabError("there are no such cells; check --only and the sets given")
    product = Product(arguments.mockingbird, work, sources, REPEATS, arguments.seed)
    for dataset in sources:
        started = cpu_seconds()
        product.published(dataset)
        _progress(f"{dataset.name} has its bundle ({cpu_seconds() - started:.0f} s of CPU)")

    # Each worker has one core. A fresh process reads this, and a forked one could not use a GPU.
    os.environ["OMP_NUM_THREADS"] = "1"
    pool = ProcessPoolExecutor(mp_context=multiprocessing.get_context("spawn"))
    try:
        run(plan, results, Bench(product, Effort(EPOCHS, arguments.seed)).measure, pool, _progress)
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
        print(page.write(results, arguments.page))


def _progress(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


if __name__ == "__main__":
    main()

"""Publishes bundles, runs trials, trains attacks, and writes the evaluation's tables and plot."""

import argparse
import re
import sys
from pathlib import Path

from mockingbird_lab import page
from mockingbird_lab.attacks.training import Effort
from mockingbird_lab.measure import Bench
from mockingbird_lab.plan import SETTINGS, SHADOW23, WANG14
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
    add("setting", choices=SETTINGS, help="quick takes minutes, and full takes hours")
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
    results = Results(arguments.work / f"{arguments.setting}-seed-{arguments.seed}")
    if not sources and not results.folder.exists():
        raise LabError(f"{results.folder} has no results yet; give --wang14 or --shadow23")
    results.folder.mkdir(parents=True, exist_ok=True)

    setting = SETTINGS[arguments.setting]
    plan = [
        (row, [attack for attack in attacks if arguments.only.search(f"{row}: {attack}")])
        for row, attacks in setting.plan
        if row.dataset in sources
    ]
    if sources and not any(attacks for _, attacks in plan):
        raise LabError(f"{arguments.setting} has no such cells; check --only and the sets given")
    product = Product(arguments.mockingbird, arguments.work, sources, _detail)
    bench = Bench(product, setting.repeats, Effort(setting.epochs, arguments.seed, _detail))
    try:
        run(plan, results, bench.measure, _progress)
    except KeyboardInterrupt:
        print(page.write(results, setting, arguments.page))
        raise
    print(page.write(results, setting, arguments.page))


def _progress(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def _detail(message: str) -> None:
    _progress(f"    {message}")


if __name__ == "__main__":
    main()

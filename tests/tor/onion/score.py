"""Retrains the attackers on each padding's visits: `score.py VISITS --bundle FILE --trust FILE`.

The visits are cut into folds, so that each is scored once, by attackers that have not seen it.
"""

import json
import math
import shutil
import subprocess
import sys
import tempfile
from collections import Counter, defaultdict
from pathlib import Path

FOLDS = 5
# The lookup needs a bundle that lists the sites.
ATTACKERS = "forest,windows,burst_network"
UNSEEN_FROM = 1_000_000

Visits = dict[str, list[Path]]


def read(folder: Path) -> dict[str, Visits]:
    """Each padding's good visits by site, from files named `SITE.PADDING.ADDRESS.onion-N`."""
    paddings: dict[str, Visits] = defaultdict(lambda: defaultdict(list))
    good = (path for path in folder.glob("*.onion-*") if path.suffix != ".failed")
    for path in sorted(good, key=lambda path: int(path.name.rpartition("-")[2])):
        site, padding, *_ = path.name.split(".")
        paddings[padding][site].append(path)
    return paddings


def named(visits: Visits, fold: int, bundle: list[str]) -> Counter[str]:
    """How many of the fold's visits each attacker names, and their number under `scored`."""
    with tempfile.TemporaryDirectory() as folder:
        for site, paths in visits.items():
            for number, path in enumerate(paths):
                unseen = UNSEEN_FROM * (number % FOLDS == fold)
                shutil.copy(path, Path(folder, f"{site}.example-{number + unseen}"))
        options = f"--quiet --defense none --attackers {ATTACKERS} --unseen-from {UNSEEN_FROM}"
        command = ["mockingbird", "trial", folder, *bundle, *options.split()]
        trial = json.loads(subprocess.check_output(command))
    attacks = trial["attacks"].items()
    hits = {name: round(attack["top"][0] * trial["unseen"]) for name, attack in attacks}
    return Counter({**hits, "scored": trial["unseen"]})


def interval(hits: int, scored: int) -> str:
    """The share, with Wilson's 95% interval."""
    z = 1.96
    middle, spread = hits + z * z / 2, z * math.sqrt(hits * (1 - hits / scored) + z * z / 4)
    low, high = ((middle + sign * spread) / (scored + z * z) for sign in (-1, 1))
    return f"{hits / scored:.0%} ({low:.0%} to {high:.0%})"


def cells(visits: Visits) -> float:
    """In one visit to each site."""

    def of(path: Path) -> int:
        return path.read_bytes().count(b"\n")

    return sum(sum(map(of, paths)) / len(paths) for paths in visits.values())


def main() -> None:
    paddings = read(Path(sys.argv[1]))
    for padding, visits in sorted(paddings.items()):
        hits = sum((named(visits, fold, sys.argv[2:]) for fold in range(FOLDS)), Counter[str]())
        shares = (f"{name} {interval(hits[name], hits['scored'])}" for name in ATTACKERS.split(","))
        extra = cells(visits) / cells(paddings["plain"]) - 1
        print(f"{padding}: {hits['scored']} visits, {extra:+.0%} cells, {', '.join(shares)}")


if __name__ == "__main__":
    main()

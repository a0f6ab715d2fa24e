"""The same attackers, retrained on captures of the live link and on replayed visits."""

import json
import math
import os
import random
import shutil
import subprocess
import tempfile
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from urllib.parse import urlsplit

from capture import Packet
from user import Setup, User, scratch, sites

# For each site, as many as `collect` records.
VISITS = 10
SCORED_AT_ONCE = 2
# An attacker sees this much of a visit, and the next one starts no sooner.
VISIT_SECONDS = 22
# `collect` ends a visit about this long after the load event, before the page scrolls.
LINGER_SECONDS = 2
CELL = 514
ATTACKERS = ["forest", "burst_network"]


def as_cells(packets: Iterable[Packet]) -> Iterator[tuple[float, int]]:
    pending: Counter[int] = Counter()
    for packet in packets:
        cells, pending[packet.direction] = divmod(pending[packet.direction] + packet.payload, CELL)
        yield from [(packet.time, packet.direction)] * cells


def write_trace(path: Path, cells: list[tuple[float, int]]) -> None:
    path.parent.mkdir(exist_ok=True)
    timed = ((time - cells[0][0], direction) for time, direction in cells)
    path.write_text("".join(f"{t:.6f}\t{way}\n" for t, way in timed if t < VISIT_SECONDS))


def capture_visits(setup: Setup, records: Path, number: int) -> None:
    """One user visits every site, in an order of its own, so that no site follows the same one."""
    with User(setup, f"attack{number}", records) as user:
        user.start_browser()
        time.sleep(VISIT_SECONDS)
        starts = {}
        for site in random.Random(number).sample(sites(), len(sites())):
            starts[site] = time.time()
            tab = user.open(site)
            user.load_time(tab)
            time.sleep(LINGER_SECONDS)
            user.close_tab(tab)
            time.sleep(max(0, starts[site] + VISIT_SECONDS - time.time()))
        packets = user.packets(0, time.time())
    for site, start in starts.items():
        seen = (packet for packet in packets if 0 <= packet.time - start < VISIT_SECONDS)
        write_trace(records / "live" / f"{urlsplit(site).hostname}-{number}", [*as_cells(seen)])


def mockingbird(*arguments: str | Path) -> bytes:
    bundle, trust = scratch("directory/public/v1/bundle"), scratch("directory/trust.toml")
    inputs = ["--quiet", "--bundle", str(bundle), "--trust", str(trust)]
    return subprocess.check_output([os.environ["MOCKINGBIRD"], *arguments, *inputs])


def replay_visits(traces: Path, records: Path) -> None:
    mockingbird("defend", traces, "--out", scratch("defended"), "--replay", "causal", "--idle")
    for path in scratch("defended").glob("*.example-*"):
        rows = map(str.split, path.read_text().splitlines())
        write_trace(records / "replay" / path.name, [(float(r[0]), int(r[1])) for r in rows])


def site_named(traces: Path) -> str:
    """Each attacker's top-1. The visits take turns at being held out, so all are scored."""
    named: Counter[str] = Counter()
    shifts = range(0, VISITS, SCORED_AT_ONCE)
    for shift in shifts:
        with tempfile.TemporaryDirectory() as folder:
            for path in traces.glob("*.example-*"):
                site, number = path.name.rsplit("-", 1)
                shutil.copy(path, Path(folder, f"{site}-{(int(number) + shift) % VISITS}"))
            options = f"--defense none --repeats 1 --unseen-from {VISITS - SCORED_AT_ONCE}"
            options += f" --attackers {','.join(ATTACKERS)}"
            trial = json.loads(mockingbird("trial", folder, *options.split()))
        for attacker in ATTACKERS:
            named[attacker] += trial["attacks"][attacker]["top"][0] / len(shifts)
    return " | ".join(with_margin(named[attacker]) for attacker in ATTACKERS)


def with_margin(share: float) -> str:
    margin = 1.96 * math.sqrt(share * (1 - share) / (VISITS * len(sites())))
    return f"{share:.1%} ± {100 * margin:.1f}"

"""What a user pays. Each measurement starts a new tor, and gives its rows of the table."""

import math
import random
import statistics
import subprocess
import time
from pathlib import Path

from user import Setup, User, scratch, sites

Rows = dict[str, float]
# For the link to calm down after tor's bootstrap, or after pages that are not measured.
SETTLING_SECONDS = 20
DOWNLOAD_BYTES = 50_000_000


def reading_times(count: int) -> list[float]:
    """Even quantiles of a log-normal with a median of 25 s and a sigma of 1."""
    quantile = statistics.NormalDist(math.log(25), 1).inv_cdf
    return [math.exp(quantile((rank + 0.5) / count)) for rank in range(count)]


def pages(setup: Setup, records: Path, short: bool) -> Rows:
    visited = sites()[2::7] if short else sites()[1::2]
    readings = reading_times(len(visited))
    draws = random.Random(0)
    draws.shuffle(visited)
    draws.shuffle(readings)
    with User(setup, "pages", records) as user:
        user.start_browser()
        time.sleep(SETTLING_SECONDS)
        start, loads = time.time(), []
        for site, reading in zip(visited, readings, strict=True):
            tab = user.open(site)
            loads.append(user.load_time(tab))
            user.note(f"{site} loaded in {loads[-1]:.1f} s, and is read for {reading:.0f} s")
            time.sleep(reading)
            user.close_tab(tab)
        size = user.bytes_since(start)
        both = [user.open(site) for site in (sites()[16], sites()[18])]
        return {
            "Reading pages, MB": size / 1e6,
            "Mean load time, s": statistics.mean(loads),
            "Two tabs at once, s": max(map(user.load_time, both)),
        }


def idle(setup: Setup, records: Path, short: bool, *, tabs: bool, learned: bool) -> Rows:
    # Ten minutes hold two of tor's keepalives. With tabs, beacons take their place.
    seconds = 120 if short else 480 if tabs else 600
    task = f"idle-{'tabs' if tabs else 'bare'}-{'learned' if learned else 'new'}"
    with User(setup, task, records, learned=learned) as user:
        if tabs:
            user.start_browser()
            for site in sites()[:3]:
                user.load_time(user.open(site))
        # The last page scrolls to its end meanwhile.
        time.sleep(3 * SETTLING_SECONDS)
        start = time.time()
        time.sleep(seconds)
        row = "Idle, three tabs open" if tabs else "No tabs"
        row += ", build times learned, MB/h" if learned else ", MB/h"
        return {row: user.bytes_since(start) / 1e6 * 3600 / seconds}


def video(setup: Setup, records: Path) -> Rows:
    with User(setup, "video", records) as user:
        user.start_browser()
        time.sleep(SETTLING_SECONDS)
        start = time.time()
        report = user.report(user.open("https://video.example/"))
        # By what it fetched, or a player that starves would look thrifty.
        size = user.bytes_since(start) / float(report["fetched"]) * 60
        return {
            "Video, s played in a minute": float(report["played"]),
            "Video, MB for a minute of it": size / 1e6,
        }


def download(setup: Setup, records: Path) -> Rows:
    content = random.Random(0).randbytes(DOWNLOAD_BYTES)
    scratch("web/large").write_bytes(content)
    with User(setup, "download", records) as user:
        curl = f"curl -sSf --max-time 600 --socks5-hostname 127.0.0.1:{user.socks_port}".split()
        start = time.time()
        fetched = subprocess.check_output([*curl, "http://site1.example/large"])
        seconds = time.time() - start
        if fetched != content:
            raise RuntimeError(f"{user.name} got other bytes than were sent")
        return {"50 MB download, s": seconds, "50 MB download, MB": user.bytes_since(start) / 1e6}

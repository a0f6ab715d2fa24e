"""Compares pages with and without padding, and fails if one differs.

Each line of the input has a page's plain address, and then its addresses behind proxies.
"""

import argparse
import sys
from concurrent.futures import ThreadPoolExecutor

from tab import Chromium, Load

DUMMIES = "/.mockingbird/"


def failures(load: Load) -> set[str]:
    return {path for path, succeeded in load.requests.items() if not succeeded}


def faults(plain: Load, padded: Load) -> list[str]:
    found = [f"{path} failed" for path in sorted(failures(padded) - failures(plain))]
    if padded.screenshot != plain.screenshot:
        found.append("the screenshots differ")
    return found


def describe(loads: list[Load], plain: list[Load]) -> str:
    paths = [path for load in loads for path in load.requests]
    seconds, control = (sum(load.seconds for load in part) for part in (loads, plain))
    return (
        f"{len(paths)} requests, {sum(path.startswith(DUMMIES) for path in paths)} dummies, "
        f"{sum(len(failures(load)) for load in loads)} failed, "
        f"{seconds / len(loads):.2f} s a load ({seconds / control - 1:+.0%})"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first-socks-port", type=int, help="each load takes the next port")
    parser.add_argument("--browsers", type=int, default=1)
    parser.add_argument("--no-scripts", action="store_true")
    options = parser.parse_args()
    pages = [line.split() for line in sys.stdin]

    def load_share(browser: int) -> dict[str, Load]:
        loads = {}
        with Chromium() as chromium:
            for row in range(browser, len(pages), options.browsers):
                for place, url in enumerate(pages[row], row * len(pages[row])):
                    port = options.first_socks_port and options.first_socks_port + place
                    loads[url] = chromium.load(url, port, scripts=not options.no_scripts)
        return loads

    with ThreadPoolExecutor(options.browsers) as pool:
        shares = pool.map(load_share, range(options.browsers))
        loads = {url: load for share in shares for url, load in share.items()}
    columns = [[loads[url] for url in column] for column in zip(*pages, strict=True)]
    for url, column in zip(pages[0], columns, strict=True):
        print(f"As {url}: {describe(column, columns[0])}")
    found = [
        f"{url}: {fault}"
        for plain, *padded in pages
        for url in padded
        for fault in faults(loads[plain], loads[url])
    ]
    if found:
        sys.exit("\n".join(found))
    print(f"All {len(pages)} pages look the same, and no request fails that succeeds plain.")


if __name__ == "__main__":
    main()

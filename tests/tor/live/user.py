"""One user of the private network: a tor, a capture of its link, and perhaps a browser."""

import itertools
import json
import os
import signal
import subprocess
import sys
import time
import urllib.request
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar
from urllib.parse import parse_qsl

from capture import Packet, read_packets

T = TypeVar("T")
SCRIPTS = Path(__file__).resolve().parent.parent
OR_PORT, TRANSPORT_PORT = 5003, 4443
PATIENCE = 300
# What tor's state file holds once it has stopped building circuits to learn their times.
LEARNED = "TotalBuildTimes 100\nCircuitBuildTimeBin 1005 50\nCircuitBuildTimeBin 1505 50\n"

user_numbers = itertools.count(10)
visit_numbers = itertools.count()


def scratch(path: str) -> Path:
    return Path(os.environ["TOR_FOLDER"], path)


def sites() -> list[str]:
    """The sites' pages, from the lightest to the heaviest."""
    return scratch("web/sites.txt").read_text().split()


def wait_for(what: str, find: Callable[[], T | None]) -> T:
    deadline = time.monotonic() + PATIENCE
    while not (found := find()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"gave up waiting until {what}")
        time.sleep(0.1)
    return found


@dataclass(frozen=True)
class Setup:
    name: str
    # The transport's options. With none, tor goes to the same bridge's own port.
    options: str | None


@dataclass(frozen=True)
class Tab:
    target: str
    visit: str


class User(ExitStack):
    """Leaving the context ends its programs."""

    def __init__(self, setup: Setup, task: str, records: Path, *, learned: bool = False) -> None:
        super().__init__()
        number = next(user_numbers)
        self.name = f"{setup.name}-{task}"
        self.socks_port, self.devtools_port = 19000 + number, 20000 + number
        self.records = records / self.name
        self.records.mkdir(parents=True, exist_ok=True)
        # Every address beyond the delay line leads to the bridge, which sees that as the user's.
        address, port = f"10.0.0.{number}", TRANSPORT_PORT if setup.options else OR_PORT
        self.start_capture(address, port)
        self.start_tor(setup, f"{address}:{port}", learned)

    def start(self, log: str, *command: str | Path | int) -> Path:
        with (self.records / log).open("w") as output:
            words = map(str, command)
            process = subprocess.Popen([*words], stdout=output, stderr=output, process_group=0)
        self.callback(process.wait)
        self.callback(os.killpg, process.pid, signal.SIGTERM)
        return self.records / log

    def start_capture(self, address: str, port: int) -> None:
        ends = (f"({end} host {address} and {end} port {port})" for end in ("src", "dst"))
        options = f"-Z root -i {os.environ['TOR_LINK']} -s 68 -U -w".split()
        log = self.start(
            "tcpdump.log", "tcpdump", *options, self.records / "link.pcap", " or ".join(ends)
        )
        wait_for("tcpdump listens", lambda: "listening on" in log.read_text())

    def start_tor(self, setup: Setup, bridge: str, learned: bool) -> None:
        folder = scratch(self.name)
        folder.mkdir(mode=0o700)
        if learned:
            (folder / "state").write_text(LEARNED)
        torrc = f"""DataDirectory {folder}
            SocksPort {self.socks_port}
            UseBridges 1
            LearnCircuitBuildTimeout 1
            ConfluxEnabled auto
            VanguardsLiteEnabled auto
            """
        if setup.options:
            line = scratch("bridge/pt_state/mockingbird-bridge-line.txt").read_text()
            plugin = f"{os.environ['MOCKINGBIRD']} transport {setup.options}"
            torrc += f"""ConnectionPadding 0
                ClientTransportPlugin mockingbird exec {plugin}
                {line.replace(f"<ADDRESS>:{TRANSPORT_PORT}", bridge)}"""
        else:
            torrc += f"Bridge {bridge}"
        (folder / "torrc").write_text(torrc)
        common = scratch("common.torrc")
        log = self.start("tor.log", "tor", "--defaults-torrc", common, "-f", folder / "torrc")
        wait_for(f"{self.name} has bootstrapped", lambda: "Bootstrapped 100%" in log.read_text())

    def start_browser(self) -> None:
        # The relays and the delay line would have machines of their own, so they come first.
        script = ["nice", "bash", "-c", 'source "$0" && run_chromium "$@"', str(SCRIPTS / "web.sh")]
        profile, port = scratch(self.name) / "profile", self.devtools_port
        log = self.start(
            "browser.log", *script, profile, self.socks_port, f"--remote-debugging-port={port}"
        )
        wait_for(f"{self.name} has a browser", lambda: "DevTools listening" in log.read_text())

    def devtools(self, command: str) -> bytes:
        url = f"http://127.0.0.1:{self.devtools_port}/json/{command}"
        with urllib.request.urlopen(urllib.request.Request(url, method="PUT")) as answer:
            return bytes(answer.read())

    def open(self, url: str) -> Tab:
        visit = str(next(visit_numbers))
        return Tab(json.loads(self.devtools(f"new?{url}%23{visit}"))["id"], visit)

    def close_tab(self, tab: Tab) -> None:
        self.devtools(f"close/{tab.target}")

    def report(self, tab: Tab) -> dict[str, str]:
        """Waits for what the tab's page tells its server."""

        def find() -> dict[str, str] | None:
            lines = scratch("web/reports").read_text().splitlines()
            own = (line for line in lines if line.startswith(f"visit={tab.visit}&"))
            return dict(parse_qsl(next(own, "")))

        return wait_for(f"{self.name}'s page reports", find)

    def load_time(self, tab: Tab) -> float:
        """Waits for the page's load event, and gives the seconds that the browser took."""
        report = self.report(tab)
        if (report["failed"], report["protocol"]) != ("0", "h2"):
            raise RuntimeError(f"a page of {self.name} did not load properly: {report}")
        return float(report["seconds"])

    def packets(self, start: float, end: float) -> list[Packet]:
        # tcpdump writes a packet up to a second late.
        time.sleep(max(0, end + 2 - time.time()))
        packets = read_packets(self.records / "link.pcap", (OR_PORT, TRANSPORT_PORT))
        return [packet for packet in packets if start <= packet.time < end]

    def bytes_since(self, start: float) -> int:
        return sum(packet.size for packet in self.packets(start, time.time()))

    def note(self, text: str) -> None:
        sys.stderr.write(f"{time.strftime('%T')} {self.name}: {text}\n")

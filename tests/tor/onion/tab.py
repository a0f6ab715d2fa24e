"""Loads a page in a fresh profile of a headless Chromium, driven over its DevTools pipe."""

import itertools
import json
import select
import subprocess
import tempfile
from collections import deque
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

Message = dict[str, Any]
# After the load event, a request that is silent for this many seconds has failed.
PATIENCE = 15
# Fonts, icons and scripts start further requests after it, and the page changes as they end.
SETTLING = 2
# The limit ends a browser that hangs. Only a profile's own proxy and loopback can be reached.
COMMAND = """exec timeout 900 chromium --user-data-dir="$0" --remote-debugging-pipe --headless \
    --no-sandbox --disable-gpu --no-first-run --no-startup-window --window-size=1400,900 \
    --disable-background-networking --disable-component-update --disable-extensions \
    --disable-features=PreloadTopChromeWebUI,SpareRendererForSitePerProcess,WebUIOmniboxPopup,\
WebUIOmniboxAimPopup --no-proxy-server --host-resolver-rules='MAP * ~NOTFOUND,EXCLUDE 127.0.0.1' \
    3<&0 4>&1 </dev/null >/dev/null 2>&1"""


@dataclass(frozen=True)
class Load:
    # Until the load event.
    seconds: float
    screenshot: str
    # Each request's path, and whether it succeeded.
    requests: dict[str, bool]


class Chromium(ExitStack):
    """Leaving the context ends it."""

    def __init__(self) -> None:
        super().__init__()
        folder = self.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True))
        pipe = subprocess.PIPE
        process = subprocess.Popen(["sh", "-c", COMMAND, folder], 0, stdin=pipe, stdout=pipe)
        self.enter_context(process)
        assert process.stdin and process.stdout
        self.commands, self.messages, self.unread = process.stdin, process.stdout, b""
        self.numbers = itertools.count(1)
        self.events: deque[Message] = deque()

    def read(self) -> Message:
        while b"\0" not in self.unread:
            if not (more := self.messages.read(1 << 20)):
                raise EOFError("Chromium has ended")
            self.unread += more
        text, _, self.unread = self.unread.partition(b"\0")
        return dict(json.loads(text))

    def has_more(self, seconds: int) -> bool:
        waiting = self.events or b"\0" in self.unread
        return bool(waiting or select.select([self.messages], [], [], seconds)[0])

    def call(self, method: str, session: str = "", **parameters: object) -> Message:
        number = next(self.numbers)
        command = {"id": number, "method": method, "params": parameters, "sessionId": session}
        self.commands.write(json.dumps(command).encode() + b"\0")
        while (message := self.read()).get("id") != number:
            self.events.append(message)
        if "error" in message:
            raise RuntimeError(f"{method}: {message['error']}")
        return dict(message["result"])

    def load(self, url: str, socks_port: int | None, *, scripts: bool) -> Load:
        proxy = {"proxyServer": f"socks5://127.0.0.1:{socks_port}"} if socks_port else {}
        profile = self.call("Target.createBrowserContext", **proxy)
        target = self.call("Target.createTarget", url="about:blank", **profile)
        session = self.call("Target.attachToTarget", flatten=True, **target)["sessionId"]
        self.call("Page.enable", session)
        self.call("Network.enable", session)
        self.call("Emulation.setScriptExecutionDisabled", session, value=not scripts)
        self.call("Page.navigate", session, url=url)
        seconds, requests = self.follow(session)
        screenshot = self.call("Page.captureScreenshot", session, optimizeForSpeed=True)["data"]
        self.call("Target.disposeBrowserContext", **profile)
        return Load(seconds, screenshot, requests)

    def follow(self, session: str) -> tuple[float, dict[str, bool]]:
        """Waits for the load event and the end of every request, and then for quiet."""
        start = end = 0.0
        pending: dict[str, str] = {}
        requests: dict[str, bool] = {}
        while not end or self.has_more(PATIENCE if pending else SETTLING):
            event = self.events.popleft() if self.events else self.read()
            if event.get("sessionId") != session:
                continue
            details = event["params"]
            request = details.get("requestId")
            match event["method"]:
                # A worker's script ends in the worker's own session, where this does not look.
                case "Network.requestWillBeSent" if not details["loaderId"]:
                    pass
                case "Network.requestWillBeSent" if details["request"]["url"].startswith("http"):
                    start = start or details["timestamp"]
                    pending[request] = urlsplit(details["request"]["url"]).path
                case "Network.responseReceived" if request in pending:
                    requests[pending[request]] = details["response"]["status"] < 400
                case "Network.loadingFailed" if request in pending:
                    requests[pending.pop(request)] = False
                case "Network.loadingFinished":
                    pending.pop(request, None)
                case "Page.loadEventFired" if start:
                    end = details["timestamp"]
        return end - start, requests | dict.fromkeys(pending.values(), False)

"""Writes 25 made-up sites of 0.5 to 5 MB into the current folder, the same ones every time.

`sites.txt` lists their pages from the lightest to the heaviest, and `hosts.txt` every origin.
"""

import itertools
import random
from pathlib import Path

SITES = 25
LIGHTEST, HEAVIEST = 500_000, 5_000_000
THIRD_PARTIES = ["cdn.example", "tags.example", "ads.example", "stats.example", "push.example"]
ADVERTS = 8
# One pixel. Browsers fetch and ignore whatever follows it.
GIF = bytes.fromhex("47494638396101000100800000000000ffffff2c00000000010001000002024401003b")

numbers = itertools.count()


def resource(host: str, kind: str, size: int, content: bytes = b"") -> str:
    """Writes a file of that size, and gives its URL."""
    name = f"{next(numbers)}.{kind}"
    Path(name).write_bytes((GIF if kind == "gif" else content).ljust(size))
    return f"https://{host}/{name}"


def write_site(host: str, size: float, adverts: list[str]) -> None:
    draws = random.Random(host)

    def sizes(share: float, count: int) -> list[int]:
        weights = [draws.lognormvariate(0, 0.8) for _ in range(count)]
        return [int(size * share * weight / sum(weights)) for weight in weights]

    def images(share: float, count: int) -> list[str]:
        return [resource(f"static.{host}", "gif", part) for part in sizes(share, count)]

    # Only the style sheet names the background, and each tag names the next, so a page loads in
    # several round trips.
    rule = f"body {{ background: url({images(0.04, 1)[0]}) }} img {{ width: 200px; height: 99px }}"
    head = f"<link rel=stylesheet href={resource(host, 'css', int(size * 0.03), rule.encode())}>"
    script_share = draws.uniform(0.15, 0.4)
    for part in sizes(script_share, draws.randint(3, 12)):
        script = resource(draws.choice([host, f"static.{host}", "cdn.example"]), "js", part)
        head += f"<script defer src={script}></script>"
    tag = f"showAdvert({adverts})"
    for part in sizes(0.05, draws.randint(1, 3)):
        tag = f"addScript('{resource('tags.example', 'js', part, tag.encode())}')"

    lazy_share = draws.uniform(0.1, 0.25)
    eager = images(0.85 - script_share - lazy_share, draws.randint(6, 40))
    body = "".join(f"<img src={image}>" for image in eager)
    # Chromium fetches a lazy image up to 2,500 pixels before it shows.
    body += "<div style='height: 3600px'></div>"
    for image in images(lazy_share, draws.randint(4, 10)):
        body += f"<div style='height: 400px'><img loading=lazy src={image}></div>"

    page = f"""<!doctype html><link rel=icon href=data:,>
        <script>const BEACON_SECONDS = {draws.randint(10, 30)};
        {Path(__file__).with_name("page.js").read_text()}{tag}</script>{head}<body>{body}"""
    Path(f"{host}.html").write_text(page.ljust(int(size * 0.03)))


def main() -> None:
    adverts = [resource("ads.example", "gif", 5_000 * (1 + n)) for n in range(ADVERTS)]
    hosts = [f"site{number}.example" for number in range(1, SITES + 1)]
    for rank, host in enumerate(hosts):
        write_site(host, LIGHTEST * (HEAVIEST / LIGHTEST) ** (rank / (SITES - 1)), adverts)
    Path("sites.txt").write_text("".join(f"https://{host}/\n" for host in hosts))
    origins = [*hosts, *(f"static.{host}" for host in hosts), *THIRD_PARTIES, "video.example"]
    Path("hosts.txt").write_text("".join(f"{host}\n" for host in origins))


if __name__ == "__main__":
    main()

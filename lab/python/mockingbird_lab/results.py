"""The cells of the tables, and the folder that keeps the finished ones."""

import json
import math
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

# Those of `mockingbird audit`, which `mockingbird trial` runs itself.
ATTACKERS = ("lookup", "forest", "windows", "burst_network", "decisions")


class LabError(Exception):
    """A failure that the user can mend. The message says how."""


@dataclass(frozen=True)
class Dataset:
    """The bundle is made from the visits below `attack_from`."""

    name: str
    attack_from: int
    unseen_from: int


@dataclass(frozen=True)
class Baseline:
    """Carlini and Wagner's method, in its tuned form if it has a budget of extra cells."""

    retrained: bool
    budget: float | None = None
    steps: int = 25

    def __str__(self) -> str:
        form = "plain" if self.budget is None else f"budget={self.budget},steps={self.steps}"
        return f"carlini-wagner:{form},retrained={str(self.retrained).lower()}"


@dataclass(frozen=True)
class Row:
    """A defense on a dataset. `spec` is as `mockingbird trial --defense` takes it."""

    dataset: Dataset
    spec: str
    tuned_to: str | None = None
    trains_on_all: bool = False
    baseline: Baseline | None = None

    @property
    def defense(self) -> str:
        return self.spec.partition(":")[0]

    @property
    def attack_from(self) -> int:
        return 0 if self.trains_on_all else self.dataset.attack_from

    def __str__(self) -> str:
        parts = [self.dataset.name, self.spec, self.tuned_to, self.baseline]
        return " ".join(str(part) for part in parts if part)


@dataclass(frozen=True)
class Result:
    """One attack on one row. Every figure is a share of one, apart from the leakage."""

    extra_cells: float
    extra_time: float
    defense: str
    unseen: int
    cpu_seconds: float
    top: list[float] = field(default_factory=list)
    five_visits: float | None = None
    most_exposed: list[dict[str, Any]] = field(default_factory=list)
    leaked_bits: dict[str, float] = field(default_factory=dict)

    @property
    def accuracy(self) -> float:
        return self.top[0]

    @property
    def margin(self) -> float:
        """Half of Wilson's 95% interval for the accuracy."""
        pull = 1.96**2 / self.unseen
        return math.sqrt(pull * self.accuracy * (1 - self.accuracy) + pull**2 / 4) / (1 + pull)


class Results:
    """A folder for each row, with a file for each finished attack."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def get(self, row: Row, attack: str) -> Result | None:
        path = self._path(row, attack)
        try:
            return Result(**json.loads(path.read_text()))
        except FileNotFoundError:
            return None
        except (ValueError, TypeError) as error:
            raise LabError(
                f"{path} is not a result ({error}); delete it to run it again"
            ) from error

    def put(self, row: Row, attack: str, result: Result) -> None:
        path = self._path(row, attack)
        path.parent.mkdir(parents=True, exist_ok=True)
        partial = path.with_suffix(".partial")
        partial.write_text(json.dumps(asdict(result)))
        partial.replace(path)

    def attacks_on(self, row: Row) -> dict[str, Result]:
        """The finished attacks that name sites, the most accurate first."""
        names = sorted(path.stem for path in self._path(row, "*").parent.glob("*.json"))
        found = [(name, one) for name in names if (one := self.get(row, name)) and one.top]
        return dict(sorted(found, key=lambda pair: -pair[1].accuracy))

    def audited(self, row: Row) -> dict[str, Result]:
        """Those of them that every defense faces, so that rows compare."""
        return {name: one for name, one in self.attacks_on(row).items() if name in ATTACKERS}

    def best(self, row: Row) -> Result | None:
        return next(iter(self.audited(row).values()), None)

    def _path(self, row: Row, attack: str) -> Path:
        return self.folder / str(row).replace(" ", "_").replace(":", "_") / f"{attack}.json"

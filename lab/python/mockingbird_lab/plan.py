"""What is measured, in order of importance, so that a run that is cut off is still of use."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from mockingbird_lab.product import ATTACKERS
from mockingbird_lab.results import Baseline, Dataset, Row
from mockingbird_lab.runner import Task

WANG14 = Dataset("wang14", attack_from=30, unseen_from=60)
SHADOW23 = Dataset("shadow23", attack_from=90, unseen_from=225)

CHEAP = ("forest", "burst_network")
CLASSICAL = ("cumul", "knn", "awf")
DEEP = ("rf", "tik_tok", "df")


def rows(*specs: str, dataset: Dataset = WANG14) -> list[Row]:
    return [Row(dataset, spec) for spec in specs]


UNDEFENDED, HALF_DUPLEX = rows("none", "none:duplex=half")
CONTROL = replace(UNDEFENDED, trains_on_all=True)
DEFAULT, LEAST_FLATTERING = rows("flock", "flock:replay=causal,idle=true")
# The rivals are told when a page ends, so this is the causal row to hold against theirs.
CAUSAL = Row(WANG14, "flock:replay=causal")
LEVELS = [
    replace(row, level=level)
    for level in ("light", "balanced", "strong")
    for row in (DEFAULT, LEAST_FLATTERING)
]
DEPLOYED = rows("paper", "paper:case=2")
ORACLES = rows("oracle", "oracle:duplex=half", "oracle:case=2", "oracle:case=2,duplex=half")
WEAK_DETECTORS = rows("oracle:duplex=half,detector=weak", "oracle:case=2,duplex=half,detector=weak")

# Each rival at the setting whose cost is nearest the default's on wang14, and then its others.
WTF_PAD, WALKIE_TALKIE, FRONT, REGULATOR, TAMARAW = RIVALS = rows(
    "wtf-pad",
    "walkie-talkie",
    "front:cells=1150,min-window=0.3,window=7",
    "regulator:rate=150,decay=1,ratio=4,cap=5,budget=3500",
    "tamaraw:out=60,in=8,multiple=50",
)
SWEEPS = rows(
    *(f"wtf-pad:intensity={intensity}" for intensity in (0.5, 1.5)),
    *(f"walkie-talkie:decoys={decoys}" for decoys in (2, 3)),
    "front",
    *(f"front:cells={cells},min-window=0.3,window=7" for cells in (600, 2500)),
    "regulator",
    "regulator:rate=220,budget=1900",
    "regulator:rate=140,decay=1,ratio=4,cap=5,budget=2000",
    "tamaraw",
    "tamaraw:out=60,in=10",
    *(f"tamaraw:out=60,in=8,multiple={multiple}" for multiple in (500, 1000)),
)
CAUSAL_RIVALS = rows(
    f"{REGULATOR.spec},replay=causal",
    f"{TAMARAW.spec},replay=causal",
    "tamaraw:out=60,in=10,replay=causal",
)

ALPHAS = (1, 3, 5, 7)
STEPS = (70, 140, 210, 350)


def walk(oracle: Row, key: str, value: int) -> Row:
    """The oracle with one parameter set. At its default that is the same row."""
    defaults = {"alpha": 7 if "duplex=half" in oracle.spec else 5, "steps": 350}
    joint = "," if ":" in oracle.spec else ":"
    return (
        oracle
        if value == defaults[key]
        else replace(oracle, spec=f"{oracle.spec}{joint}{key}={value}")
    )


WALKS = [
    walk(oracle, key, value)
    for oracle in ORACLES
    for key, values in [("alpha", ALPHAS), ("steps", STEPS)]
    for value in values
]
BASELINES = [
    replace(HALF_DUPLEX, baseline=Baseline(retrained, budget))
    for budget in (None, 0.5, 0.7)
    for retrained in (False, True)
]
LEAKAGE = [UNDEFENDED, WTF_PAD, WALKIE_TALKIE, ORACLES[0], REGULATOR, DEFAULT, LEAST_FLATTERING]
SHADOW = rows(
    "none",
    DEFAULT.spec,
    LEAST_FLATTERING.spec,
    "paper",
    "oracle",
    "wtf-pad:intensity=0.82",
    "walkie-talkie:decoys=2",
    "front:cells=1070,min-window=0.3,window=4",
    "regulator:rate=500,decay=0.9,threshold=6,ratio=6,cap=1.5,budget=2700",
    "tamaraw:out=60,in=12,multiple=50",
    "tamaraw:out=40,in=5",
    dataset=SHADOW23,
)


@dataclass(frozen=True)
class Setting:
    repeats: int
    epochs: int
    plan: list[Task]


def _audited(chosen: Iterable[Row]) -> list[Task]:
    """The cheap attacks, and the two that need the bundle wherever they apply."""
    by_defense = {"flock": ATTACKERS, "paper": ("lookup", *CHEAP)}
    return [(row, by_defense.get(row.defense, CHEAP)) for row in chosen]


def _each(chosen: Iterable[Row], *attacks: str) -> list[Task]:
    return [(row, attacks) for row in chosen]


SETTINGS = {
    "quick": Setting(
        repeats=1,
        epochs=3,
        plan=[
            *_audited([UNDEFENDED, DEFAULT, LEAST_FLATTERING, DEPLOYED[0], ORACLES[0], *RIVALS]),
            *_each([UNDEFENDED, DEFAULT], "cumul", "rf", "df"),
        ],
    ),
    "full": Setting(
        repeats=4,
        epochs=16,
        plan=[
            *_each([CONTROL], *CHEAP, *DEEP, *CLASSICAL),
            *_audited([UNDEFENDED, DEFAULT, LEAST_FLATTERING]),
            *_each([DEFAULT, LEAST_FLATTERING, UNDEFENDED], *DEEP, *CLASSICAL),
            *_audited([*RIVALS, *DEPLOYED, *LEVELS, *SWEEPS, CAUSAL, *CAUSAL_RIVALS]),
            *_audited([HALF_DUPLEX, *ORACLES, *WEAK_DETECTORS, *SHADOW]),
            *_each(WALKS, "burst_network"),
            *_each([HALF_DUPLEX, *BASELINES], "surrogate", "cumul"),
            *_each(LEAKAGE, "leakage"),
            *_each([REGULATOR, FRONT, WTF_PAD, WALKIE_TALKIE, TAMARAW], "rf"),
            *_each([*ORACLES, WTF_PAD, WALKIE_TALKIE, HALF_DUPLEX], *CLASSICAL, "df"),
            *_each([*RIVALS, *DEPLOYED, *ORACLES], *DEEP, *CLASSICAL),
            *_each([*BASELINES, *WEAK_DETECTORS], "df"),
            *_each(LEVELS, *DEEP, *CLASSICAL),
            *_each(SHADOW, "rf"),
        ],
    ),
}

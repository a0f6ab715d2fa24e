"""What is measured. The slowest cells come first, so that no core waits for the last one."""

from collections.abc import Iterable
from dataclasses import replace

from mockingbird_lab.product import UNANNOUNCED
from mockingbird_lab.results import ATTACKERS, Baseline, Dataset, Row
from mockingbird_lab.runner import Task

REPEATS = 4
EPOCHS = 16

WANG14 = Dataset("wang14", attack_from=30, unseen_from=60)
SHADOW23 = Dataset("shadow23", attack_from=90, unseen_from=225)
DATASETS = (WANG14, SHADOW23)

LEVELS = ("light", "balanced", "strong", "fast")
DEFAULT = "balanced"
RIVALS = {
    "adaptive-tamaraw": "Adaptive Tamaraw",
    "tamaraw": "Tamaraw",
    "regulator": "RegulaTor",
    "palette": "Palette",
    "front": "FRONT",
    "wtf-pad": "WTF-PAD",
}


def contender(dataset: Dataset, name: str, level: str = DEFAULT) -> Row:
    """One of our levels, or a rival that is tuned to that level's costs."""
    if name == "flock":
        return Row(dataset, f"flock:{UNANNOUNCED},level={level}")
    return Row(dataset, f"{name}:{UNANNOUNCED}", tuned_to=level)


def leading(dataset: Dataset) -> list[Row]:
    ours = [contender(dataset, "flock", level) for level in LEVELS]
    return [Row(dataset, "none"), *ours, *(contender(dataset, rival) for rival in RIVALS)]


def in_sessions(row: Row) -> Row:
    spec = row.spec.replace(UNANNOUNCED, "session=true")
    return replace(row, spec="none:session=true" if spec == "none" else spec)


def _rows(*specs: str) -> list[Row]:
    return [Row(WANG14, spec) for spec in specs]


UNDEFENDED, HALF_DUPLEX, WTF_PAD, WALKIE_TALKIE = _rows(
    "none", "none:duplex=half", "wtf-pad", "walkie-talkie"
)
DEPLOYED = _rows("paper", "paper:case=2")
ORACLES = _rows("oracle", "oracle:duplex=half", "oracle:case=2", "oracle:case=2,duplex=half")
WEAK_DETECTORS = _rows(
    "oracle:duplex=half,detector=weak", "oracle:case=2,duplex=half,detector=weak"
)
PAPERS_ROWS = [UNDEFENDED, HALF_DUPLEX, WTF_PAD, WALKIE_TALKIE, *ORACLES]
BASELINES = [
    replace(HALF_DUPLEX, baseline=Baseline(retrained, budget))
    for budget in (None, 0.5, 0.7)
    for retrained in (False, True)
]
LEAKAGE = [UNDEFENDED, WTF_PAD, WALKIE_TALKIE, ORACLES[0], contender(WANG14, "flock")]
UNDER_RF = [
    contender(WANG14, name) for name in ("flock", "tamaraw", "regulator", "palette", "front")
]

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


_WALKS = [
    walk(oracle, key, value)
    for oracle in ORACLES
    for key, values in [("alpha", ALPHAS), ("steps", STEPS)]
    for value in values
]


def _audited(rows: Iterable[Row]) -> list[Task]:
    """All of the audit's attackers. A rival does not use the bundle, so the lookup is left out."""

    def applies(attacker: str, defense: str) -> bool:
        if attacker == "decisions":
            return defense in ("flock", "adaptive-tamaraw", "tamaraw", "regulator", "palette")
        return attacker != "lookup" or defense in ("flock", "paper")

    return [(row, [one for one in ATTACKERS if applies(one, row.defense)]) for row in rows]


def _each(rows: Iterable[Row], *attacks: str) -> list[Task]:
    return [(row, attacks) for row in rows]


PLAN = [
    *_audited(
        contender(dataset, name, level)
        for name in (*RIVALS, "flock")
        for dataset in DATASETS
        for level in LEVELS
    ),
    *_audited(in_sessions(row) for dataset in DATASETS for row in leading(dataset)),
    *_each(UNDER_RF, "rf"),
    *_each([UNDER_RF[0], *PAPERS_ROWS, *WEAK_DETECTORS, *BASELINES[:2]], "df"),
    *_each(PAPERS_ROWS, "knn", "cumul", "awf"),
    *_each(BASELINES, "surrogate", "cumul"),
    *_each([HALF_DUPLEX], "surrogate"),
    *_each(LEAKAGE, "leakage"),
    *_audited([*PAPERS_ROWS, *WEAK_DETECTORS, *DEPLOYED, Row(SHADOW23, "none")]),
    *_each((row for row in _WALKS if row not in ORACLES), "burst_network"),
]

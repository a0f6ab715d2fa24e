"""The paper's own figures in percent, measured on its own data (Rahman et al., "Mockingbird")."""

from mockingbird_lab import plan
from mockingbird_lab.results import Row

_COLUMNS = ("extra_cells", "df", "awf", "cumul", "forest", "knn")
_TABLE_2 = {
    plan.UNDEFENDED: (0, 95, 88, 93, 85, 86),
    plan.HALF_DUPLEX: (0, 98, 93, 92, 92, 90),
    plan.WTF_PAD: (64, 85, 39, 55, 44, 17),
    plan.WALKIE_TALKIE: (72, 36.2, 39, 36, 30, 35),
    plan.ORACLES[0]: (56.5, 35.2, 20, 23.2, 21, 4),
    plan.ORACLES[1]: (62.7, 35.5, 27, 30, 33, 6),
    plan.ORACLES[2]: (56.5, 55.5, 34, 36.8, 34, 6),
    plan.ORACLES[3]: (73.5, 28.8, 22, 31.6, 30, 5),
}
_APPENDIX_C = {plan.WEAK_DETECTORS[0]: (62, 35), plan.WEAK_DETECTORS[1]: (73, 29)}

ACCURACY: dict[Row, dict[str, float]] = {
    row: dict(zip(_COLUMNS, figures, strict=False))
    for row, figures in [*_TABLE_2.items(), *_APPENDIX_C.items()]
}

# Tables 5 and 6.
BASELINE: dict[Row, dict[str, float]] = {
    plan.HALF_DUPLEX: {"surrogate": 92, "df": 98, "cumul": 92},
    plan.BASELINES[0]: {"extra_cells": 62, "surrogate": 2, "df": 3, "cumul": 31},
    plan.BASELINES[1]: {"extra_cells": 62, "surrogate": 91, "df": 97, "cumul": 91},
}

# DF's accuracy by number of guesses: table 3, and appendices C and D.
TOP_K: dict[Row, dict[int, float]] = {
    plan.WTF_PAD: {2: 89.7},
    plan.WALKIE_TALKIE: {2: 97},
    plan.ORACLES[0]: {2: 51.4, 10: 84},
    plan.ORACLES[1]: {2: 52.8, 10: 86},
    plan.ORACLES[2]: {2: 56.9, 10: 92},
    plan.ORACLES[3]: {2: 43.2, 10: 80},
    plan.WEAK_DETECTORS[0]: {10: 86},
    plan.WEAK_DETECTORS[1]: {10: 81},
}

# Section 5.6: the most telling feature, in bits.
LEAKED_BITS = {
    plan.UNDEFENDED: 3.4,
    plan.WTF_PAD: 2.6,
    plan.WALKIE_TALKIE: 2.2,
    plan.ORACLES[0]: 1.9,
}

"""CUMUL (Panchenko et al., NDSS 2016): a support vector machine on cumulative sizes."""

import itertools
import warnings

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.preprocessing import MinMaxScaler
from sklearn.svm import SVC

from mockingbird_lab.attacks.training import Effort
from mockingbird_lab.traces import Floats, Integers, Split, Traces, cumulative_sizes

# Wider than the published grid, since a defense's noise calls for a softer margin.
PENALTIES = (2**3, 2**7, 2**11, 2**15)
GAMMAS = (2**-3, 2**0, 2**3)
# For each pair of sites. A hard margin between two that a defense has mixed never converges.
MOST_ITERATIONS = 10_000


def cumul(split: Split, effort: Effort) -> Floats:
    scaler = MinMaxScaler((-1, 1))
    rows, sites = scaler.fit_transform(_features(split.training)), split.training.sites
    # One copy of each visit, so that none is on both sides.
    visits = split.training.first_copies()
    held_out, kept = visits[::4], np.setdiff1d(visits, visits[::4])

    def accuracy(choice: tuple[float, float]) -> float:
        return float(_fit(rows[kept], sites[kept], *choice).score(rows[held_out], sites[held_out]))

    machine = _fit(rows, sites, *max(itertools.product(PENALTIES, GAMMAS), key=accuracy))
    scores = machine.decision_function(scaler.transform(_features(split.unseen)))
    # With two classes, scikit-learn gives only the second one's score.
    return np.asarray(scores if scores.ndim == 2 else np.c_[-scores, scores], dtype=np.float32)


def _fit(rows: Floats, sites: Integers, penalty: float, gamma: float) -> SVC:
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return SVC(C=penalty, gamma=gamma, max_iter=MOST_ITERATIONS).fit(rows, sites)


def _features(traces: Traces) -> Floats:
    # Cells have one size, so the published sums of bytes would repeat the two counts.
    rows = [[(cells > 0).sum(), (cells < 0).sum(), *cumulative_sizes(cells)] for cells in traces]
    return np.array(rows, dtype=np.float32)

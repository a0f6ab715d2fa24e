"""k-NN (Wang et al., USENIX Security 2014): the nearest trace under a learned weighted distance."""

import numpy as np

from mockingbird_lab.attacks.training import Effort
from mockingbird_lab.traces import Floats, Integers, Split, bursts_of, fitted, outgoing_by_window

NEIGHBOURS_IN_LEARNING = 5


def knn(split: Split, effort: Effort) -> Floats:
    """Scores a site by its nearest trace. A larger k only serves to reject the open world."""
    rows, sites = np.stack([_features(cells) for cells in split.training]), split.training.sites
    # Copies of one visit would be each other's nearest neighbours.
    visits = split.training.first_copies()
    weights = learn_weights(rows[visits], sites[visits], np.random.default_rng(effort.seed))
    nearest = np.full((len(split.unseen), split.site_count), np.inf, dtype=np.float32)
    for by_site, cells in zip(nearest, split.unseen, strict=True):
        np.minimum.at(by_site, sites, _distances(rows, _features(cells), weights))
    return -nearest


def learn_weights(rows: Floats, sites: Integers, rng: np.random.Generator) -> Floats:
    """One round for each row, which moves weight to the features that keep other sites away."""
    weights = np.array(rng.uniform(0.5, 1.5, rows.shape[1]), dtype=np.float32)
    k = NEIGHBOURS_IN_LEARNING
    for index in rng.permutation(len(rows)):
        order = np.argsort(_distances(rows, rows[index], weights))
        order = order[order != index]
        same_site = sites[order] == sites[index]
        good, bad = (_gaps(rows[order[side][:k]], rows[index]) for side in (same_site, ~same_site))
        if len(good) == 0:
            continue
        intruders = (bad <= good.max(axis=0)).sum(axis=0)
        best = intruders == intruders.min()
        difficulty = 0.2 + (bad @ weights <= (good @ weights).max()).sum() / k
        cut = np.where(best, 0, weights * 0.01 * intruders / k * difficulty)
        spread = bad.sum(axis=0)
        if spread[best].sum() > 0:
            # The best features gain what keeps the other sites' distance as it was.
            weights += best * (cut @ spread) / spread[best].sum() - cut
    return weights


def _distances(rows: Floats, row: Floats, weights: Floats) -> Floats:
    # In pieces that stay in the processor's cache.
    pieces = (rows[start : start + 128] for start in range(0, len(rows), 128))
    return np.concatenate([_gaps(piece, row) @ weights for piece in pieces])


def _gaps(rows: Floats, row: Floats) -> Floats:
    """A feature that either trace lacks is NaN, and adds nothing to the distance."""
    gaps = rows - row
    np.fmax(np.abs(gaps, out=gaps), np.zeros_like(row), out=gaps)
    return gaps


def _features(cells: Floats) -> Floats:
    outgoing, bursts = np.flatnonzero(cells > 0), bursts_of(cells)
    totals = [len(cells), len(outgoing), len(cells) - len(outgoing), abs(cells[-1])]
    long_bursts = [(bursts > size).sum() for size in (2, 5, 10, 15, 20, 50)]
    parts = [
        np.array([*totals, bursts.max(), bursts.mean(), len(bursts), *long_bursts]),
        fitted(outgoing, 500, np.nan),
        fitted(np.diff(outgoing, prepend=0), 500, np.nan),
        outgoing_by_window(cells, 100),
        fitted(bursts, 100, np.nan),
        fitted(np.sign(cells), 20, np.nan),
    ]
    return np.concatenate(parts, dtype=np.float32)

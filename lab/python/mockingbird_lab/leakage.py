"""Bits about the site in single features, after WeFDE (Li, Guo and Hopper, CCS 2018).

WeFDE fits a kernel density for each site and feature, and takes the entropy of the posterior on
samples of that fit. With tens of visits a site this finds bits in pure noise. So the posterior is
scored on unseen visits here, which errs low instead.
"""

import numpy as np
from numpy.typing import ArrayLike

from mockingbird_lab.traces import (
    Floats,
    Integers,
    Split,
    bursts_of,
    cumulative_sizes,
    fitted,
    outgoing_by_window,
)

BINS = 64
# The share of the posterior that stays with the prior, so that no outlier costs endless bits.
DOUBT = 0.05


def leakage(split: Split) -> dict[str, float]:
    """For each family, the bits of its most telling feature."""
    training, unseen = (
        [_families(cells) for cells in part] for part in (split.training, split.unseen)
    )
    return {
        family: max(
            bits(seen, split.training.sites, scored, split.unseen.sites)
            for seen, scored in zip(
                np.stack([trace[family] for trace in training], axis=1),
                np.stack([trace[family] for trace in unseen], axis=1),
                strict=True,
            )
        )
        for family in training[0]
    }


def bits(seen: Floats, seen_sites: Integers, scored: Floats, scored_sites: Integers) -> float:
    """What one feature tells. Densities are over quantiles, as most features have long tails."""
    edges = np.unique(np.quantile(seen, np.linspace(0, 1, BINS, endpoint=False), method="lower"))
    bins = np.arange(len(edges) + 1)
    counts = np.zeros((seen_sites.max() + 1, len(bins)))
    np.add.at(counts, (seen_sites, np.searchsorted(edges, seen)), 1)

    totals = counts.sum(axis=1, keepdims=True)
    means = (counts * bins).sum(axis=1, keepdims=True) / totals
    deviations = np.sqrt((counts * (bins - means) ** 2).sum(axis=1, keepdims=True) / totals)
    silverman = np.maximum(0.9 * deviations * totals**-0.2, 0.3)
    kernels = np.exp(-0.5 * ((bins[:, None] - bins) / silverman[:, :, None]) ** 2)
    densities = np.einsum("sb,sbc->sc", counts / kernels.sum(axis=2), kernels) + 1e-9

    prior = totals / totals.sum()
    gain = DOUBT + (1 - DOUBT) * densities / densities.sum(axis=0) / prior
    return max(float(np.log2(gain[scored_sites, np.searchsorted(edges, scored)]).mean()), 0.0)


def _families(cells: Floats) -> dict[str, Floats]:
    """WeFDE's families, with its three kinds of interval as one."""
    outgoing, times, bursts = cells > 0, np.abs(cells), bursts_of(cells)
    sides = [np.flatnonzero(outgoing), np.flatnonzero(~outgoing)]
    counts = [len(cells), *map(len, sides)]
    families: dict[str, list[ArrayLike]] = {
        "Cell count": [counts, [outgoing.mean()]],
        "Timing": [
            _summary(values)
            for part in (times, *(times[side] for side in sides))
            for values in (part, np.diff(part))
        ],
        "N-gram": [_ngram_counts(outgoing.astype(np.int64), n) for n in range(2, 7)],
        "Transposition": [fitted(side, 300) for side in sides],
        "Interval": [
            part
            for gaps in map(np.diff, sides)
            for part in (fitted(gaps, 300), fitted(np.bincount(gaps), 50))
        ],
        "Distribution": [outgoing_by_window(cells, 200), _summary(outgoing_by_window(cells, 200))],
        "Burst": [_summary(bursts), [len(bursts), *((bursts > n).sum() for n in (5, 10, 20))]],
        "First 20": [fitted(np.sign(cells), 20)],
        "First 30": [[outgoing[:30].sum()]],
        "Last 30": [[outgoing[-30:].sum()]],
        "Cells a second": [fitted(np.bincount(times.astype(np.int64)), 100)],
        "CUMUL": [cumulative_sizes(cells)],
    }
    return {name: np.concatenate(parts).astype(np.float32) for name, parts in families.items()}


def _summary(values: Floats | Integers) -> list[float]:
    if len(values) == 0:
        return [0.0] * 6
    quartiles = np.sort(values)[np.arange(1, 5) * (len(values) - 1) // 4]
    return [float(values.mean()), float(values.std()), *quartiles]


def _ngram_counts(bits: Integers, n: int) -> Integers:
    codes = np.convolve(bits, 2 ** np.arange(n), mode="valid")
    return np.bincount(codes, minlength=2**n)

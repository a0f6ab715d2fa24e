"""The deep attacks: each is a view of the traces and a network."""

from collections.abc import Callable

import numpy as np
from torch import nn

from mockingbird_lab.attacks import networks
from mockingbird_lab.attacks.training import Effort, predict, train
from mockingbird_lab.traces import CELLS, Floats, Split, Traces

AWF_CELLS = 3000
RF_SLOTS = 1800
RF_SLOT_SECONDS = 80 / RF_SLOTS


def df(split: Split, effort: Effort) -> Floats:
    return _attack(
        lambda traces: np.sign(traces.signed_times),
        lambda: networks.DeepFingerprinting(CELLS, split.site_count),
        split,
        effort,
    )


def awf(split: Split, effort: Effort) -> Floats:
    return _attack(
        lambda traces: np.sign(traces.signed_times[:, None, None, :AWF_CELLS]),
        lambda: networks.automated_fingerprinting(AWF_CELLS, split.site_count),
        split,
        effort,
    )


def rf(split: Split, effort: Effort) -> Floats:
    # Slots that nearly every trace leaves empty cost as much to train on as the others.
    usual_end = np.quantile(np.abs(split.training.signed_times).max(axis=1), 0.97)
    slots = int(np.clip(usual_end / RF_SLOT_SECONDS, 80, RF_SLOTS))
    return _attack(
        lambda traces: aggregation_matrices(traces, slots),
        lambda: networks.robust_fingerprinting(split.site_count),
        split,
        effort,
    )


def aggregation_matrices(traces: Traces, slots: int) -> Floats:
    """RF's input: cells by direction and time slot. The last slot takes all later cells."""
    matrices = np.zeros((len(traces), 1, 2, slots), dtype=np.float32)
    for matrix, cells in zip(matrices, traces, strict=True):
        slot = np.minimum(np.abs(cells) // RF_SLOT_SECONDS, slots - 1).astype(np.int64)
        matrix[0] = np.bincount(slot + slots * (cells < 0), minlength=2 * slots).reshape(2, slots)
    return matrices


def _attack(
    view: Callable[[Traces], Floats], build: Callable[[], nn.Module], split: Split, effort: Effort
) -> Floats:
    return predict(train(build, view(split.training), split, effort), view(split.unseen))

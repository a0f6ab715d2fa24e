"""A small network on burst sizes: the target of the Carlini-Wagner baseline, and an attack."""

import numpy as np
import torch
from torch import Tensor, nn

from mockingbird_lab.attacks.training import Effort, predict, train
from mockingbird_lab.traces import Floats, Split, Traces, bursts_of, fitted

BURSTS = 250


def surrogate(split: Split, effort: Effort) -> Floats:
    return predict(train_surrogate(split, effort), burst_rows(split.unseen))


def train_surrogate(split: Split, effort: Effort) -> nn.Module:
    def build() -> nn.Module:
        layers: list[nn.Module] = [_BurstFeatures(), nn.BatchNorm1d(2 * BURSTS, eps=0.1)]
        for inputs in (2 * BURSTS, 256):
            layers += [nn.Linear(inputs, 256), nn.BatchNorm1d(256), nn.ReLU()]
        return nn.Sequential(*layers, nn.Linear(256, split.site_count))

    return train(build, burst_rows(split.training), split, effort)


def burst_rows(traces: Traces) -> Floats:
    return np.stack([fitted(bursts_of(cells), BURSTS) for cells in traces])


class _BurstFeatures(nn.Module):
    """Logarithms of the sizes and of their running sum, with gradients for the baseline."""

    def forward(self, bursts: Tensor) -> Tensor:
        return torch.cat([bursts, bursts.cumsum(dim=1)], dim=1).log1p()

"""One training recipe for every network: a fixed number of epochs, with nothing to select."""

import ctypes
import math
import platform
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from mockingbird_lab.traces import Floats, Split

BATCH = 32
RATE = 2e-3
DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")


@dataclass(frozen=True)
class Effort:
    """An epoch is as many traces as there are training visits, however many copies each has."""

    epochs: int
    seed: int


def train(
    build: Callable[[], nn.Module], inputs: Floats, split: Split, effort: Effort
) -> nn.Module:
    """Trains a new network on `inputs`, which has a row for each of the split's training traces."""
    _keep_freed_memory()
    torch.manual_seed(effort.seed)
    network = build().to(DEVICE, memory_format=torch.channels_last)  # type: ignore[call-overload]
    rows, sites = torch.from_numpy(inputs), torch.from_numpy(split.training.sites)
    steps_an_epoch = math.ceil(len(split.training.first_copies()) / BATCH)
    optimizer = torch.optim.AdamW(network.parameters(), RATE, weight_decay=0.05, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimizer, RATE, effort.epochs * steps_an_epoch, pct_start=0.15, anneal_strategy="linear"
    )
    batches = _batches(len(rows))
    for _ in range(effort.epochs * steps_an_epoch):
        batch = next(batches)
        scores = forward(network, rows[batch])
        loss = nn.functional.cross_entropy(scores, sites[batch].to(DEVICE), label_smoothing=0.1)
        optimizer.zero_grad()
        loss.backward()  # type: ignore[no-untyped-call]
        optimizer.step()
        schedule.step()
    trained: nn.Module = network.eval().requires_grad_(False)
    return trained


def predict(network: nn.Module, inputs: Floats) -> Floats:
    """A score for each input and site."""
    # Traces come in order of site, and DF lets neighbours in a batch touch at their edges.
    order = torch.randperm(len(inputs))
    batches = torch.split(torch.from_numpy(inputs)[order], BATCH)
    scores = torch.cat([forward(network, batch).cpu() for batch in batches])
    return np.asarray(scores[order.argsort()], dtype=np.float32)


def forward(network: nn.Module, batch: Tensor) -> Tensor:
    """Runs the network in bfloat16 where the hardware has it. Emulation is slower than float32."""
    on_gpu = DEVICE.type == "cuda"
    native = torch.cuda.is_bf16_supported() if on_gpu else torch.cpu._is_avx512_bf16_supported()
    with torch.autocast(DEVICE.type, torch.bfloat16, enabled=native):
        scores: Tensor = network(batch.to(DEVICE))
    return scores.float()


def _batches(rows: int) -> Iterator[Tensor]:
    while True:
        # Batch normalization is erratic on a short last batch.
        order = torch.randperm(rows)
        yield from torch.split(order[: max(rows - rows % BATCH, BATCH)], BATCH)


def _keep_freed_memory() -> None:
    """By default glibc returns each large tensor to the kernel, and faults the next one in."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, most_mappings = -1, -4
        ctypes.CDLL(None).mallopt(trim_threshold, 2**31 - 1)
        ctypes.CDLL(None).mallopt(most_mappings, 0)

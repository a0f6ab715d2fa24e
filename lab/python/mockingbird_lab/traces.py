"""Traces as `mockingbird trial --export` writes them, and the views that attacks take of them."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]
Integers = NDArray[np.int64]

CELLS = 10_000


@dataclass(frozen=True)
class Traces:
    """A row of `CELLS` for each trace: seconds, negative if incoming, and then zeros."""

    signed_times: Floats
    sites: Integers
    visit_numbers: Integers

    @classmethod
    def load(cls, path: Path) -> Self:
        with np.load(path) as arrays:
            rows = arrays["X"][:, :CELLS].astype(np.float32)
            rows = np.pad(rows, ((0, 0), (0, CELLS - rows.shape[1])))
            return cls(rows, arrays["y"].astype(np.int64), arrays["visit_numbers"].astype(np.int64))

    def where(self, chosen: NDArray[np.bool_]) -> Self:
        return type(self)(self.signed_times[chosen], self.sites[chosen], self.visit_numbers[chosen])

    def first_copies(self) -> Integers:
        """The index of one defended copy of each visit."""
        return np.unique(np.c_[self.sites, self.visit_numbers], axis=0, return_index=True)[1]

    def __len__(self) -> int:
        return len(self.sites)

    def __iter__(self) -> Iterator[Floats]:
        """Each trace's cells, without the fill."""
        return (row[row != 0] for row in self.signed_times)


@dataclass(frozen=True)
class Split:
    """What an attacker trains on, and what it is scored on."""

    training: Traces
    unseen: Traces

    @classmethod
    def load(cls, folder: Path) -> Self:
        return cls(Traces.load(folder / "training.npz"), Traces.load(folder / "unseen.npz"))

    @property
    def site_count(self) -> int:
        return int(max(self.training.sites.max(), self.unseen.sites.max())) + 1


def bursts_of(cells: Floats) -> Integers:
    """The sizes of the bursts. The first is outgoing, so it may be empty."""
    outgoing = np.concatenate([[True], cells > 0])
    turns = np.flatnonzero(outgoing[1:] != outgoing[:-1])
    return np.diff(turns, prepend=0, append=len(cells))


def fitted(values: NDArray[np.number], length: int, fill: float = 0) -> Floats:
    """The first `length` values, filled up if there are fewer."""
    row = np.full(length, fill, dtype=np.float32)
    row[: len(values)] = values[:length]
    return row


def cumulative_sizes(cells: Floats) -> Floats:
    """Incoming less outgoing cells so far, at 100 evenly spaced points."""
    balance = np.cumsum(-np.sign(cells))
    points = np.linspace(0, len(cells) - 1, 100)
    return np.asarray(np.interp(points, np.arange(len(cells)), balance), dtype=np.float32)


def outgoing_by_window(cells: Floats, windows: int) -> Integers:
    """Outgoing cells in each of the first windows of 30 cells."""
    return np.bincount(np.flatnonzero(cells[: 30 * windows] > 0) // 30, minlength=windows)

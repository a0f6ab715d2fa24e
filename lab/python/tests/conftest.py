import numpy as np
import pytest

from mockingbird_lab.attacks.training import Effort
from mockingbird_lab.traces import CELLS, Split, Traces, fitted


def visits(numbers: range) -> Traces:
    """Three sites that differ in the size of their incoming bursts."""
    rng = np.random.default_rng(numbers.start)
    labels = [(site, number) for site in range(3) for number in numbers]
    rows = []
    for site, _ in labels:
        bursts = np.c_[rng.integers(1, 3, 8), rng.integers(0, 4, 8) + 4 + 9 * site].ravel()
        directions = np.repeat(np.resize([1, -1], len(bursts)), bursts)
        rows.append(fitted(directions * rng.uniform(0.01, 0.02, len(directions)).cumsum(), CELLS))
    return Traces(np.stack(rows), *np.array(labels).T.copy())


@pytest.fixture(scope="session")
def split() -> Split:
    return Split(visits(range(20)), visits(range(20, 30)))


@pytest.fixture
def effort() -> Effort:
    # Batch normalization needs some 60 steps to settle.
    return Effort(epochs=32, seed=1)

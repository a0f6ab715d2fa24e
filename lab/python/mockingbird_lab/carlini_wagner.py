"""The paper's baseline: adversarial examples by Carlini and Wagner's method (appendices A and B).

Both forms only add cells to bursts that exist. Their output has an order of cells but no timing.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn

from mockingbird_lab.attacks.surrogate import BURSTS, burst_rows
from mockingbird_lab.attacks.training import DEVICE
from mockingbird_lab.traces import CELLS, Traces, bursts_of, fitted

SEARCHES = 5
STEPS = 50
TARGETS = 8
# In logits. With none, rounding to whole cells undoes an example.
CONFIDENCE = 2.0

Method = Callable[[nn.Module, Tensor, Tensor], Tensor]


def defend(traces: Traces, network: nn.Module, method: Method) -> tuple[Traces, float]:
    """The padded traces, and their extra cells as a share of the real ones."""
    bursts, sites = torch.from_numpy(burst_rows(traces)), torch.from_numpy(traces.sites)
    dummies = method(network, bursts.to(DEVICE), sites.to(DEVICE)).round().long().cpu().numpy()
    rows = []
    for cells, added in zip(traces, dummies, strict=True):
        sizes = bursts_of(cells)
        sizes[:BURSTS] += added[: len(sizes)]
        rows.append(fitted(np.repeat(np.resize([1, -1], len(sizes)), sizes), CELLS))
    extra_cells = dummies.sum() / np.count_nonzero(traces.signed_times)
    return replace(traces, signed_times=np.stack(rows)), float(extra_cells)


def untargeted(network: nn.Module, bursts: Tensor, sites: Tensor) -> Tensor:
    """Equations 1 and 3: the least padding by L2 that leaves the site, with a search for c."""
    scale = bursts.amax(dim=0).clamp(min=1) * (bursts > 0)
    best, least = torch.zeros_like(bursts), torch.full_like(bursts[:, 0], torch.inf)
    low, high = torch.full_like(least, 1e-4), torch.full_like(least, 1e2)
    for _ in range(SEARCHES):
        weight = (low * high).sqrt()
        root = torch.full_like(bursts, 0.01, requires_grad=True)
        optimizer = torch.optim.Adam([root], 0.01)
        succeeded = torch.zeros_like(sites, dtype=torch.bool)
        for _ in range(STEPS):
            padding, distance = root.square() * scale, root.square().norm(dim=1)
            lead = _lead(network(bursts + padding), sites)
            succeeded |= lead <= -CONFIDENCE
            better = (lead <= -CONFIDENCE) & (distance < least)
            best[better], least[better] = padding.detach()[better], distance.detach()[better]
            _step(optimizer, distance + weight * lead.clamp(min=-CONFIDENCE))
        low, high = torch.where(succeeded, low, weight), torch.where(succeeded, weight, high)
    return torch.where(least.isfinite()[:, None], best, padding.detach())


def tuned(most_extra: float, steps: int) -> Method:
    """Equations 10 to 14: toward a random site within a budget, and a new one after `steps`."""

    def method(network: nn.Module, bursts: Tensor, sites: Tensor) -> Tensor:
        site_count = network(bursts[:1]).shape[1]
        budget = most_extra * bursts.sum(dim=1, keepdim=True)
        root = torch.full_like(bursts, 0.1, requires_grad=True)
        optimizer = torch.optim.Adam([root], 0.1)
        result, arrived = torch.zeros_like(bursts), torch.zeros_like(sites, dtype=torch.bool)
        for _ in range(TARGETS):
            targets = (sites + torch.randint_like(sites, 1, site_count)) % site_count
            for _ in range(steps):
                wanted = root.square() * bursts.mean(dim=0) * (bursts > 0)
                padding = wanted * (budget / wanted.sum(dim=1, keepdim=True)).clamp(max=1)
                lead = _lead(network(bursts + padding), targets)
                result[~arrived] = padding.detach()[~arrived]
                arrived |= lead > 0
                _step(optimizer, -lead)
        return result

    return method


def _lead(scores: Tensor, sites: Tensor) -> Tensor:
    """How far each given site's score is above the best other."""
    others = scores.scatter(1, sites[:, None], -torch.inf)
    return scores.gather(1, sites[:, None])[:, 0] - others.amax(dim=1)


def _step(optimizer: torch.optim.Optimizer, losses: Tensor) -> None:
    optimizer.zero_grad()
    torch.autograd.backward(losses.sum())
    optimizer.step()

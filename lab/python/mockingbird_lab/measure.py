"""Measures cells: by `mockingbird trial` itself, or by an attack on the traces that it exports."""

import os
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from mockingbird_lab import carlini_wagner
from mockingbird_lab.attacks import ATTACKS
from mockingbird_lab.attacks.surrogate import train_surrogate
from mockingbird_lab.attacks.training import Effort
from mockingbird_lab.leakage import leakage
from mockingbird_lab.product import Product
from mockingbird_lab.results import ATTACKERS, Baseline, Result, Row
from mockingbird_lab.traces import Floats, Integers, Split


@dataclass(frozen=True)
class Bench:
    product: Product
    effort: Effort

    def measure(self, row: Row, attacks: Sequence[str]) -> dict[str, Result]:
        """`attacks` are any of the trial's own, or else a single one."""
        started = cpu_seconds()
        if attacks[0] in ATTACKERS:
            trial = self.product.trial(row, attacks)
            found = {name: replace(_cost(trial), **trial["attacks"][name]) for name in attacks}
        else:
            found = {attacks[0]: self._on_export(row, attacks[0])}
        each = (cpu_seconds() - started) / len(found)
        return {name: replace(result, cpu_seconds=each) for name, result in found.items()}

    def _on_export(self, row: Row, attack: str) -> Result:
        split, cost = self._export(row)
        if attack == "leakage":
            return replace(cost, leaked_bits=leakage(split))
        return replace(cost, top=top_ten(ATTACKS[attack](split, self.effort), split.unseen.sites))

    def _export(self, row: Row) -> tuple[Split, Result]:
        if row.baseline:
            split, cost = self._export(replace(row, baseline=None, trains_on_all=True))
            split, extra_cells = against_baseline(split, row.attack_from, row.baseline, self.effort)
            return split, replace(cost, extra_cells=extra_cells)
        with tempfile.TemporaryDirectory(dir=self.product.work) as folder:
            trial = self.product.trial(row, [], Path(folder))
            return Split.load(Path(folder)), _cost(trial)


def against_baseline(
    undefended: Split, attack_from: int, baseline: Baseline, effort: Effort
) -> tuple[Split, float]:
    """As in the paper, an attacker who does not retrain has the target network's training set."""
    early = undefended.training.visit_numbers < attack_from
    detector_set = undefended.training.where(early)
    target = train_surrogate(replace(undefended, training=detector_set), effort)
    method = (
        carlini_wagner.untargeted
        if baseline.budget is None
        else carlini_wagner.tuned(baseline.budget, baseline.steps)
    )
    unseen, extra_cells = carlini_wagner.defend(undefended.unseen, target, method)
    if not baseline.retrained:
        return Split(detector_set, unseen), extra_cells
    training, _ = carlini_wagner.defend(undefended.training.where(~early), target, method)
    return Split(training, unseen), extra_cells


def top_ten(scores: Floats, sites: Integers) -> list[float]:
    """How often the site is among the first one to ten guesses. Ties go by the sites' order."""
    ranks = (np.argsort(-scores, axis=1, kind="stable") == sites[:, None]).argmax(axis=1)
    return [float((ranks < guesses).mean()) for guesses in range(1, 11)]


def _cost(trial: dict[str, Any]) -> Result:
    return Result(trial["extra_cells"], trial["extra_time"], trial["defense"], trial["unseen"], 0)


def cpu_seconds() -> float:
    times = os.times()
    return times.user + times.system + times.children_user + times.children_system

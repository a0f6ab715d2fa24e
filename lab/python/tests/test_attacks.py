from dataclasses import replace

import numpy as np
import pytest

from mockingbird_lab.attacks import ATTACKS
from mockingbird_lab.attacks.deep import aggregation_matrices
from mockingbird_lab.attacks.knn import learn_weights
from mockingbird_lab.leakage import bits, leakage
from mockingbird_lab.measure import against_baseline, top_ten
from mockingbird_lab.results import Baseline
from mockingbird_lab.traces import CELLS, Traces, bursts_of


@pytest.mark.parametrize("name", ATTACKS)
def test_every_attack_tells_three_plain_sites_apart(name, split, effort):
    assert top_ten(ATTACKS[name](split, effort), split.unseen.sites)[0] >= 0.8


def test_a_seed_fixes_a_training(split, effort):
    first, again, other = (
        ATTACKS["awf"](split, replace(effort, epochs=1, seed=n)) for n in (1, 1, 2)
    )
    assert (first == again).all()
    assert (first != other).any()


def test_an_export_is_filled_up_and_copies_of_a_visit_count_once(tmp_path):
    rows = [[1e-6, -0.01, -0.05, 9.0], [-1e-6, 0.02, 0, 0], [1e-6, 0, 0, 0]]
    np.savez(tmp_path / "a.npz", X=rows, y=[0, 0, 1], visit_numbers=[7, 7, 7])
    traces = Traces.load(tmp_path / "a.npz")
    assert traces.signed_times.shape == (3, CELLS)
    assert traces.first_copies().tolist() == [0, 2]
    assert [bursts_of(cells).tolist() for cells in traces] == [[1, 2, 1], [0, 1, 1], [1]]
    assert aggregation_matrices(traces, 3)[0, 0].tolist() == [[1, 0, 1], [1, 1, 0]]


def test_weight_moves_to_the_feature_that_names_the_site():
    rng, sites = np.random.default_rng(0), np.arange(300) % 3
    rows = np.c_[sites, rng.normal(0, 5, (300, 4))].astype(np.float32)
    weights = learn_weights(rows, sites, rng)
    assert weights[0] > 5 * weights[1:].max()


def test_equal_scores_do_no_better_than_chance():
    assert top_ten(np.zeros((4, 4)), np.arange(4))[:5] == [0.25, 0.5, 0.75, 1, 1]


def test_leakage_is_all_bits_for_the_site_itself_and_none_for_noise(split):
    sites = np.arange(400) % 4
    seen, scored = np.random.default_rng(0).normal(size=(2, 400))
    assert bits(sites, sites, sites, sites) == pytest.approx(2, abs=0.1)
    assert bits(seen, sites, scored, sites) < 0.02
    assert leakage(split)["Cell count"] > 1


@pytest.mark.parametrize("budget", [None, 2.0])
def test_the_baseline_only_pads_and_fools_its_target(budget, split, effort):
    defended, extra_cells = against_baseline(split, 15, Baseline(False, budget), effort)
    for before, after in zip(split.unseen, defended.unseen, strict=True):
        assert (bursts_of(after) >= bursts_of(before)).all()
    assert 0 < extra_cells <= (budget or np.inf)
    # The site with the largest bursts cannot be padded into another.
    assert top_ten(ATTACKS["surrogate"](defended, effort), split.unseen.sites)[0] < 0.7


def test_an_attacker_who_retrains_has_other_visits_than_the_target(split, effort):
    defended, _ = against_baseline(split, 15, Baseline(True, 0.5, steps=1), effort)
    assert set(defended.training.visit_numbers) == set(range(15, 20))

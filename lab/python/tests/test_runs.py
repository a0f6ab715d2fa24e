from concurrent.futures import ThreadPoolExecutor

import pytest

from mockingbird_lab import plan
from mockingbird_lab.__main__ import main
from mockingbird_lab.page import refreshed
from mockingbird_lab.results import LabError, Result, Results
from mockingbird_lab.runner import run
from mockingbird_lab.tables import curves

DEFAULT = plan.contender(plan.WANG14, "flock")
PLAN = [(plan.UNDEFENDED, ["df", "forest", "burst_network"]), (DEFAULT, ["rf", "knn"])]


def result(accuracy=0.5, extra_cells=0.6, extra_time=0.2):
    return Result(extra_cells, extra_time, "none", 1000, 1.0, top=[accuracy] * 10)


def calls_of_a_run(results, failing=None):
    calls = []

    def measure(row, attacks):
        if failing in attacks:
            raise MemoryError("out of memory")
        calls.append(attacks)
        return dict.fromkeys(attacks, result())

    with ThreadPoolExecutor(1) as pool:
        run(PLAN, results, measure, pool, lambda _: None)
    return calls


def test_a_failure_spares_the_other_cells_and_a_run_resumes(tmp_path):
    with pytest.raises(LabError, match=r"1 of 4 steps failed.*out of memory"):
        calls_of_a_run(Results(tmp_path), failing="rf")
    assert calls_of_a_run(Results(tmp_path)) == [["rf"]]
    assert calls_of_a_run(Results(tmp_path)) == []


def test_a_damaged_cell_is_named(tmp_path):
    Results(tmp_path).put(DEFAULT, "rf", result())
    next(tmp_path.glob("*/rf.json")).write_text("{")
    with pytest.raises(LabError, match=r"rf\.json.*delete it"):
        calls_of_a_run(Results(tmp_path))


def test_no_two_cells_share_a_file():
    cells = [f"{row} {attack}" for row, attacks in plan.PLAN for attack in attacks]
    assert len(set(cells)) == len(cells)


def test_the_margin_is_wilsons():
    assert Result(0, 0, "none", 10, 0, [0.8]).margin == pytest.approx((0.943 - 0.490) / 2, abs=1e-3)


@pytest.mark.parametrize(("extra_time", "wins"), [(0.1, True), (0.3, False)])
def test_a_rival_that_is_better_on_every_count_stands_out(extra_time, wins, tmp_path):
    results = Results(tmp_path)
    results.put(DEFAULT, "decisions", result(0.1))
    results.put(plan.contender(plan.WANG14, "tamaraw"), "forest", result(0.05, 0.5, extra_time))
    assert "(x2.00)" in curves(results)
    assert ("**5.0 at 50" in curves(results)) == wins


def test_a_page_gets_the_finished_cells_and_keeps_its_prose(tmp_path):
    Results(tmp_path / "seed-1/cells").put(plan.UNDEFENDED, "forest", result(0.9))
    page = tmp_path / "page.md"
    page.write_text("Before\n<!-- leading -->stale<!-- end -->\nAfter\n")
    main(["--work", str(tmp_path), "--page", str(page)])
    text = page.read_text("utf-8")
    assert text.startswith("Before\n") and text.endswith("After\n") and "stale" not in text
    assert "| No defense | **90.0 ± 1.9** | 60 | 20 |" in text
    assert "RegulaTor" in (tmp_path / "evaluation.svg").read_text("utf-8")
    with pytest.raises(LabError, match="asks for `nothing`"):
        refreshed("<!-- nothing --><!-- end -->", {})


@pytest.mark.parametrize(
    ("words", "says"),
    [
        ([], "give --wang14"),
        (["--wang14", "absent"], "absent does not exist"),
        (["--wang14", ".", "--only", "buflo"], "no such cells"),
        (["--wang14", ".", "--mockingbird", "./absent"], "cargo build"),
        (["--wang14", ".", "--mockingbird", "false"], "`false .*` failed"),
    ],
)
def test_a_mistake_is_explained(words, says, tmp_path):
    with pytest.raises(SystemExit, match=says):
        main(["--work", str(tmp_path), *words])

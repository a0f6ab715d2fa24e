import pytest

from mockingbird_lab import plan
from mockingbird_lab.__main__ import main
from mockingbird_lab.page import refreshed
from mockingbird_lab.results import LabError, Result, Results
from mockingbird_lab.runner import run
from mockingbird_lab.tables import estimate

PLAN = [(plan.UNDEFENDED, ["df", "forest", "burst_network"]), (plan.DEFAULT, ["rf", "knn"])]


def result(accuracy=0.5):
    return Result(0.6, 0.2, "recorded", 1000, 1.0, top=[accuracy] * 10)


def calls_of_a_run(results, interrupted_at=None):
    calls = []

    def measure(row, attacks):
        if interrupted_at in attacks:
            raise KeyboardInterrupt
        calls.append(attacks)
        return dict.fromkeys(attacks, result())

    run(PLAN, results, measure, lambda _: None)
    return calls


def test_a_run_resumes_where_it_was_interrupted(tmp_path):
    with pytest.raises(KeyboardInterrupt):
        calls_of_a_run(Results(tmp_path), interrupted_at="rf")
    assert calls_of_a_run(Results(tmp_path)) == [["rf"], ["knn"]]
    assert calls_of_a_run(Results(tmp_path)) == []


def test_cells_that_are_finished_or_in_other_hands_are_skipped(tmp_path):
    results = Results(tmp_path)
    results.put(plan.UNDEFENDED, "forest", result())
    with results.claim(plan.DEFAULT, "rf"):
        assert calls_of_a_run(results) == [["burst_network"], ["df"], ["knn"]]


def test_a_damaged_cell_is_named(tmp_path):
    Results(tmp_path).put(plan.DEFAULT, "rf", result())
    next(tmp_path.glob("*/rf.json")).write_text("{")
    with pytest.raises(LabError, match=r"rf\.json.*delete it"):
        calls_of_a_run(Results(tmp_path))


def test_no_two_rows_share_a_folder():
    rows = {row for setting in plan.SETTINGS.values() for row, _ in setting.plan}
    assert len({str(row) for row in rows}) == len(rows)


def test_the_interval_is_wilsons():
    assert Result(0, 0, "none", 10, 0, [0.8]).interval == pytest.approx((0.490, 0.943), abs=1e-3)


@pytest.mark.parametrize(("accuracy", "verdict"), [(0.115, "| no |"), (0.125, "| **yes** |")])
def test_an_attack_beyond_the_audits_margin_is_flagged(accuracy, verdict, tmp_path):
    results = Results(tmp_path)
    results.put(plan.DEFAULT, "decisions", result(0.1))
    results.put(plan.DEFAULT, "rf", result(accuracy))
    assert estimate(results).endswith(verdict)


def test_a_page_gets_the_finished_cells_and_keeps_its_prose(tmp_path):
    Results(tmp_path / "full-seed-1").put(plan.UNDEFENDED, "df", result(0.9))
    page = tmp_path / "page.md"
    page.write_text("Before\n<!-- control -->stale<!-- end -->\nAfter\n")
    main(["full", "--work", str(tmp_path), "--page", str(page)])
    text = page.read_text("utf-8")
    assert text.startswith("Before\n") and text.endswith("After\n") and "stale" not in text
    assert "| 30-59 | · | · | · | · | · | · | · | 90.0 ± 1.9 |" in text
    assert "No defense" in (tmp_path / "evaluation.svg").read_text("utf-8")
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
        main(["quick", "--work", str(tmp_path), *words])

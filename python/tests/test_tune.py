import math

import numpy as np
import paceline
import pytest


def branin(at):
    x, y = at["x"], at["y"]
    return (
        (y - 5.1 / (4 * math.pi**2) * x**2 + 5 / math.pi * x - 6) ** 2 + 10 * (1 - 1 / (8 * math.pi)) * math.cos(x) + 10
    )


PLANE = {"x": (-5.0, 10.0), "y": {"low": 0.0, "high": 15.0}}


def test_it_finds_branins_published_minimum(tmp_path):
    found = paceline.tune(branin, PLANE, budget=50, report=tmp_path / "page.html")
    assert found.best.value == pytest.approx(0.397887, abs=0.05)
    assert found.best.value == branin(found.best.parameters) and len(found.trials) == 50
    assert "Best so far" in (tmp_path / "page.html").read_text()


def test_failures_are_recorded_and_a_small_space_ends():
    def objective(at):
        return None if at["n"] == 4 else len(at["word"]) * at["scale"] / at["n"]

    space = {"n": range(0, 6, 2), "word": ("a", "bb"), "scale": np.array([1, 3])}
    with pytest.warns(paceline.PacelineWarning):
        found = paceline.tune(objective, space, 99, maximize=True, constraints="scale = 1 OR word = 'a'")
    assert found.exhausted and found.best == paceline.Trial(
        parameters={"n": 2, "word": "a", "scale": 3}, value=1.5, status="ok"
    )
    assert sorted(trial.status for trial in found.trials) == ["failed"] * 3 + ["ok"] * 3 + ["silent"] * 3
    assert any("ZeroDivisionError" in trial.note for trial in found.trials)


def test_an_interrupted_search_resumes_to_the_same_trials(tmp_path):
    calls = []

    def interrupted(at):
        calls.append(at)
        if len(calls) == 8:
            raise KeyboardInterrupt
        return branin(at)

    with pytest.raises(KeyboardInterrupt):
        paceline.tune(interrupted, PLANE, 12, journal=tmp_path / "journal")
    assert paceline.tune(interrupted, PLANE, 12, journal=tmp_path / "journal") == paceline.tune(branin, PLANE, 12)
    assert len(calls) == 13


@pytest.mark.parametrize("space", [{}, {"x": (3, 1)}, {"x": [object()]}, {"x": {"lo": 1}}, {"x": range(0)}])
def test_a_wrong_space_is_refused(space):
    with pytest.raises(paceline.UsageError):
        paceline.tune(branin, space)


def test_training_reports_the_options_that_it_chose():
    x = np.linspace(0, 6, 400)
    data = {"x": x, "y": np.sin(3 * x)}
    tuned = paceline.train(data, target="y", trees=5, tune=8)
    assert tuned.summary.tuned["learning_rate"] > 0.1
    assert np.array_equal(
        tuned.predict(data), paceline.train(data, target="y", trees=5, **tuned.summary.tuned).predict(data)
    )


def test_asking_and_telling_in_turn_makes_the_trials_of_tune():
    search = paceline.Search(PLANE, 12, seed=3)
    while (setting := search.ask()) is not None:
        search.tell(setting, branin(setting))
    assert search.result() == paceline.tune(branin, PLANE, 12, seed=3)


def test_batches_are_told_in_any_order_and_their_journal_resumes(tmp_path):
    pending = []
    for _ in range(10):
        search = paceline.Search(PLANE, journal=tmp_path / "journal")
        for setting in pending:
            search.tell(setting, branin(setting))
        batch = [search.ask() for _ in range(5)]
        for setting in batch[:0:-1]:
            search.tell(setting, np.float32(branin(setting)))
        pending = search.pending
        assert pending == batch[:1]
    assert len({tuple(trial.parameters.values()) for trial in search.trials}) == len(search.trials) == 49
    assert search.best.value == pytest.approx(0.397887, abs=0.1)
    assert len(paceline.tune(branin, PLANE, 50, journal=tmp_path / "journal").trials) == 50
    search.tell(pending[0], RuntimeError("no node"))
    assert len(search.trials) == 51 and "no node" in search.trials[-1].note


def test_a_search_refuses_what_is_not_a_setting_or_a_value():
    search = paceline.Search({"n": [1, 2]})
    for setting, value in [({"n": 3}, 1), ({"n": 1, "m": 1}, 1), ({}, 1), ({"n": 1}, "5"), (None, 1)]:
        with pytest.raises(paceline.UsageError):
            search.tell(setting, value)
    search.tell({"n": 1}, math.nan)
    assert search.best is None and [search.ask(), search.ask()] == [{"n": 2}, None]

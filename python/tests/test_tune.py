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

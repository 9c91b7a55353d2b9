"""The caller's functions, and living in the caller's process."""

import os
import threading

import numpy as np
import paceline
import pytest
from conftest import ROOT, command, script

PREAMBLE = """
import os, signal, sys, threading, numpy as np, paceline
X = np.random.default_rng(0).normal(size=(2000, 4)); y = X.sum(axis=1)
"""


@pytest.mark.parametrize("learner", ["boost", "forest"])
def test_a_callback_hears_each_round_and_can_stop(learner, xy):
    heard = []

    def callback(round):
        heard.append((round.number, round.value, threading.get_ident()))
        return round.number == 7

    model = paceline.train(*xy, learner=learner, trees=50, callback=callback)
    assert model.to_bytes() == paceline.train(*xy, learner=learner, trees=7).to_bytes()
    assert heard == [(number, value, threading.get_ident()) for number, value in enumerate(model.summary.curve, 1)]


def test_a_custom_loss_with_the_usual_derivatives_gives_the_usual_model(xy):
    X, y = xy
    weight, classes = np.linspace(0.5, 2, len(y)), np.digitize(y, [-1, 2])

    def squared(targets, scores):
        return scores - targets, np.ones_like(scores)

    def softmax(targets, scores):
        shares = np.exp(scores) / np.exp(scores).sum(axis=1, keepdims=True)
        return shares - np.eye(3)[targets.astype(int)], 1.5 * shares * (1 - shares)

    for options in ({"trees": 10, "weight": weight}, {"trees": 10, "patience": 3}, {"trees": 10, "holdout": 0.3}):
        own, usual = (paceline.train(X, y, objective=objective, **options) for objective in (squared, None))
        np.testing.assert_allclose(own.predict(X), usual.predict(X), atol=1e-5)
    own, usual = (paceline.train(X, classes, loss="softmax", trees=5, objective=own) for own in (softmax, None))
    np.testing.assert_allclose(own.predict_proba(X), usual.predict_proba(X), atol=1e-5)
    shifted = paceline.train(X, y, trees=100, objective=lambda targets, scores: squared(targets + 10, scores))
    assert shifted.predict(X).mean() == pytest.approx(y.mean() + 10, abs=0.01)


@pytest.mark.parametrize("unit", [1e-6, 1e4])
def test_the_scale_of_a_custom_loss_does_not_matter(xy, unit):
    scaled = paceline.train(*xy, trees=20, objective=lambda y, s: (unit * (s - y), np.full_like(s, unit)))
    np.testing.assert_allclose(scaled.predict(xy[0]), paceline.train(*xy, trees=20).predict(xy[0]), atol=1e-3)


def test_an_exception_in_the_callers_function_comes_out_as_it_is(xy):
    def fail(*_):
        raise ZeroDivisionError("mine")

    for options in ({"callback": fail, "trees": 5}, {"objective": fail, "trees": 5}, {"objective": fail}):
        with pytest.raises(ZeroDivisionError, match="mine"):
            paceline.train(*xy, **options)
    for objective, cause in [
        (lambda y, s: (s[1:], s[1:]), "shape"),
        (lambda y, s: (s * np.nan, s), "not finite"),
        (lambda y, s: (s, -np.ones_like(s)), "negative"),
    ]:
        with pytest.raises(paceline.DataError, match=cause):
            paceline.train(*xy, trees=2, objective=objective)
    with pytest.raises(paceline.UsageError, match="forest"):
        paceline.train(*xy, learner="forest", objective=fail)


def test_a_bar_is_drawn_only_when_wanted(xy, capsys):
    paceline.train(*xy, trees=5)
    assert capsys.readouterr().err == ""
    paceline.train(*xy, trees=5, progress=True)
    assert "boosting" in capsys.readouterr().err


def test_ctrl_c_from_a_thread_stops_training_and_leaves_a_checkpoint(tmp_path):
    # The other thread can run only if training has let go of the interpreter.
    ran = script(f"""{PREAMBLE}
path = {str(tmp_path / "checkpoint")!r}
def interrupt():
    while not os.path.exists(path):
        threading.Event().wait(0.01)
    signal.raise_signal(signal.SIGINT)
signal.signal(signal.SIGINT, signal.default_int_handler)
threading.Thread(target=interrupt).start()
try:
    paceline.train(X, y, trees=1_000_000, checkpoint=path)
except KeyboardInterrupt as interrupted:
    print(*interrupted.__notes__)
resumed = paceline.train(X, y, trees=1, checkpoint=path, resume=True)
assert resumed.to_bytes() == paceline.train(X, y, trees=1).to_bytes()
""")
    assert ran.returncode == 0 and "`resume`" in ran.stdout, ran.stderr


@pytest.mark.skipif(not hasattr(os, "fork"), reason="this system does not fork")
def test_a_forked_child_trains_and_predicts():
    ran = script(f"""{PREAMBLE}
def work():
    rows = {{"x": X[:, 0], "side": ["left" if own < 0 else "right" for own in X[:, 1]]}}
    models = paceline.train(rows, y, trees=5, threads=2), paceline.train(rows, y, learner="elastic-net")
    return [(own.predict(rows).sum(), own.predict({{"x": [1], "side": ["left"]}})[0]) for own in models]
expected = work()
if os.fork() == 0:
    signal.alarm(60)
    os._exit(work() != expected)
sys.exit(os.wait()[1] != 0)
""")
    assert ran.returncode == 0, ran.stderr


def test_importing_loads_no_heavy_package():
    ran = script("import sys, paceline; print(*{'numpy', 'sklearn', 'pandas', 'pyarrow', 'tqdm'} & set(sys.modules))")
    assert (ran.returncode, ran.stdout.strip()) == (0, "")


@pytest.mark.parametrize(
    "variable", ["OMPI_COMM_WORLD_SIZE=4", "SLURM_STEP_NUM_TASKS=4", "PMIX_RANK=0", "PALS_RANKID=0"]
)
def test_a_build_without_mpi_shares_no_work_under_a_launcher_but_runs_the_rest(monkeypatch, variable):
    monkeypatch.setenv(*variable.split("="))
    infer = ["infer", ROOT / "samples" / "lawn.bif"]
    refused = command(*infer)
    assert refused.returncode == 2 and "ranks" in refused.stderr and "--features mpi" in refused.stderr
    assert command("--version").stdout.startswith("paceline") and "cpu" in command("devices").stdout
    monkeypatch.setenv("PACELINE_MPI", "off")
    assert command(*infer).returncode == 0

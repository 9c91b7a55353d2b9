"""Forecasts, scaling and comparisons give what the command gives."""

import json
import subprocess
import sys

import numpy as np
import paceline
import pytest


def command(*words):
    done = subprocess.run(
        [sys.executable, "-m", "paceline", *map(str, words)], capture_output=True, text=True, check=True
    )
    return done.stdout


def printed(*words):
    found = json.loads(command(*words, "--json"))
    del found["warnings"]
    return found


@pytest.fixture
def rows(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    x = np.random.default_rng(0).normal(size=(3000, 3))
    path = tmp_path / "rows.csv"
    np.savetxt(path, np.c_[x, x.sum(axis=1)], delimiter=",", header="a,b,c,y", comments="")
    return path


def test_scale_reads_timings_as_the_command_does(tmp_path):
    path = tmp_path / "runs.csv"
    path.write_text("workers,seconds\n" + "".join(f"{n},{1 + 16 / n}\n" for n in (1, 2, 4, 8, 16)))
    found = paceline.scale(from_=path, predict=32)
    assert dict(found) == printed("scale", "--from", path, "--predict", 32)
    assert repr(found) == command("scale", "--from", path, "--predict", 32).rstrip()
    found.save_report(tmp_path / "page.html")
    assert "<svg" in (tmp_path / "page.html").read_text()
    with pytest.raises(paceline.UsageError, match="`repeats` does not apply to `from_`"):
        paceline.scale(from_=path, repeats=2)


@pytest.mark.filterwarnings("ignore::paceline.PacelineWarning")
def test_scale_times_a_command(tmp_path):
    paceline.scale([sys.executable, "-c", "{workers}"], workers=[1, 2], repeats=2, out=tmp_path / "runs.csv")
    assert sorted(line[0] for line in (tmp_path / "runs.csv").read_text().splitlines()[1:]) == ["1", "1", "2", "2"]


@pytest.mark.filterwarnings("ignore::paceline.PacelineWarning")
def test_forecasts_and_comparisons_are_the_commands(rows, tmp_path):
    found = paceline.forecast(rows, "y", trees=40, rows=1_000_000, no_probe=True, threads=2)
    flags = "--target y --trees 40 --rows 1e6 --no-probe --threads 2".split()
    assert dict(found) == printed("forecast", "train", rows, *flags)
    assert (found["rows"], found["rounds"]) == (1_000_000, 40)
    frame = {"a": np.arange(500.0), "y": np.arange(500.0) % 7}
    assert paceline.forecast(frame, "y", trees=5)["measured"]

    traces = [tmp_path / f"{threads}.json" for threads in (1, 2)]
    for threads, trace in enumerate(traces, 1):
        paceline.train(rows, "y", trees=5, threads=threads, trace=trace)
    assert dict(paceline.compare(traces)) == printed("compare", *traces)
    assert dict(paceline.forecast_trace(traces[0], rows=9000)) == printed(
        "forecast", "trace", traces[0], "--rows", 9000
    )

    (tmp_path / "ring.txt").write_text("".join(f"{n} {(n + 1) % 50}\n" for n in range(50)))
    found = paceline.forecast_inference(tmp_path / "ring.txt", iterations=7, no_probe=True)
    assert dict(found) == printed("forecast", "infer", tmp_path / "ring.txt", "--iterations", 7, "--no-probe")


def test_the_summary_is_the_commands(rows, tmp_path):
    for options in ({"trees": 5}, {"trees": 5, "holdout": 0.2}):
        flags = [word for name, value in options.items() for word in (f"--{name}", value)]
        found = printed("train", rows, "--target", "y", "--out", tmp_path / "model.json", *flags)
        summary = paceline.train(rows, "y", **options).summary
        assert summary.measured_on == found["metrics_on"]
        for key in ("metrics", "training_metrics"):
            defined = {
                name: None if np.isnan(value) else value for name, value in (getattr(summary, key) or {}).items()
            }
            assert defined == found.get(key, {})


def test_a_message_spells_an_option_as_a_keyword_and_leaves_the_users_text_alone(rows):
    with pytest.raises(paceline.UsageError, match='`quantile` applies only to loss="quantile"'):
        paceline.train(rows, "y", quantile=0.2)
    with pytest.raises(paceline.UsageError, match="--drop"):
        paceline.train(rows, "--drop")

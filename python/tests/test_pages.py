"""Every kind of report in a real browser. `PACELINE_SCREENSHOTS=FOLDER` keeps a picture of each."""

import json
import os
import shutil
from pathlib import Path

import numpy as np
import paceline
import pytest
from conftest import ROOT, absent, command, need, trips

FAULTS = (Path(__file__).parent / "page_faults.js").read_text()
WIDTHS = (1280, 700, 360)
TRAIN = "train trips.csv --features miles,minutes_waiting_in_line,zone"
# They run in this order, since some apply the model of the one before.
JOBS = {
    "training": f"{TRAIN} --target fare --effort quick --out fare",
    "evaluation": "eval fare trips.csv",
    "predictions": "predict fare trips.csv --out predicted.csv",
    "explanation": "explain fare trips.csv --out explained.csv",
    "model": "explain fare",
    "two-classes": f"{TRAIN} --target dear --trees 20 --holdout 0.3 --out m",
    "many-classes": f"{TRAIN} --target band --learner forest --trees 5 --depth 6 --out m",
    "elastic-net": f"{TRAIN} --target fare --learner elastic-net --out m",
    "tuned-training": f"{TRAIN} --target fare --trees 3 --tune 6 --out m",
    "marginals": "infer lawn.bif --method loopy",
    "assignment": "infer lawn.bif --task map",
    "scaling": "scale --from one.csv --predict 64,256",
    "scaling-sizes": "scale --from sizes.csv --predict 32 --predict-sizes 50000",
    "tuning": "tune --replay sizes.csv --minimize seconds --budget 15",
    "profile": "calibrate --time-limit 0.01 --device cpu --out profile.json",
    "forecast": f"forecast --profile profile.json --no-probe --rows 3e11 --ranks 16 {TRAIN} --target fare --trees 9",
    "comparison": "compare small.json large.json",
}
FINE_TUNING = {
    **{"arch": "resnet18", "size": 32, "classes": 3, "images": 900, "test_images": 90, "device": "cpu", "ranks": 1},
    **{"threads": 2, "images_per_second": 80.0, "warnings": [], "weakest": [{"class": "otter", "recall": 0.4}]},
    "confusions": [{"class": "otter", "taken_for": "seal", "images": 12, "share": 0.4}],
    "history": [
        {
            "training_loss": 2 / epoch,
            "seconds": 9,
            "metrics": {"accuracy": 0.2 * epoch, "top5": 1, "logloss": 3 / epoch},
        }
        for epoch in (1, 2, 3)
    ],
}


@pytest.fixture(scope="module")
def tab():
    browser = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    with need("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=browser or absent("Chromium")).new_page()


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder, pd, noise = tmp_path_factory.mktemp("pages"), need("pandas"), np.random.default_rng(0)
    pd.DataFrame(trips(1500)).rename(columns={"wait": "minutes_waiting_in_line"}).to_csv(
        folder / "trips.csv", index=False
    )
    cases = [(size, 2**power) for size in range(1000, 11000, 1000) for power in range(5) for _ in range(3)]
    timings = pd.DataFrame(cases, columns=["size", "workers"]).eval("seconds = size / 100 / workers + 1 + workers / 10")
    timings["seconds"] *= noise.lognormal(0, 0.04, len(timings))
    timings.to_csv(folder / "sizes.csv", index=False)
    timings.tail(15).drop(columns="size").to_csv(folder / "one.csv", index=False)
    shutil.copy(ROOT / "samples" / "lawn.bif", folder)
    for name, seconds in [("small", 1), ("large", 3)]:
        steps = [{"phase": phase, "seconds": seconds, "operations": 1e9} for phase in ("histograms", "partition")]
        (folder / f"{name}.json").write_text(
            json.dumps({"format": "paceline-trace", "version": 1, "supersteps": steps})
        )
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        for name, line in JOBS.items():
            verb, *rest = line.split()
            ran = command(verb, "--report", f"{name}.html", *rest)
            assert ran.returncode == 0, ran.stderr
    paceline._native.report_fine_tuning(folder / "fine-tuning.html", json.dumps(FINE_TUNING))
    return folder


@pytest.mark.parametrize("name", [*JOBS, "fine-tuning"])
def test_a_page_has_no_overflow_broken_word_or_empty_plot(tab, folder, name):
    tab.goto((folder / f"{name}.html").as_uri())
    faults = {}
    for width in WIDTHS:
        tab.set_viewport_size({"width": width, "height": 800})
        faults[width] = tab.evaluate(FAULTS)
        if pictures := os.environ.get("PACELINE_SCREENSHOTS"):
            tab.screenshot(path=f"{pictures}/{name}-{width}.png", full_page=True)
    assert faults == {width: [] for width in WIDTHS}


@pytest.mark.parametrize(
    ("style", "fault"),
    [
        ("table { min-width: 900px }", "overflow"),
        (".facts dt { width: 2em; overflow-wrap: anywhere }", "broken word"),
        (".plot circle, .plot path { display: none }", "empty plot"),
        (".plot text { font-size: 40px }", "labels collide"),
    ],
)
def test_the_check_sees_each_fault(tab, folder, style, fault):
    tab.set_viewport_size({"width": 360, "height": 800})
    tab.goto((folder / "scaling.html").as_uri())
    tab.add_style_tag(content=style)
    assert any(found.startswith(fault) for found in tab.evaluate(FAULTS))

"""`python -m paceline.vision`. PyTorch is slow to import, so most tests call it within this process."""

import csv
import io
import json
import os
import random
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from conftest import ROOT, damage, mutants
from paceline.vision.__main__ import main

torch, timm = pytest.importorskip("torch"), pytest.importorskip("timm")
pillow, safetensors = pytest.importorskip("PIL.Image"), pytest.importorskip("safetensors.torch")

from paceline.vision import _checkpoint, _fitting, _small_maps, _weights  # noqa: E402

SAMPLES = ROOT / "crates/paceline/tests/formats"
# How the sample files were made. The checkpoint is from after the first epoch.
TINY = "train photos --test photos --arch tiny --weights none --size 8 --batch 6 --epochs 3 --learning-rate 0.03"


@timm.models.register_model
def tiny(num_classes, **_):
    """Its files are small enough to keep, and no release of timm changes it."""
    layers = [torch.nn.Conv2d(3, 4, 3, bias=False), torch.nn.BatchNorm2d(4), torch.nn.Tanh()]
    model = torch.nn.Sequential(
        *layers, torch.nn.AdaptiveAvgPool2d(1), torch.nn.Flatten(), torch.nn.Linear(4, num_classes)
    )
    model.pretrained_cfg = {"architecture": "tiny", "classifier": "5"}
    return model


def write_photos():
    """Eight pictures of each colour, in a folder of its name."""
    for channel, colour in enumerate(["red", "green", "=blue"]):
        os.makedirs(f"photos/{colour}")
        for number in range(8):
            values = (np.arange(8 * 8 * 3).reshape(8, 8, 3) * (7 + number) + 31 * channel) % 100
            values[:, :, channel] += 120
            pillow.fromarray(values.astype(np.uint8)).save(f"photos/{colour}/{number}.png")


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Runs a call in a folder that holds `photos`. It must end with `status` and say `words`."""
    monkeypatch.chdir(tmp_path)
    write_photos()

    def run(call, status=0, words=""):
        found = main([*call.split(), "--threads", "1", "--device", "cpu"])
        out, said = capsys.readouterr()
        assert found == status and words in said, said
        return json.loads(out) if "--json" in call else out

    return run


def chances(table):
    return {(row["image"], row["class"]): float(row["probability"]) for row in csv.DictReader(io.StringIO(table))}


def test_class_folders_are_learned_reported_and_classified(run):
    result = run(f"{TINY} --out m --report page.html --json")
    assert (result["images"], result["classes"], result["metrics"]["accuracy"]) == (24, 3, 1.0)
    assert "training loss" in Path("page.html").read_text()
    found = run("classify m photos --json")["predictions"]
    assert [own["class"] for own in found] == [Path(own["image"]).parent.name for own in found] and len(found) == 24
    assert '"\'=blue"' in run("classify m photos/=blue/0.png")

    documented = (ROOT / "docs/vision.md").read_text()
    assert [key for key in [*result, *result["metrics"], *result["history"][0]] if f"`{key}`" not in documented] == []


def test_test_images_are_matched_by_their_class_names(run):
    shutil.copytree("photos/red", "held/Red ")
    assert run(f"{TINY} --test held --out m --json")["metrics"]["accuracy"] == 1.0
    shutil.copytree("photos/red", "held/pink")
    run(f"{TINY} --test held --out m", 1, "has the class 'pink'")


def test_an_unreadable_image_is_named_before_any_epoch_ends(run, monkeypatch):
    shutil.copytree("photos", "held")
    Path("held/green/5.png").write_bytes(Path("held/green/5.png").read_bytes()[:60])
    with monkeypatch.context() as patch:
        patch.setattr(_fitting, "run_epoch", lambda *_: pytest.fail("it began to train"))
        run(f"{TINY} --test held --out m", 1, "held/green/5.png is not a readable image")
    run(f"{TINY.replace('train photos', 'train held')} --out m", 1, "held/green/5.png is not a readable image")
    assert not os.path.exists("m")


def test_an_output_cannot_replace_an_image(run, cifar):
    os.mkdir("cifar")
    os.rename(cifar, "cifar/train.bin")
    for call in [
        f"{TINY} --out m --report photos/red/0.png",
        "classify m photos/r*/*.png --out photos/red/0.png",
        "train cifar --arch tiny --weights none --out cifar/train.bin",
    ]:
        run(call, 2, "is also an input")


def test_mobilenet_loads_a_weights_file_and_learns(run):
    torch.manual_seed(0)
    start = timm.create_model("mobilenetv3_large_100", num_classes=7)
    safetensors.save_file(start.state_dict(), "start")
    call = "train photos --weights start --size 32 --batch 12 --augment none --json"
    run(f"{call} --epochs 1 --learning-rate 0 --out still")
    loaded = timm.create_model("mobilenetv3_large_100", num_classes=3)
    loaded.load_state_dict(safetensors.load_file("still"))
    kept = {name for name, own in loaded.named_parameters() if torch.equal(own, start.get_parameter(name))}
    assert {name for name, _ in loaded.named_parameters()} - kept <= {"classifier.weight", "classifier.bias"}
    # Guessing among three classes costs 1.1.
    assert run(f"{call} --epochs 5 --out learned")["history"][-1]["training_loss"] < 0.7


def test_weights_that_do_not_fit_are_refused(run):
    good = tiny(3).state_dict()
    for tensors, cause in [
        (good | {"0.weight": torch.zeros(5, 3, 3, 3)}, "does not fit tiny: 0.weight is [5, 3, 3, 3]"),
        (good | {"extra": torch.zeros(1)}, "the model has no extra"),
        ({"1.bias": good["1.bias"]}, "it lacks 0.weight"),
        (good | {"1.bias": torch.full([4], torch.nan)}, "1.bias holds NaN"),
    ]:
        safetensors.save_file(tensors, "w")
        run(f"{TINY} --weights w --out m", 1, cause)
    torch.save(good, "w")
    run(f"{TINY} --weights w --out m", 1, "Pickles")
    run(f"{TINY} --weights absent --out m", 1, "no such file")
    run(f"{TINY} --arch resnet81 --out m", 2, "resnet18")
    assert not os.path.exists("m")


def test_a_failed_download_says_how_to_pass_a_file(run, monkeypatch):
    def unreachable(*_):
        raise ConnectionError("no route")

    monkeypatch.setattr("huggingface_hub.hf_hub_download", unreachable)
    run("train photos --arch test_resnet --out m", 1, "(no route); pass a safetensors file with --weights FILE")


def test_an_interrupted_run_resumes_to_the_same_bytes(run, monkeypatch):
    run(f"{TINY} --out unbroken")
    save = _checkpoint.State.save

    def interrupted(state, path):
        save(state, path)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(_checkpoint.State, "save", interrupted)
        run(f"{TINY} --checkpoint saved --out m", 130, "--resume")
    run(f"{TINY} --checkpoint saved --resume --seed 1 --out m", 2, "--seed 0, not 1")
    run(f"{TINY} --checkpoint saved --resume --out m", 0, "resuming after epoch 1")
    assert Path("m").read_bytes() == Path("unbroken").read_bytes()
    os.remove("photos/red/3.png")
    run(f"{TINY} --checkpoint saved --resume --out m", 2, "other data")


def test_the_stored_model_and_checkpoint_work_as_they_always_did(run):
    expected = chances((SAMPLES / "vision-model-1.csv").read_text())
    shutil.copy(SAMPLES / "vision-model-1.safetensors", "m")
    assert chances(run("classify m photos/red --top 3")) == pytest.approx(expected, abs=1e-5)
    shutil.copy(SAMPLES / "vision-checkpoint-1.safetensors", "saved")
    run(f"{TINY} --checkpoint saved --resume --out m", 0, "resuming after epoch 1")
    assert chances(run("classify m photos/red --top 3")) == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize(
    ("kind", "call"),
    [("model", "classify bad photos/red"), ("checkpoint", f"{TINY} --checkpoint bad --resume --out m --report r")],
)
def test_damaged_files_are_refused_or_work(run, capsys, kind, call):
    dice, statuses = random.Random(0), set()
    for _ in mutants(60):
        tensors, record = _weights.read(str(SAMPLES / f"vision-{kind}-1.safetensors"))
        name = dice.choice(sorted(tensors))
        own = tensors[name]
        if dice.random() < 0.5:
            damage(record, dice)
        else:
            tensors[name] = dice.choice([torch.zeros(0), torch.ones(()), own.bool(), own.double(), own / 0, -own])
        _weights.write("bad", tensors, record)
        statuses.add(main([*call.split(), "--threads", "1", "--device", "cpu"]))
        errors = [line for line in capsys.readouterr().err.splitlines() if line.startswith("error")]
        assert all(any(word in line for word in ("bad ", "--learning-rate")) for line in errors), errors
    assert {0, 1} <= statuses


@pytest.mark.parametrize("value", [True, "", 10**400], ids=["true", "empty", "vast"])
def test_a_checkpoints_figures_must_be_numbers(run, value):
    tensors, record = _weights.read(str(SAMPLES / "vision-checkpoint-1.safetensors"))
    record["history"][0]["metrics"]["auc"] = value
    _weights.write("bad", tensors, record)
    run(f"{TINY} --checkpoint bad --resume --out m --report r", 1, "bad is a damaged checkpoint")


def test_a_full_disk_leaves_the_old_files(run):
    resource = pytest.importorskip("resource")
    run(f"{TINY} --out m")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    calls = [f"{TINY} --out /dev/null {flag} old" for flag in ("--out", "--checkpoint", "--trace", "--report")]
    for call in [*calls, "classify m photos --out old"]:
        Path("old").write_text("older")
        resource.setrlimit(resource.RLIMIT_FSIZE, (512, limits[1]))
        try:
            run(call, 1, "cannot write old")
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        assert Path("old").read_text() == "older" and sorted(os.listdir()) == ["m", "old", "photos"]


def test_a_model_is_saved_although_nobody_reads_the_progress(cifar):
    reader, writer = os.pipe()
    os.close(reader)
    call = "-m paceline.vision train a.bin --arch test_resnet --weights none --size 32 --epochs 2 --threads 1 --out m"
    done = subprocess.run([sys.executable, *call.split()], cwd=cifar.parent, stdout=writer, stderr=writer)
    os.close(writer)
    assert done.returncode == 0 and (cifar.parent / "m").exists()


def test_small_maps_match_convolution():
    for side, stride in [(2, 1), (4, 2)]:
        layer, inputs = torch.nn.Conv2d(6, 6, 5, stride, 2, groups=6), torch.randn(3, 6, side, side, requires_grad=True)
        layer.to(memory_format=torch.channels_last)
        results = []
        for _ in range(2):
            outputs = layer(inputs)
            results.append([outputs, *torch.autograd.grad(outputs.square().sum(), [inputs, layer.weight])])
            _small_maps.quicken(layer)
        torch.testing.assert_close(*results)
        assert results[1][2].stride() == layer.weight.stride()

"""PyTorch on several ranks, and its traces."""

import json
import subprocess
import sys

import numpy as np
import pytest
from conftest import command
from paceline.vision.__main__ import main

torch, timm = pytest.importorskip("torch"), pytest.importorskip("timm")
safetensors = pytest.importorskip("safetensors.torch")

LOOP = """
import time
import torch
import torch.distributed as dist
import paceline.torch
import pytest
from paceline.vision import _fitting, _place

dist.init_process_group("gloo")
rank = dist.get_rank()

def batches():
    for step in range(3):
        time.sleep(0.2 * rank)
        yield torch.full((5, 4), 1.0 + step + rank)

def model():
    torch.manual_seed(0)
    return torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(4, 2))

plain, traced = model(), model()
for inputs in batches():
    plain(inputs).square().sum().backward()
with paceline.torch.trace(traced, "trace.json") as trace:
    for inputs in trace.input(batches()):
        traced(inputs).square().sum().backward()
assert torch.equal(plain.module.weight.grad, traced.module.weight.grad)

# The check that ends every fine-tuning does notice a rank that has strayed.
place = _place.Place(torch.device("cpu"), 1, rank, 2)
_fitting.agreed_digest(traced, place)
traced.module.bias.data[0] += 1e-6 * rank
with pytest.raises(paceline.Error, match="different weights"):
    _fitting.agreed_digest(traced, place)
dist.destroy_process_group()
"""


def two_ranks(call):
    launch = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--local-addr", "127.0.0.1"]
    done = subprocess.run([*launch, "--nproc-per-node", "2", *call.split()], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def answer(call):
    done = command(*call.split(), "--json")
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PACELINE_PROFILE", str(tmp_path / "profile.json"))


def test_anyones_loop_is_traced_and_keeps_its_gradients(tmp_path):
    (tmp_path / "loop.py").write_text(LOOP)
    two_ranks("loop.py")
    trace = json.loads((tmp_path / "trace.json").read_text())

    def total(rank, phase, field):
        return sum(own[field] for own in trace["supersteps"] if (own["rank"], own["phase"]) == (rank, phase))

    assert (trace["job"], trace["ranks"], trace["rows"]) == ("Linear", 2, 30)
    # Three steps of ten 32-bit gradients.
    assert [total(rank, "all-reduce", "bytes_exchanged") for rank in (0, 1)] == [120, 120]
    # The first rank waits while the second sleeps.
    assert total(1, "input", "seconds") >= 0.6
    assert total(0, "all-reduce", "seconds_waiting") > total(1, "all-reduce", "seconds_waiting")


def test_two_ranks_test_each_image_once_and_their_trace_is_analysed(cifar, tmp_path):
    call = "train a.bin --test a.bin --arch test_resnet --weights none --size 32 --batch 8 --epochs 3"
    call += " --threads 1 --device cpu --json"
    result = json.loads(two_ranks(f"-m paceline.vision {call} --out m --trace two"))
    assert result["test_images"] == 41
    assert result["history"][-1]["training_loss"] < result["history"][0]["training_loss"]

    # timm loads the file, and its outputs on the raw records give the figures that the two ranks reported.
    model, records = timm.create_model("test_resnet", num_classes=100), np.fromfile(cifar, np.uint8).reshape(41, -1)
    model.load_state_dict(safetensors.load_file("m"))
    mean, std = (torch.tensor(model.pretrained_cfg[key]).view(3, 1, 1) for key in ("mean", "std"))
    inputs, labels = torch.tensor(records[:, 2:]).view(41, 3, 32, 32) / 255, torch.tensor(records[:, 1]).long()
    scores = model.eval()((inputs - mean) / std).log_softmax(1).detach()
    pairs = [(scores[labels == k, k][:, None] > scores[labels != k, k]).double().mean() for k in range(3)]
    assert result["metrics"]["logloss"] == pytest.approx(torch.nn.functional.nll_loss(scores, labels).item(), abs=1e-4)
    assert result["metrics"]["auc"] == pytest.approx(np.mean(pairs), abs=0.005)

    assert main(f"{call} --out m --trace one".split()) == 0
    one, two = (json.loads((tmp_path / name).read_text()) for name in ("one", "two"))
    assert sum(step["operations"] for step in two["supersteps"] if step["phase"] == "computing") == 3 * 41
    assert {step["rank"] for step in two["supersteps"] if step.get("bytes_exchanged")} == {0, 1}
    speedup = one["seconds"] / two["seconds"]
    idle = sum(step.get("seconds_exchanging", 0) + step.get("seconds_waiting", 0) for step in two["supersteps"])
    scaling = answer("scale --from one two")
    assert scaling["points"][1]["karp_flatt"] == pytest.approx(2 / speedup - 1)
    assert scaling["model"]["communication_overhead"] == pytest.approx(idle / (2 * two["seconds"]))
    runs = answer("compare one two")["runs"]
    assert runs[1]["speedup"] == pytest.approx(speedup)
    assert {"input", "computing", "all-reduce", "evaluating"} <= {own["phase"] for own in runs[1]["phases"]}
    same, more = (answer(f"forecast --ranks {ranks} trace two")["seconds"] for ranks in (2, 8))
    own = [step for step in two["supersteps"] if step["rank"] == 0 and step["phase"] != "all-reduce"]
    assert same["compute"] == pytest.approx(sum(step["seconds"] for step in own))
    assert more["compute"] < same["compute"] and more["communication"] > 0

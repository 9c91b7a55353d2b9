import json
import subprocess
import sys

import numpy as np
import pytest
from paceline import DataError, _native


@pytest.fixture
def cifar(tmp_path):
    records = np.random.default_rng(0).integers(0, 60, (41, 3074), dtype=np.uint8)
    records[:, 0], records[:, 1] = 0, np.arange(41) % 3
    records[:, 2:] += 80 * records[:, 1:2]
    records.tofile(tmp_path / "a.bin")
    return tmp_path / "a.bin"


def test_a_step_has_the_same_pixels_whatever_the_ranks(cifar):
    images = _native.Images.labelled(cifar, False)
    whole = list(images.batches(20, 8, (0, 1), (3, 1), "crop-flip", 1))
    shares = [images.batches(20, 8, (rank, 3), (3, 1), "crop-flip", 2) for rank in range(3)]
    assert sorted(image for step in whole for image in step[0]) == list(range(41))
    for step, *parts in zip(whole, *shares, strict=True):
        assert step[1] == b"".join(part[1] for part in parts)


def test_a_truncated_file_is_refused(cifar):
    cifar.write_bytes(cifar.read_bytes()[: 3073 * 9])
    with pytest.raises(DataError, match="a.bin is truncated"):
        _native.Images.labelled(cifar, False)


def test_pictures_are_pillows_and_a_broken_one_is_named(tmp_path):
    pillow = pytest.importorskip("PIL.Image")
    picture = pillow.merge("RGB", [pillow.linear_gradient("L").rotate(90 * turn) for turn in range(3)])
    for name, mode in [("a.png", "RGB"), ("b.png", "P"), ("c.png", "LA"), ("d.jpg", "RGB"), ("e.JPG", "L")]:
        picture.convert(mode).save(path := tmp_path / name)
        for size in (40, 200):
            ours = next(_native.Images.unlabelled([path]).batches(size, 1, (0, 1), None, "none", 1))[1]
            theirs = np.asarray(pillow.open(path).convert("RGB").resize((size, size), pillow.BILINEAR), dtype=int)
            assert np.abs(np.frombuffer(ours, np.uint8) - theirs.ravel()).mean() < 1.5
        path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
        with pytest.raises(DataError, match=name):
            next(_native.Images.unlabelled([path]).batches(200, 1, (0, 1), None, "none", 1))


def test_small_maps_match_convolution():
    torch = pytest.importorskip("torch")
    from paceline.vision._small_maps import quicken

    for side, stride in [(2, 1), (4, 2)]:
        layer, inputs = torch.nn.Conv2d(6, 6, 5, stride, 2, groups=6), torch.randn(3, 6, side, side, requires_grad=True)
        results = []
        for _ in range(2):
            outputs = layer(inputs)
            results.append([outputs, *torch.autograd.grad(outputs.square().sum(), [inputs, layer.weight])])
            quicken(layer)
        torch.testing.assert_close(*results)


def test_two_ranks_test_each_image_once_and_trace(cifar, tmp_path):
    pytest.importorskip("timm")
    call = "-m torch.distributed.run --standalone --nproc-per-node 2 -m paceline.vision train a.bin --test a.bin "
    call += "--arch test_resnet --weights none --size 32 --batch 8 --epochs 3 --out m --trace t --json"
    done = subprocess.run([sys.executable, *call.split()], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    result = json.loads(done.stdout)
    assert result["test_images"] == 41
    assert result["history"][-1]["training_loss"] < result["history"][0]["training_loss"]
    steps = json.loads((tmp_path / "t").read_text())["supersteps"]
    assert sum(step["operations"] for step in steps if step["phase"] == "computing") == 3 * 41
    assert {step["rank"] for step in steps if step.get("bytes_exchanged")} == {0, 1}

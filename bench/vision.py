"""Images a second against torchvision's DataLoader, and the cost of tracing: python bench/vision.py CIFAR100/train.bin

Each contender trains MobileNetV3-Large for one epoch in a process of its own. Start-up is untimed.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

RECORD = 3074


def peer(path: str, is_tuned: bool) -> float:
    import numpy as np
    import timm
    import torch
    from PIL import Image
    from torchvision import transforms

    records = np.fromfile(path, np.uint8).reshape(-1, RECORD)
    steps = [transforms.RandomResizedCrop(64, (0.56, 1)), transforms.RandomHorizontalFlip(), transforms.ToTensor()]
    augment = transforms.Compose([*steps, transforms.Normalize(0.45, 0.225)])

    class Cifar(torch.utils.data.Dataset):
        def __len__(self) -> int:
            return len(records)

        def __getitem__(self, index: int) -> tuple[object, int]:
            pixels = records[index, 2:].reshape(3, 32, 32).transpose(1, 2, 0)
            return augment(Image.fromarray(pixels)), int(records[index, 1])

    layout = torch.channels_last if is_tuned else torch.contiguous_format
    model = timm.create_model("mobilenetv3_large_100", num_classes=100).to(memory_format=layout)
    optimiser = torch.optim.AdamW(model.parameters(), fused=is_tuned or None)
    start = time.perf_counter()
    for inputs, labels in torch.utils.data.DataLoader(Cifar(), 64, shuffle=True, num_workers=0 if is_tuned else 2):
        optimiser.zero_grad()
        torch.nn.functional.cross_entropy(model(inputs.contiguous(memory_format=layout)), labels).backward()
        optimiser.step()
    return len(records) / (time.perf_counter() - start)


def tracing() -> None:
    """One of two ranks. Beside a real step the cost would be lost in noise, so the model has next to no work."""
    import paceline.torch
    import torch

    torch.distributed.init_process_group("gloo")
    plain, traced = (torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(4, 4)) for _ in range(2))
    batches, added = [torch.ones(32, 4)] * 100, []
    with tempfile.TemporaryDirectory() as folder, paceline.torch.trace(traced, f"{folder}/trace.json") as trace:
        for _ in range(15):
            moments = [time.perf_counter()]
            for model, own in ((plain, batches), (traced, trace.input(batches))):
                for batch in own:
                    model(batch).sum().backward()
                moments.append(time.perf_counter())
            added.append((moments[2] - 2 * moments[1] + moments[0]) / len(batches))
    if torch.distributed.get_rank() == 0:
        print(median(added))
    torch.distributed.destroy_process_group()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("--images", type=int, default=1024)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--peer", choices=["plain", "tuned", "tracing"], help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.peer == "tracing":
        return tracing()
    if options.peer:
        print(json.dumps({"images_per_second": peer(options.data, options.peer == "tuned")}))
        return
    with tempfile.TemporaryDirectory() as folder:
        data, out = (os.path.join(folder, name) for name in ("train.bin", "model"))
        Path(data).write_bytes(Path(options.data).read_bytes()[: options.images * RECORD])
        ours = ["-m", "paceline.vision", "train", data, "--out", out, *"--weights none --size 64 --epochs 1".split()]
        calls = {name: [__file__, data, "--peer", name] for name in ("plain", "tuned")}
        calls["paceline"] = [*ours, "--json"]
        rates: dict[str, list[float]] = {name: [] for name in calls}
        for _ in range(options.repeats):
            for name, call in calls.items():
                rates[name].append(json.loads(subprocess.check_output([sys.executable, *call]))["images_per_second"])
    for name, own in rates.items():
        ratio = median(own) / median(rates["plain"])
        print(f"{name:<10}{median(own):7.1f} images a second ({min(own):.1f} to {max(own):.1f}), {ratio:.2f} x plain")
    launch = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--nproc-per-node", "2"]
    added = float(subprocess.check_output([*launch, __file__, options.data, "--peer", "tracing"]))
    print(f"tracing adds {added * 1e3:.2f} ms to a step, {added * median(rates['paceline']) / 64:.2%} of Paceline's")


if __name__ == "__main__":
    main()

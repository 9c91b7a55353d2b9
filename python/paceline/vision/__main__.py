"""`python -m paceline.vision`. PyTorch takes seconds to import, so the call is checked before that."""

from __future__ import annotations

import argparse
import json
import math
import os
import sys
from collections.abc import Callable
from typing import Any

from .._errors import Error, UsageError
from .._extras import require_vision
from ._streams import abandon, say

_DATA = "a CIFAR binary file or folder, or a folder with a folder of PNG or JPEG images for each class"


def _number(kind: Callable[[str], float], least: float, most: float = math.inf) -> Callable[[str], float]:
    def number(text: str) -> float:
        value = kind(text)
        if not least <= value <= most or value == math.inf:
            bounds = f"at least {least}" if most == math.inf else f"from {least} to {most}"
            raise argparse.ArgumentTypeError(f"must be {bounds}, not {text}")
        return value

    number.__name__ = "whole number" if kind is int else "number"
    return number


def parser() -> argparse.ArgumentParser:
    top = argparse.ArgumentParser(prog="python -m paceline.vision", description="Fine-tune and use image models.")
    commands = top.add_subparsers(dest="command", required=True)
    train = commands.add_parser(
        "train", help="fine-tune a timm model; data-parallel under torchrun", allow_abbrev=False
    )
    add = train.add_argument
    add("data", metavar="DATA", help=_DATA)
    add("--test", metavar="DATA", help="images to measure the model on after each epoch")
    add("--out", metavar="MODEL.safetensors", required=True, help="where to write the model")
    add("--arch", default="mobilenetv3_large_100", help="a timm model (default: %(default)s)")
    add("--weights", default="pretrained", metavar="pretrained|none|FILE", help="what to start from")
    add("--epochs", type=_number(int, 1), default=5, metavar="N", help="default: %(default)s")
    add("--size", type=_number(int, 8, 4096), metavar="N", help="the input's side (default: to suit model and images)")
    add("--learning-rate", type=_number(float, 0), default=1e-3, metavar="X", help="at its peak (default: %(default)s)")
    add("--weight-decay", type=_number(float, 0), default=0.05, metavar="X", help="default: %(default)s")
    add("--label-smoothing", type=_number(float, 0, 1), default=0.1, metavar="X", help="default: %(default)s")
    add("--augment", choices=["crop-flip", "crop", "none"], default="crop-flip", help="default: %(default)s")
    add("--seed", type=_number(int, 0, 2**63 - 1), default=0, metavar="N", help="default: %(default)s")
    add("--checkpoint", metavar="FILE", help="save the progress here after each epoch")
    add("--resume", action="store_true", help="go on from the checkpoint, if there is one")
    add("--trace", metavar="FILE", help="write the run's trace")
    add("--report", metavar="FILE.html", help="write a page with curves and the most confused classes")

    classify = commands.add_parser("classify", help="name the class of each image", allow_abbrev=False)
    add = classify.add_argument
    add("model", metavar="MODEL", help="a file that train wrote")
    add("images", metavar="IMAGES", nargs="+", help="PNG or JPEG files, folders of them, or CIFAR binary files")
    add("--out", metavar="FILE", help="write CSV here instead of to standard output")
    add("--top", type=_number(int, 1), default=1, metavar="N", help="classes for each image (default: %(default)s)")

    for add in (train.add_argument, classify.add_argument):
        add("--batch", type=_number(int, 1, 2**31), default=64, metavar="N", help="images a step, over all ranks")
        add("--device", default="auto", metavar="auto|cpu|cuda|rocm", help="cuda:1 for a second card")
        add("--threads", type=_number(int, 1, 4096), metavar="N", help="for each rank (default: its share of the CPUs)")
        add("--json", action="store_true", help="print one JSON object")
    return top


def _check(options: argparse.Namespace) -> None:
    """Refuses calls that would lose a file, or that contradict themselves."""
    if getattr(options, "resume", False) and options.checkpoint is None:
        raise UsageError("--resume needs --checkpoint FILE")
    if options.command == "train":
        inputs = [options.data, options.test, None if options.weights in ("pretrained", "none") else options.weights]
    else:
        inputs = [options.model, *options.images]
    taken = {os.path.realpath(path): "an input" for path in inputs if path is not None}
    for flag in ("out", "checkpoint", "trace", "report"):
        if (path := getattr(options, flag, None)) is not None:
            if (other := taken.setdefault(os.path.realpath(path), f"--{flag}")) != f"--{flag}":
                raise UsageError(f"--{flag} {path} is also {other}; choose another name")


def _summary(result: dict[str, Any]) -> str:
    rows = {
        "model": f"{result['out']} ({result['arch']}, {result['classes']} classes, size {result['size']})",
        "ran on": f"{result['device']}, ranks {result['ranks']}, threads {result['threads']}",
        "images a second": f"{result['images_per_second']:.1f}",
    }
    rows |= {name: f"{value:.4f}" for name, value in result["metrics"].items() if value is not None}
    return "\n".join(f"{name:<17}{value}" for name, value in rows.items())


def _run(options: argparse.Namespace) -> None:
    _check(options)
    require_vision("paceline.vision", "torch", "timm", "safetensors")
    if options.command == "classify":
        from ._classify import classify

        classify(options)
    else:
        from ._train import train

        if (result := train(options)) is not None:
            print(json.dumps(result) if options.json else _summary(result))


def main(arguments: list[str] | None = None) -> int:
    options = parser().parse_args(arguments)
    try:
        _run(options)
        sys.stdout.flush()
    except BrokenPipeError:
        abandon(sys.stdout)
    except KeyboardInterrupt as stop:
        say("; ".join(["interrupted", *getattr(stop, "__notes__", ())]))
        return 130
    # PyTorch reports a lack of memory and a lost rank as a RuntimeError.
    except (Error, ImportError, MemoryError, RuntimeError) as error:
        is_memory = isinstance(error, MemoryError) or not isinstance(error, Error) and "memory" in str(error)
        say(f"error: {error}{'; try a smaller --batch or --size' if is_memory else ''}")
        return 2 if isinstance(error, UsageError) else 1
    except OSError as error:
        say(f"error: {error}")
        abandon(sys.stdout)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())

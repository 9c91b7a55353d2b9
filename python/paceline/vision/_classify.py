"""The `classify` command."""

from __future__ import annotations

import csv
import glob
import io
import json
import os
import re
import sys
from argparse import Namespace
from typing import Any

import torch
from tqdm import tqdm

from .. import _native
from .._errors import FormatError
from . import _data, _weights
from ._feed import Feed
from ._place import alone
from ._streams import say


def _expanded(paths: list[str]) -> list[str]:
    """Not every shell expands a pattern."""
    return [own for path in paths for own in ([path] if os.path.exists(path) else sorted(glob.glob(path)) or [path])]


def _as_text(cell: str) -> str:
    """A spreadsheet would run a name such as `=A1`. An apostrophe in front makes it text."""
    is_formula = re.match(r"[\t\r]|\s*[-+=@]\s*\S", cell) and not re.fullmatch(r"\s*[-+][\d.]+\s*", cell)
    return f"'{cell}" if is_formula else cell


def _table(predictions: list[dict[str, Any]]) -> str:
    text = io.StringIO()
    text.write("image,class,probability\n")
    rows = ((_as_text(own["image"]), _as_text(own["class"]), own["probability"]) for own in predictions)
    csv.writer(text, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n").writerows(rows)
    return text.getvalue()


@torch.no_grad()  # type: ignore[untyped-decorator, unused-ignore]
def classify(options: Namespace) -> None:
    place = alone(options.device, options.threads)
    if options.out is not None:
        _native.check_writable(options.out)
    images = _native.Images.unlabelled(_expanded(options.images))
    _data.check_spared(images, options.out)
    for warning in _data.left_out(images):
        say(f"warning: {warning}")
    model, about = _weights.load(options.model)
    model.to(place.device, memory_format=torch.channels_last).eval()
    feed, names, predictions = Feed(images, about, options.batch, place), images.names(), []
    for batch in tqdm(feed.batches(), "classifying", feed.steps, leave=False, disable=None):
        with place.autocast():
            outputs = model(batch.inputs).float()
        if not outputs.isfinite().all():
            raise FormatError(f"{options.model} gives outputs that are not finite; copy it again")
        chances, classes = (own[:, : options.top] for own in outputs.softmax(1).sort(descending=True, stable=True))
        for image, own_chances, own_classes in zip(batch.images, chances.tolist(), classes.tolist(), strict=True):
            predictions += [
                {"image": names[image], "class": about.classes[k], "probability": float(f"{chance:.6g}")}
                for chance, k in zip(own_chances, own_classes, strict=True)
            ]
    if options.out is not None:
        _native.replace(options.out, _table(predictions).encode())
    if options.json:
        print(json.dumps({"images": len(images), "predictions": predictions}))
    elif options.out is None:
        sys.stdout.write(_table(predictions))

"""A run's training and test images, checked against each other."""

from __future__ import annotations

import hashlib
import json
import os
import unicodedata
from dataclasses import dataclass

import torch

from .. import _native
from .._errors import DataError, UsageError
from ._place import Place


@dataclass(frozen=True)
class Labelled:
    images: _native.Images
    # Places among the training images' classes.
    labels: torch.Tensor

    def fingerprint(self) -> str:
        """Of the classes, the labels and a few images, so that it is quick and survives a move."""
        digest = hashlib.sha256(json.dumps([self.images.classes(), self.labels.tolist()]).encode())
        count = len(self.images)
        digest.update(next(self.images.batches(8, count, (0, max(1, count // 32)), (0, 0), "none", 1))[1])
        return digest.hexdigest()

    def check_readable(self, place: Place) -> None:
        """Otherwise a broken test image would come to light only after an epoch, and cost it."""
        for _ in self.images.batches(8, 64 * place.ranks, (place.rank, place.ranks), None, "none", place.threads):
            pass


def left_out(images: _native.Images) -> list[str]:
    """A warning about files that were passed over, if any were."""
    files = images.left_out()
    more = f" and {len(files) - 1} more" if len(files) > 1 else ""
    return [f"left out {files[0]}{more}: not named as PNG or JPEG, or in no class's folder"] if files else []


def check_spared(images: _native.Images, *outputs: str | None) -> None:
    """Refuses an output that would replace a file which a folder or a pattern has brought in."""
    existing = {os.path.basename(own): own for own in outputs if own is not None and os.path.isfile(own)}
    for file in (name.removesuffix("#0") for name in (images.names() if existing else ())):
        if (output := existing.get(os.path.basename(file))) and os.path.samefile(file, output):
            raise UsageError(f"{output} is also an input; choose another name")


def for_training(path: str, warnings: list[str]) -> Labelled:
    images = _native.Images.labelled(path, False)
    classes, labels = images.classes(), images.labels()
    if len(set(labels)) < 2:
        raise DataError(f"{path} has only the class {classes[labels[0]]!r}; give images of two or more")
    if empty := sorted(set(range(len(classes))) - set(labels)):
        warnings.append(f"{path} has no images of {len(empty)} of its classes, such as {classes[empty[0]]!r}")
    warnings += left_out(images)
    return Labelled(images, torch.tensor(labels))


def for_testing(path: str, classes: list[str], warnings: list[str]) -> Labelled:
    """Classes are matched by name, so the test images may lack some."""

    def loose(name: str) -> str:
        return unicodedata.normalize("NFC", name).strip().casefold()

    images = _native.Images.labelled(path, True)
    exact = {name: label for label, name in enumerate(classes)}
    places = []
    for name in images.classes():
        matches = [exact[name]] if name in exact else [k for own, k in exact.items() if loose(own) == loose(name)]
        if len(matches) != 1:
            raise DataError(
                f"{path} has the class {name!r}, but the training images have {', '.join(map(repr, classes[:3]))}"
                f"{' and others' if len(classes) > 3 else ''}; use the same folder names, or CIFAR's same list of names"
            )
        places += matches
    warnings += left_out(images)
    return Labelled(images, torch.tensor(places)[images.labels()])

"""The loader's bytes as a model's input."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import torch
import torch.nn.functional as F

from .. import _native
from ._place import Place
from ._weights import Description

# Each holds two batches, and this many outrun any card.
_MOST_THREADS = 16


class Batch(NamedTuple):
    images: list[int]
    inputs: torch.Tensor
    step_images: int


class Feed:
    """This rank's share of each step's images: channels-last, normalised and on the device."""

    def __init__(self, images: _native.Images, about: Description, batch: int, place: Place) -> None:
        self.images, self._batch, self._place, self._size = images, batch, place, about.size
        self.steps = -(-len(images) // batch)
        # Small images are enlarged on the card: CIFAR's are 49 times the bytes at 224 pixels.
        self._loaded_size = images.side(about.size) if place.is_gpu else about.size
        mean, std = (torch.tensor(own, device=place.device).view(1, 3, 1, 1) for own in (about.mean, about.std))
        self._scale, self._shift = 1 / (255 * std), -mean / std

    def batches(self, shuffle: tuple[int, int] | None = None, augment: str = "none") -> Iterator[Batch]:
        place, side = self._place, self._loaded_size
        share, threads = (place.rank, place.ranks), min(place.threads, _MOST_THREADS)
        for images, pixels, step_images in self.images.batches(side, self._batch, share, shuffle, augment, threads):
            if not images:
                continue
            inputs = self.sent(torch.frombuffer(pixels, dtype=torch.uint8))
            inputs = inputs.view(-1, side, side, 3).permute(0, 3, 1, 2).float()
            if side != self._size:
                inputs = F.interpolate(inputs, self._size, mode="bilinear")
            yield Batch(images, inputs.mul_(self._scale).add_(self._shift), step_images)

    def sent(self, values: torch.Tensor) -> torch.Tensor:
        """On the device, without waiting for the work that it has queued."""
        return values.pin_memory().to(self._place.device, non_blocking=True) if self._place.is_gpu else values

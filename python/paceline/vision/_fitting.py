"""The recipe: AdamW, a short warm-up and a straight decline, on one rank or many."""

from __future__ import annotations

import hashlib
import inspect
import math
from argparse import Namespace
from typing import Any

import torch
import torch.nn.functional as F
from torch import nn
from torch.nn.parallel import DistributedDataParallel
from tqdm import tqdm

from .._errors import DataError, Error
from ..torch import Trace
from . import _small_maps, _weights
from ._checkpoint import State
from ._feed import Feed
from ._place import Place

_WARM_UP = 0.1
# The head starts from nothing, and has the furthest to go.
_HEAD_PACE = 5.0


def prepare(model: nn.Module, place: Place, options: Namespace, settings: dict[str, Any]) -> State:
    model.to(place.device, memory_format=torch.channels_last)
    if not place.is_gpu:
        _small_maps.quicken(model)
    groups: dict[tuple[float, float], list[nn.Parameter]] = {}
    for name, parameter in model.named_parameters():
        pace = _HEAD_PACE if name.startswith(_weights.head(model)) else 1.0
        groups.setdefault((pace, options.weight_decay if parameter.ndim > 1 else 0.0), []).append(parameter)
    listed = [{"params": own, "pace": pace, "weight_decay": decay} for (pace, decay), own in groups.items()]
    scaler = torch.amp.GradScaler(place.device.type, enabled=place.half == torch.float16)
    return State(model, torch.optim.AdamW(listed, fused=True), scaler, settings)


def distributed(model: nn.Module, place: Place) -> nn.Module:
    if place.ranks == 1:
        return model
    # Batch norm's statistics are averaged once an epoch instead. PyTorch 2.13 renamed the switch.
    is_renamed = "forward_sync_buffers" in inspect.signature(DistributedDataParallel).parameters
    unsynced: dict[str, Any] = {"forward_sync_buffers" if is_renamed else "broadcast_buffers": False}
    return DistributedDataParallel(model, gradient_as_bucket_view=True, **unsynced)


def _pace(step: int, steps: int) -> float:
    warm = math.ceil(_WARM_UP * steps)
    return min((step + 1) / warm, (steps - step) / (steps - warm + 1))


def run_epoch(
    state: State, network: nn.Module, feed: Feed, labels: torch.Tensor, place: Place, trace: Trace | None
) -> float:
    """Trains the epoch that comes next, and returns its mean loss."""
    settings, epoch = Namespace(**state.settings), len(state.history)
    # Dropout then repeats after a resume, with no generator to store.
    torch.manual_seed(hash((settings.seed, epoch, place.rank)) % 2**63)
    network.train()
    total = torch.zeros((), dtype=torch.float64, device=place.device)
    batches = feed.batches((settings.seed, epoch), settings.augment)
    title, is_hidden = f"epoch {epoch + 1}/{settings.epochs}", True if place.rank else None
    shown = tqdm(trace.input(batches) if trace else batches, title, feed.steps, leave=False, disable=is_hidden)
    for step, batch in enumerate(shown, epoch * feed.steps):
        for group in state.optimiser.param_groups:
            group["lr"] = settings.learning_rate * group["pace"] * _pace(step, settings.epochs * feed.steps)
        with place.autocast():
            outputs, targets = network(batch.inputs), feed.sent(labels[batch.images])
            loss = F.cross_entropy(outputs, targets, reduction="sum", label_smoothing=settings.label_smoothing)
        # Ranks' gradients are averaged, and their shares may differ by an image.
        state.scaler.scale(loss * (place.ranks / batch.step_images)).backward()
        state.scaler.step(state.optimiser)
        state.scaler.update()
        state.optimiser.zero_grad()
        total += loss.detach()
    _average_statistics(state.model, place)
    mean = float(place.add_up(total)) / len(labels)
    if not math.isfinite(mean):
        raise DataError(f"the loss is {mean} in epoch {epoch + 1}; try a lower --learning-rate")
    return mean


def _average_statistics(model: nn.Module, place: Place) -> None:
    statistics = [own for name, own in model.named_buffers() if name.endswith(("running_mean", "running_var"))]
    if statistics and place.ranks > 1:
        means = place.add_up(torch.cat([own.flatten() for own in statistics])) / place.ranks
        for own, mean in zip(statistics, means.split([own.numel() for own in statistics]), strict=True):
            own.copy_(mean.view_as(own))


@torch.no_grad()  # type: ignore[untyped-decorator, unused-ignore]
def score(model: nn.Module, feed: Feed, classes: int, place: Place) -> tuple[torch.Tensor, int]:
    """Every image's log-probabilities, and how many images the ranks scored between them."""
    model.eval()
    scores, count = torch.zeros(len(feed.images), classes, device=place.device), 0
    for batch in feed.batches():
        with place.autocast():
            outputs = model(batch.inputs)
        scores[batch.images] = outputs.float().log_softmax(1)
        count += len(batch.images)
    scores = place.add_up(scores).cpu()
    if not scores.isfinite().all():
        raise DataError("the model's outputs are not finite; try a lower --learning-rate")
    return scores, int(place.add_up(torch.tensor(count)))


def agreed_digest(model: nn.Module, place: Place) -> str:
    """The SHA-256 of the weights, which is the same on every rank."""
    digest = hashlib.sha256()
    for _, value in sorted(model.state_dict().items()):
        digest.update(value.cpu().numpy().tobytes())
    digests = torch.zeros(place.ranks, digest.digest_size, dtype=torch.int32)
    digests[place.rank] = torch.tensor(list(digest.digest()))
    digests = place.add_up(digests)
    if not (digests == digests[0]).all():
        raise Error("the ranks ended with different weights; run them all on one kind of device and one PyTorch")
    return digest.hexdigest()

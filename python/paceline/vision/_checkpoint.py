"""A run's state after a whole epoch: the weights, the optimiser's moments and the history, in one safetensors file."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import nn

from .._errors import Error, FormatError, UsageError
from . import _weights

_FORMAT = "paceline-vision-checkpoint"
_MOMENTS = ("exp_avg", "exp_avg_sq")


@dataclass
class State:
    model: nn.Module
    optimiser: torch.optim.Optimizer
    scaler: torch.amp.GradScaler
    # Everything that the result depends on, but for ranks, threads and device.
    settings: dict[str, Any]
    history: list[dict[str, Any]] = field(default_factory=list)

    def save(self, path: str) -> None:
        tensors = {f"model/{name}": value for name, value in self.model.state_dict().items()}
        for name, parameter in self.model.named_parameters():
            tensors |= {f"{kind}/{name}": value for kind, value in self.optimiser.state.get(parameter, {}).items()}
        record = {"settings": self.settings, "history": self.history, "scaler": self.scaler.state_dict()}
        _weights.write(path, tensors, {"format": _FORMAT, **record})

    def restore(self, path: str) -> None:
        tensors, record = _weights.read(path)
        if record.get("format") != _FORMAT:
            raise FormatError(f"{path} is not a checkpoint; give the file of the earlier run's --checkpoint")
        try:
            self._check(path, record["settings"])
            weights = {name[6:]: value for name, value in tensors.items() if name.startswith("model/")}
            _weights.fill(self.model, weights, path)
            for name, parameter in self.model.named_parameters():
                # A parameter that has had no gradient has no state.
                if any(f"{kind}/{name}" in tensors for kind in ("step", *_MOMENTS)):
                    self.optimiser.state[parameter] = _moments(parameter, name, tensors)
            if record["scaler"]:
                self.scaler.load_state_dict(record["scaler"])
            self.history = _history(record["history"], self.settings["epochs"])
        except Error:
            raise
        except (KeyError, OverflowError, TypeError, ValueError) as error:
            raise FormatError(f"{path} is a damaged checkpoint ({error!r}); start again without --resume") from error

    def _check(self, path: str, earlier: dict[str, Any]) -> None:
        for name, value in self.settings.items():
            if earlier[name] != value:
                was = "other data" if name == "data" else f"--{name.replace('_', '-')} {earlier[name]}, not {value}"
                raise UsageError(f"{path} is from a run with {was}; repeat that call, or start again without --resume")


def _moments(parameter: nn.Parameter, name: str, tensors: _weights.Tensors) -> _weights.Tensors:
    """The fused step walks their memory unchecked, so each gets its parameter's shape, type and order."""
    state = {"step": torch.zeros((), device=parameter.device)} | {
        kind: torch.empty_like(parameter) for kind in _MOMENTS
    }
    for kind, own in state.items():
        stored = tensors[f"{kind}/{name}"]
        if stored.shape != own.shape or not stored.isfinite().all() or kind != "exp_avg" and (stored < 0).any():
            raise ValueError(f"{kind}/{name} does not suit its parameter")
        own.copy_(stored)
    return state


def _history(epochs: Any, most: int) -> list[dict[str, Any]]:
    if not isinstance(epochs, list) or not 0 < len(epochs) <= most:
        raise ValueError("its epochs do not suit --epochs")
    for number, epoch in enumerate(epochs, 1):
        figures, metrics = [epoch["epoch"], epoch["training_loss"], epoch["seconds"]], epoch["metrics"]
        if metrics is not None:
            figures += [metrics["accuracy"], metrics["top5"], metrics["logloss"]]
            figures += [] if metrics["auc"] is None else [metrics["auc"]]
        are_numbers = all(type(own) in (int, float) and math.isfinite(own) for own in figures)
        if not are_numbers or epoch["epoch"] != number or epoch["seconds"] <= 0:
            raise ValueError(f"the figures of epoch {number} are absurd")
    return epochs

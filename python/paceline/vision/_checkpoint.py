"""A run's state after a whole epoch: the weights, the optimiser's moments and the history, in one safetensors file."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import torch
from torch import nn

from .._errors import FormatError, UsageError
from . import _weights

_FORMAT = "paceline-vision-checkpoint"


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
                if f"step/{name}" in tensors:
                    # The fused step walks memory, so the moments must lie in their parameter's order.
                    state = {
                        kind: torch.empty_like(parameter).copy_(tensors[f"{kind}/{name}"])
                        for kind in ("exp_avg", "exp_avg_sq")
                    }
                    self.optimiser.state[parameter] = state | {"step": tensors[f"step/{name}"].to(parameter.device)}
            if record["scaler"]:
                self.scaler.load_state_dict(record["scaler"])
            self.history = list(record["history"])
        except (KeyError, TypeError) as error:
            raise FormatError(f"{path} is a damaged checkpoint ({error!r}); start again without --resume") from error

    def _check(self, path: str, earlier: dict[str, Any]) -> None:
        for name, value in self.settings.items():
            if earlier[name] != value:
                was = "other data" if name == "data" else f"--{name.replace('_', '-')} {earlier[name]}, not {value}"
                raise UsageError(f"{path} is from a run with {was}; repeat that call, or start again without --resume")

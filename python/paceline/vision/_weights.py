"""Building a timm model, and its weights in safetensors files. Nothing here reads a pickle, which can run code."""

from __future__ import annotations

import difflib
import json
import os
from dataclasses import asdict, dataclass
from typing import Any

import safetensors
import safetensors.torch
import timm
import torch
from torch import nn

from .. import _native
from .._errors import FileError, FormatError, UsageError

Tensors = dict[str, torch.Tensor]

MODEL = "paceline-vision-model"
_VERSION = 1
_LOCAL = "pass a safetensors file with --weights FILE, or train from nothing with --weights none"


@dataclass(frozen=True)
class Description:
    """What a model needs beside its weights."""

    arch: str
    classes: list[str]
    size: int
    mean: list[float]
    std: list[float]

    def is_sound(self) -> bool:
        lists = [(self.classes, str), (self.mean, float), (self.std, float)]
        if not all(isinstance(own, list) and all(isinstance(item, kind) for item in own) for own, kind in lists):
            return False
        is_sized = isinstance(self.size, int) and 8 <= self.size <= 4096
        is_scaled = len(self.mean) == len(self.std) == 3 and min(self.std) > 0
        return isinstance(self.arch, str) and len(self.classes) > 1 and is_sized and is_scaled


def configuration(arch: str) -> Any:
    """timm's record of a model. Names that would make it fetch a model, such as `hf-hub:...`, have none."""
    try:
        known = timm.is_model(arch) and ":" not in arch
        found = (timm.get_pretrained_cfg(arch) or timm.models.PretrainedCfg()) if known else None
    except RuntimeError:
        found = None
    if found is None:
        close = difflib.get_close_matches(arch.lower(), timm.list_models() + timm.list_pretrained(), 3)
        advice = f"did you mean {' or '.join(close)}?" if close else "timm.list_models() lists them"
        raise UsageError(f"timm has no model {arch!r}; {advice}")
    return found


def build(about: Description) -> nn.Module:
    """With random weights."""
    sized = {"img_size": about.size} if configuration(about.arch).fixed_input_size else {}
    try:
        model: nn.Module = timm.create_model(about.arch, pretrained=False, num_classes=len(about.classes), **sized)
        with torch.no_grad():
            model.eval()(torch.zeros(1, 3, about.size, about.size))
    except (AssertionError, RuntimeError, TypeError, ValueError) as error:
        raise UsageError(f"{about.arch} cannot take images of size {about.size} ({error}); try another") from error
    return model


def head(model: nn.Module) -> tuple[str, ...]:
    """How the names of the tensors that depend on the classes begin."""
    names = model.pretrained_cfg.get("classifier") or ()
    return tuple(f"{name}." for name in ([names] if isinstance(names, str) else names))


def download(arch: str) -> str:
    """timm's own download would fall back to a pickle."""
    from huggingface_hub import hf_hub_download

    if not (repository := configuration(arch).hf_hub_id):
        raise UsageError(f"timm has no pretrained weights for {arch} on Hugging Face; {_LOCAL}")
    try:
        return str(hf_hub_download(repository, "model.safetensors"))
    # Which exceptions arrive depends on the hub client's HTTP library.
    except Exception as error:
        cause = (str(error.__cause__ or error).strip() or type(error).__name__).splitlines()[0]
        raise FileError(f"cannot download {repository} from Hugging Face ({cause}); {_LOCAL}") from error


def read(path: str) -> tuple[Tensors, dict[str, Any]]:
    """A file's tensors, and Paceline's record in it, which is empty if another program wrote it."""
    if not os.path.isfile(path):
        raise FileError(f"cannot read {path}: there is no such file")
    try:
        with safetensors.safe_open(path, "pt") as file:
            tensors = {name: file.get_tensor(name).clone() for name in file.keys()}
            record = dict(json.loads((file.metadata() or {}).get("paceline", "{}")))
    except OSError as error:
        raise FileError(f"cannot read {path}: {error}") from error
    except (safetensors.SafetensorError, ValueError, TypeError, RecursionError) as error:
        raise FormatError(
            f"{path} is not a whole safetensors file ({error}). Pickles such as .pt, .pth and .bin files are never "
            "loaded, since they can run code; convert one that you trust with safetensors.torch.save_file"
        ) from error
    if record and record.get("version") != _VERSION:
        raise FormatError(f"{path} has version {record.get('version')}, but this Paceline reads {_VERSION}; upgrade it")
    return tensors, record


def write(path: str, tensors: Tensors, record: dict[str, Any]) -> None:
    # The copies part tensors that share memory, which the format refuses.
    plain = {name: own.detach().to("cpu", copy=True).contiguous() for name, own in tensors.items()}
    _native.replace(path, safetensors.torch.save(plain, {"paceline": json.dumps({"version": _VERSION, **record})}))


def fill(model: nn.Module, tensors: Tensors, source: str) -> None:
    """Loads weights, all of which must fit."""
    own = model.state_dict()
    # Files from before PyTorch counted batches lack the counts.
    tensors = {name: value for name, value in own.items() if name.endswith(".num_batches_tracked")} | tensors
    faults = [f"it lacks {name}" for name in own if name not in tensors]
    for name, value in tensors.items():
        if name not in own:
            faults.append(f"the model has no {name}")
        elif value.shape != own[name].shape:
            faults.append(f"{name} is {list(value.shape)} where the model's is {list(own[name].shape)}")
    if faults:
        more = f", and {len(faults) - 1} more faults" if len(faults) > 1 else ""
        arch = model.pretrained_cfg.get("architecture", "the model")
        raise FormatError(f"{source} does not fit {arch}: {faults[0]}{more}; use the --arch that it was made for")
    if broken := next((name for name, value in tensors.items() if value.isnan().any()), None):
        raise FormatError(f"{source} is damaged: {broken} holds NaN; copy it again")
    model.load_state_dict(tensors)


def start_from(model: nn.Module, about: Description, path: str) -> None:
    """Loads weights to fine-tune. Their head is kept only if it is known to be for the same classes."""
    tensors, record = read(path)
    if record.get("classes") != about.classes:
        # A head of zeros sends no noise down into the pretrained layers while it finds its own weights.
        zeros = {
            name: torch.zeros_like(own) for name, own in model.state_dict().items() if name.startswith(head(model))
        }
        tensors = {name: value for name, value in tensors.items() if not name.startswith(head(model))} | zeros
    positions, own = tensors.get("pos_embed"), model.state_dict().get("pos_embed")
    if positions is not None and own is not None and positions.ndim == own.ndim == 3:
        if positions.shape[1] != own.shape[1] and positions.shape[2] == own.shape[2]:
            prefix = 0 if getattr(model, "no_embed_class", False) else getattr(model, "num_prefix_tokens", 0)
            grid = list(model.patch_embed.grid_size)
            tensors["pos_embed"] = timm.layers.resample_abs_pos_embed(positions, grid, num_prefix_tokens=prefix)
    fill(model, tensors, path)


def save(path: str, model: nn.Module, about: Description) -> None:
    write(path, model.state_dict(), {"format": MODEL, **asdict(about)})


def load(path: str) -> tuple[nn.Module, Description]:
    tensors, record = read(path)
    if record.get("format") != MODEL:
        raise FormatError(f"{path} is not a model of `python -m paceline.vision train`; give the file of its --out")
    fields: dict[str, Any] = {name: record.get(name) for name in Description.__annotations__}
    about = Description(**fields)
    if not about.is_sound():
        raise FormatError(f"{path} has a damaged description of its model; copy it again")
    try:
        model = build(about)
    except UsageError as error:
        raise FormatError(f"{path} is damaged, or needs another release of timm: {error}") from error
    fill(model, tensors, path)
    return model, about

"""Where this process computes, and with which others."""

from __future__ import annotations

import ctypes
import os
import platform
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import torch
import torch.distributed as dist

from .. import _native
from .._collectives import finish
from .._errors import DeviceError, UsageError


@dataclass(frozen=True)
class Place:
    device: torch.device
    threads: int
    rank: int = 0
    ranks: int = 1

    @property
    def is_gpu(self) -> bool:
        return bool(self.device.type == "cuda")

    @property
    def half(self) -> torch.dtype | None:
        """The narrow type of mixed precision. Older cards only emulate bfloat16."""
        if not self.is_gpu:
            return None
        return torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else torch.float16

    def autocast(self) -> torch.autocast:
        return torch.autocast(self.device.type, self.half, enabled=self.is_gpu)

    def add_up(self, values: torch.Tensor) -> torch.Tensor:
        """The sum over all ranks. Only tensors pass between them, since PyTorch would pickle anything else."""
        values = values.to(self.device)
        if self.ranks > 1:
            finish(dist.all_reduce(values, async_op=True))
        return values


def _device(asked: str, local_rank: int, local_ranks: int) -> torch.device:
    if not (parts := re.fullmatch(r"auto|cpu|(cuda|rocm)(?::(\d+(?:,\d+)*))?", asked.strip().lower())):
        raise UsageError(f"--device {asked} is not auto, cpu, cuda or rocm, or a card such as cuda:1")
    if parts[0] == "cpu" or parts[0] == "auto" and not torch.cuda.is_available():
        return torch.device("cpu")
    # PyTorch's build for ROCm calls its cards cuda too.
    built_for = "rocm" if torch.version.hip else "cuda"
    if not torch.cuda.is_available() or parts[1] not in (None, built_for):
        raise DeviceError(
            f"PyTorch {torch.__version__} finds no {parts[1]} device; install its build for one, or use --device cpu"
        )
    present = torch.cuda.device_count()
    cards = [int(card) for card in parts[2].split(",")] if parts[2] else list(range(local_ranks))
    if len(set(cards)) != local_ranks or len(cards) != local_ranks:
        raise UsageError(f"--device {asked} must name one card for each process; see torchrun's --nproc-per-node")
    if max(cards) >= present:
        raise DeviceError(f"there is no {built_for}:{max(cards)}, as this machine has {present}; use fewer ranks")
    return torch.device("cuda", cards[local_rank])


def _keep_freed_memory() -> None:
    """glibc hands each large tensor back to the kernel, and the next step faults its pages in again one by one."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_max = -1, -4
        ctypes.CDLL(None).mallopt(trim_threshold, 2**31 - 1)
        ctypes.CDLL(None).mallopt(mmap_max, 0)


def alone(device: str, threads: int | None, local_rank: int = 0, local_ranks: int = 1) -> Place:
    """Sets this process up to compute."""
    own = _device(device, local_rank, local_ranks)
    place = Place(own, threads or max(1, _native.available_threads() // local_ranks))
    torch.set_num_threads(place.threads)
    if place.is_gpu:
        torch.cuda.set_device(place.device)
        torch.backends.cudnn.benchmark = True
    else:
        _keep_freed_memory()
    return place


@contextmanager
def joined(device: str, threads: int | None) -> Iterator[Place]:
    """Sets this process up, with the others that torchrun has started."""
    local = int(os.environ.get("LOCAL_RANK", 0)), int(os.environ.get("LOCAL_WORLD_SIZE", 1))
    place = alone(device, threads, *local)
    if int(os.environ.get("WORLD_SIZE", 1)) == 1:
        yield place
        return
    dist.init_process_group("nccl" if place.is_gpu else "gloo", device_id=place.device if place.is_gpu else None)
    yield Place(place.device, place.threads, dist.get_rank(), dist.get_world_size())
    # Not after a failure, when it could wait for ranks that are inside a collective.
    dist.destroy_process_group()

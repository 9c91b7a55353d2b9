"""Depthwise convolutions on feature maps smaller than their kernels.

Small images leave a network's last layers maps of 2 by 2 or 4 by 4. The CPU's library has no quick backward pass for a
wider kernel, and three such layers took a quarter of MobileNetV3's step. On so few pixels a channel's convolution is a
small matrix, whose entries are the kernel's taps.
"""

from __future__ import annotations

from functools import cache

import torch
import torch.nn.functional as F
from torch import nn


@cache
def _taps(shape: tuple[int, ...], kernel: tuple[int, ...], *geometry: tuple[int, ...]) -> torch.Tensor:
    """By tap, input pixel, output row and output column: 1 where the tap joins those pixels."""
    pixels, taps = torch.eye(shape[0] * shape[1]).view(-1, 1, *shape), torch.eye(kernel[0] * kernel[1])
    stride, padding, dilation = geometry
    return F.conv2d(pixels, taps.view(-1, 1, *kernel), None, stride, padding, dilation).transpose(0, 1).contiguous()


class _Depthwise(nn.Conv2d):
    def forward(self, input: torch.Tensor) -> torch.Tensor:
        images, channels, height, width = input.shape
        if not self.training or height >= self.kernel_size[0] or width >= self.kernel_size[1]:
            return super().forward(input)
        taps = _taps((height, width), self.kernel_size, self.stride, self.padding, self.dilation)
        # The gradient then has the strides of a channels-last weight, without which DistributedDataParallel warns.
        kernels = self.weight.permute(0, 2, 3, 1).flatten(1)
        matrices = (kernels @ taps.flatten(1)).view(channels, height * width, -1)
        by_channel = input.permute(0, 2, 3, 1).reshape(-1, channels).t().contiguous()
        products = torch.bmm(by_channel.view(channels, images, -1), matrices)
        output = _ByPixel.apply(products.view(channels, -1)).view(images, *taps.shape[2:], channels)
        return (output if self.bias is None else output + self.bias).permute(0, 3, 1, 2)


class _ByPixel(torch.autograd.Function):
    """A transpose that is contiguous in both directions, without which `bmm` copies each matrix on its own."""

    @staticmethod
    def forward(_: object, values: torch.Tensor) -> torch.Tensor:
        return values.t().contiguous()

    @staticmethod
    def backward(_: object, gradient: torch.Tensor) -> torch.Tensor:
        return gradient.t().contiguous()


def quicken(model: nn.Module) -> None:
    """Changes how the model's depthwise layers compute, and nothing that it stores."""
    for layer in model.modules():
        if type(layer) is nn.Conv2d and 1 < layer.groups == layer.in_channels == layer.out_channels:
            if layer.padding_mode == "zeros" and not isinstance(layer.padding, str):
                layer.__class__ = _Depthwise

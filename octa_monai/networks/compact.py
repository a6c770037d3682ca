"""The small 2D U-Net inside both `fast` presets."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from octa_monai.devices import has_fast_bfloat16, laid_out


def cropped(image: Tensor, height: int, width: int) -> Tensor:
    """The top left corner. In an export a slice would rule out the sizes at which nothing is cut off."""
    if not torch.jit.is_scripting():  # noqa: SIM102 (TorchScript skips only a bare test)
        if torch.compiler.is_exporting():
            rows = image.index_select(2, torch.arange(height, device=image.device))
            return rows.index_select(3, torch.arange(width, device=image.device))
    return image[:, :, :height, :width]


def _padded(image: Tensor) -> Tensor:
    """To a multiple of the stride. Padding by nothing is still a slow copy, but an export must not ask."""
    depth, width = image.shape[2], image.shape[3]
    if not torch.jit.is_scripting():  # noqa: SIM102
        if not torch.compiler.is_exporting() and depth % 8 == 0 and width % 8 == 0:
            return image
    return F.pad(image, [0, (width + 7) // 8 * 8 - width, 0, (depth + 7) // 8 * 8 - depth], mode="replicate")


def _convolution(source: int, target: int, size: int = 3, stride: int = 1) -> nn.Conv2d:
    return nn.Conv2d(source, target, size, stride, padding=(size - stride) // 2, bias=False)


class _Residual(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.inner, self.outer = _convolution(width, width), _convolution(width, width)
        nn.init.kaiming_normal_(self.inner.weight, nonlinearity="relu")

    def forward(self, features: Tensor) -> Tensor:
        return self.outer(self.inner(features).relu_()).add_(features)


class CompactUNet(nn.Module):
    """Three levels at 1/2, 1/4 and 1/8 of the resolution, where convolutions are not bound by memory.

    It has no bias and no norm, so scaling the input scales the output: one set of weights serves
    bright and dark tissue, and nothing grows out of an empty picture.

    Args:
        in_channels, out_channels: channels of the (batch, channel, depth, A-line) input and output.
        widths: channels of the three levels.
        conditions: length of an optional vector that describes each sample and gates the channels.
    """

    def __init__(
        self, in_channels: int, out_channels: int, widths: Sequence[int] = (48, 64, 96), conditions: int = 0
    ) -> None:
        super().__init__()
        top, middle, bottom = widths
        self.mixed_precision = True
        self.widths = [top, middle, top]
        self.stem = _convolution(in_channels, top, 4, 2)
        self.encode_top = _convolution(top, top)
        self.down_middle = _convolution(top, middle, 2, 2)
        self.encode_middle = _Residual(middle)
        self.down_bottom = _convolution(middle, bottom, 2, 2)
        self.bottom = _Residual(bottom)
        self.up_middle = _convolution(bottom, middle, 1)
        self.decode_middle = _Residual(middle)
        self.up_top = _convolution(middle, top, 1)
        self.decode_top = _convolution(top, top)
        self.head = _convolution(top, 4 * out_channels)
        self.gate = nn.Sequential(
            nn.Linear(max(conditions, 1), 64), nn.ReLU(), nn.Linear(64, sum(self.widths))
        )
        for layer in (self.stem, self.encode_top, self.decode_top):
            nn.init.kaiming_normal_(layer.weight, nonlinearity="relu")
        nn.init.zeros_(self.head.weight)
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def forward(self, image: Tensor, condition: Tensor | None = None) -> Tensor:
        if condition is None:
            condition = image.new_zeros(image.shape[0], 1)
        gates = 1 + self.gate(condition)[:, :, None, None]
        if self.mixed_precision and has_fast_bfloat16(image.device):
            return self._run_half(image, gates)
        return self._run(image, gates)

    @torch.jit.unused
    def _run_half(self, image: Tensor, gates: Tensor) -> Tensor:
        with torch.autocast(image.device.type, torch.bfloat16):
            return self._run(image.bfloat16(), gates.bfloat16()).float()

    def _run(self, image: Tensor, gates: Tensor) -> Tensor:
        depth, width = image.shape[2], image.shape[3]
        first, second, third = gates.split(self.widths, dim=1)
        # In place where gradients allow it, since fresh memory is not in the processor's cache.
        stem = self.stem(laid_out(_padded(image)))
        stem = stem * first if torch.is_grad_enabled() else stem.mul_(first)
        top = stem.add_(self.encode_top(stem.relu()).relu_())
        middle = self.encode_middle(self.down_middle(top)) * second
        bottom = self.bottom(self.down_bottom(middle))
        middle = self.decode_middle(F.interpolate(self.up_middle(bottom), scale_factor=2.0).add_(middle))
        top = F.interpolate(self.up_top(middle), scale_factor=2.0).add_(top)
        if not self.training:  # spread along a row, the gate multiplies four times faster
            third = laid_out(third.expand(-1, -1, 1, top.shape[3]))
        detail = self.decode_top(top).relu_()
        top = torch.addcmul(top, detail, third) if torch.is_grad_enabled() else top.addcmul_(detail, third)
        return cropped(F.pixel_shuffle(self.head(top), 2), depth, width)

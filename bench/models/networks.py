"""Well-known networks in plain PyTorch, with random weights. None of them knows of Tilewright."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional


class Residual(nn.Module):
    def __init__(self, *layers: nn.Module, shortcut: nn.Module | None = None) -> None:
        super().__init__()
        self.body, self.shortcut = nn.Sequential(*layers), shortcut or nn.Identity()

    def forward(self, x: Tensor) -> Tensor:
        return torch.add(self.body(x), self.shortcut(x))


def resnet18() -> nn.Module:
    def conv(inputs: int, outputs: int, taps: int, stride: int = 1) -> nn.Module:
        return nn.Sequential(
            nn.Conv2d(inputs, outputs, taps, stride, taps // 2, bias=False), nn.BatchNorm2d(outputs)
        )

    layers = [conv(3, 64, 7, 2), nn.ReLU(inplace=True), nn.MaxPool2d(3, 2, 1)]
    for inputs, outputs in pairwise([64, 64, 64, 128, 128, 256, 256, 512, 512]):
        stride = outputs // inputs
        body = conv(inputs, outputs, 3, stride), nn.ReLU(inplace=True), conv(outputs, outputs, 3)
        layers += [
            Residual(*body, shortcut=conv(inputs, outputs, 1, 2) if stride > 1 else None),
            nn.ReLU(inplace=True),
        ]
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(512, 1000))


class UNetLevel(nn.Module):
    """A 3-D U-Net with group norms, from one resolution down."""

    def __init__(self, inputs: int, width: int, levels_below: int) -> None:
        super().__init__()
        self.encode = self._two_convs(inputs, width)
        self.below: nn.Module | None = None
        if levels_below:
            below = UNetLevel(width, 2 * width, levels_below - 1)
            self.below = nn.Sequential(nn.MaxPool3d(2), below, nn.ConvTranspose3d(2 * width, width, 2, 2))
            self.decode = self._two_convs(2 * width, width)

    @staticmethod
    def _two_convs(inputs: int, width: int) -> nn.Module:
        layers: list[nn.Module] = []
        for channels in (inputs, width):
            layers += [
                nn.Conv3d(channels, width, 3, padding=1, bias=False),
                nn.GroupNorm(8, width),
                nn.ReLU(inplace=True),
            ]
        return nn.Sequential(*layers)

    def forward(self, x: Tensor) -> Tensor:
        y: Tensor = self.encode(x)
        if self.below is not None:
            y = self.decode(torch.cat([y, self.below(y)], 1))
        return y


def unet_3d() -> nn.Module:
    return nn.Sequential(UNetLevel(1, 16, 3), nn.Conv3d(16, 4, 1), nn.LogSoftmax(1))


def cyclegan_generator() -> nn.Module:
    """The one with six residual blocks, for images of 128 x 128."""

    def mirrored(inputs: int, outputs: int, taps: int) -> nn.Module:
        return nn.Sequential(nn.ReflectionPad2d(taps // 2), nn.Conv2d(inputs, outputs, taps))

    def normed(layer: nn.Module, width: int) -> nn.Module:
        return nn.Sequential(layer, nn.InstanceNorm2d(width), nn.ReLU(inplace=True))

    return nn.Sequential(
        normed(mirrored(3, 64, 7), 64),
        *(normed(nn.Conv2d(width // 2, width, 3, 2, 1), width) for width in (128, 256)),
        *(
            Residual(normed(mirrored(256, 256, 3), 256), mirrored(256, 256, 3), nn.InstanceNorm2d(256))
            for _ in range(6)
        ),
        *(normed(nn.ConvTranspose2d(2 * width, width, 3, 2, 1, 1), width) for width in (128, 64)),
        mirrored(64, 3, 7),
        nn.Tanh(),
    )


class Attention(nn.Module):
    """Over the cells of an image, spelt out as in the DDPM and ADM code."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.norm, self.qkv, self.out = (
            nn.GroupNorm(32, width),
            nn.Linear(width, 3 * width),
            nn.Linear(width, width),
        )

    def forward(self, x: Tensor) -> Tensor:
        cells = self.norm(x).flatten(2).transpose(1, 2)
        q, k, v = self.qkv(cells).unflatten(2, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        weights = (q * q.shape[-1] ** -0.5 @ k.mT).softmax(-1)
        y: Tensor = self.out((weights @ v).transpose(1, 2).flatten(2))
        return y.transpose(1, 2).contiguous().view(x.shape)


def diffusion_block() -> nn.Module:
    def normed_conv() -> nn.Module:
        return nn.Sequential(nn.GroupNorm(32, 256), nn.SiLU(), nn.Conv2d(256, 256, 3, padding=1))

    return nn.Sequential(Residual(normed_conv(), normed_conv()), Residual(Attention(256, 4)))


class SpectralConv(nn.Module):
    def __init__(self, width: int, modes: int) -> None:
        super().__init__()
        self.modes = modes
        self.weight = nn.Parameter(torch.rand(2, width, width, modes, modes, dtype=torch.complex64) / width**2)

    def forward(self, x: Tensor) -> Tensor:
        spectrum, n = torch.fft.rfft2(x), self.modes
        mixed = torch.zeros_like(spectrum)
        for rows, weight in zip((slice(n), slice(-n, None)), self.weight, strict=True):
            mixed[:, :, rows, :n] = torch.einsum("bixy,ioxy->boxy", spectrum[:, :, rows, :n], weight)
        y: Tensor = torch.fft.irfft2(mixed, x.shape[2:])
        return y


class FourierOperator(nn.Module):
    """The 2-D Fourier neural operator for Darcy flow, which pads its 85 x 85 grid by 9."""

    def __init__(self, width: int = 32, modes: int = 12) -> None:
        super().__init__()
        self.lift = nn.Linear(3, width)
        layers = [Residual(SpectralConv(width, modes), shortcut=nn.Conv2d(width, width, 1)) for _ in range(4)]
        self.layers = nn.Sequential(*(part for layer in layers for part in (layer, nn.GELU())))[:-1]
        self.project = nn.Sequential(nn.Linear(width, 128), nn.GELU(), nn.Linear(128, 1))

    def forward(self, x: Tensor) -> Tensor:
        x = self.layers(functional.pad(self.lift(x).permute(0, 3, 1, 2), (0, 9, 0, 9)))
        y: Tensor = self.project(x[..., :-9, :-9].permute(0, 2, 3, 1))
        return y


@dataclass(frozen=True)
class Network:
    build: Callable[[], nn.Module]
    input_shape: tuple[int, ...]


NETWORKS = {
    "resnet-18": Network(resnet18, (4, 3, 224, 224)),
    "unet-3d": Network(unet_3d, (1, 1, 48, 48, 48)),
    "cyclegan": Network(cyclegan_generator, (1, 3, 128, 128)),
    "diffusion-block": Network(diffusion_block, (2, 256, 32, 32)),
    "fourier-operator": Network(FourierOperator, (8, 85, 85, 3)),
}

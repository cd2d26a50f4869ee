"""nnU-Net's plain 3-D U-Net, which none of the libraries of models has."""

from itertools import pairwise

import torch
from torch import Tensor, nn


def _stage(inputs: int, width: int, stride: int = 1) -> nn.Module:
    layers: list[nn.Module] = []
    for channels, step in ((inputs, stride), (width, 1)):
        layers += [
            nn.Conv3d(channels, width, 3, step, padding=1),
            nn.InstanceNorm3d(width, affine=True),
            nn.LeakyReLU(inplace=True),
        ]
    return nn.Sequential(*layers)


class UNet3d(nn.Module):
    """Strided convolutions halve the resolution on the way down, and transposed ones double it on the way up."""

    def __init__(
        self, widths: tuple[int, ...] = (32, 64, 128, 256, 320), channels: int = 1, classes: int = 3
    ) -> None:
        super().__init__()
        steps = list(pairwise(widths))
        self.encoder = nn.ModuleList([_stage(channels, widths[0]), *(_stage(*step, stride=2) for step in steps)])
        self.upsample = nn.ModuleList(nn.ConvTranspose3d(wide, narrow, 2, 2) for narrow, wide in reversed(steps))
        self.decoder = nn.ModuleList(_stage(2 * narrow, narrow) for narrow, _ in reversed(steps))
        self.head = nn.Conv3d(widths[0], classes, 1)

    def forward(self, x: Tensor) -> Tensor:
        skips = []
        for stage in self.encoder:
            x = stage(x)
            skips.append(x)
        x = skips.pop()
        for upsample, stage in zip(self.upsample, self.decoder, strict=True):
            x = stage(torch.cat([upsample(x), skips.pop()], 1))
        scores: Tensor = self.head(x)
        return scores

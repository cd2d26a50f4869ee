"""How much of a model's fast convolutions the guards leave to the direct formula.

A result that they refuse has the bits that the strategy `channel_lanes` gives it, in all its channels.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor, nn

import tilewright as tw


@dataclass(frozen=True)
class Layer:
    x: Tensor
    weight: Tensor
    stride: Sequence[int]
    padding: Sequence[int]
    dilation: Sequence[int]


@dataclass(frozen=True)
class Refusals:
    layers: int  # Those that take the strategy `winograd`.
    share: float  # Of their multiply-adds.
    worst: float  # The largest share in one layer.


def layers_of(model: nn.Module, inputs: Sequence[Tensor]) -> list[Layer]:
    """The model's ungrouped convolutions, with what each reads."""
    layers = []

    def record(module: nn.Conv1d | nn.Conv2d | nn.Conv3d, args: tuple[Tensor]) -> None:
        if module.groups == 1 and not isinstance(module.padding, str):
            x = args[0] if args[0].ndim == module.weight.ndim else args[0][None]
            layers.append(Layer(x.clone(), module.weight.detach(), module.stride, module.padding, module.dilation))

    convolutions = [module for module in model.modules() if isinstance(module, nn.Conv1d | nn.Conv2d | nn.Conv3d)]
    hooks = [module.register_forward_pre_hook(record) for module in convolutions]
    with torch.no_grad():
        model(*inputs)
    for hook in hooks:
        hook.remove()
    return layers


def refused_share(layer: Layer) -> tuple[float, int] | None:
    """The share of the results and the count of multiply-adds, if the layer is fast once its weight is frozen."""
    x = layer.x.movedim(1, -1).contiguous().movedim(-1, 1)
    conv = partial(tw.conv, stride=layer.stride, padding=layer.padding, dilation=layer.dilation)
    graph = tw.Graph()
    graph.output(conv(graph.input_like(x), layer.weight))
    plan = graph.plan()
    if all(strategy != "winograd" for _, strategy, _, _ in plan.profile(x)):
        return None
    fast, direct = torch.as_tensor(plan(x)), conv(x, layer.weight, strategy="channel_lanes")
    refused = (fast == direct).all(1) & direct.any(1)  # A patch of zeros is exact either way.
    return refused.double().mean().item(), direct.numel() * layer.weight[0].numel()


def refusals(layers: Iterable[Layer]) -> Refusals:
    shares = [share for share in map(refused_share, layers) if share is not None]
    total = sum(work for _, work in shares)
    overall = sum(share * work / total for share, work in shares)
    return Refusals(len(shares), overall, max((share for share, _ in shares), default=0))

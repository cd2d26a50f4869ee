"""Seeded weights under which every layer shows in a model's output.

The libraries' own initial weights would let a wrong engine pass. They switch residual branches off, leave every
norm and bias without effect, and let a vocoder's signal die away.
"""

import math

import torch
from torch import Tensor, nn

_CONVOLUTIONS = (nn.Conv1d, nn.Conv2d, nn.Conv3d)
_TRANSPOSED = (nn.ConvTranspose1d, nn.ConvTranspose2d, nn.ConvTranspose3d)
_BATCH_NORMS = (nn.BatchNorm1d, nn.BatchNorm2d, nn.BatchNorm3d)
_NORMS = (*_BATCH_NORMS, nn.GroupNorm, nn.LayerNorm, nn.InstanceNorm3d)

# The scale of a residual branch that its library starts at or near zero. At full scale, each block of a deep
# network would magnify the rounding errors of those before it.
_BRANCH_SCALE = 0.3
_BIAS_DEVIATION = 0.1


def _terms_per_output(layer: nn.Module, weight: Tensor) -> float:
    if isinstance(layer, _TRANSPOSED):
        return weight.numel() / layer.out_channels / math.prod(layer.stride)
    return weight[0].numel()


def _draw(layer: nn.Module, name: str, parameter: Tensor, gain: float) -> None:
    if name == "bias":
        parameter.normal_(0, _BIAS_DEVIATION)
    elif name == "gamma" or isinstance(layer, _NORMS):  # ConvNeXt's layer scale is called gamma.
        scale = _BRANCH_SCALE if parameter.abs().max() < 1e-3 else 1.0
        parameter.uniform_(0.75 * scale, 1.25 * scale)
    elif isinstance(layer, (nn.Linear, *_CONVOLUTIONS, *_TRANSPOSED)):
        parameter.normal_(0, gain / math.sqrt(_terms_per_output(layer, parameter)))


@torch.no_grad()
def draw_weights(model: nn.Module, gain: float = 1.0) -> None:
    """Each linear layer then multiplies the size of its input by about `gain`. Embeddings stay as they are."""
    for layer in model.modules():
        for name, parameter in layer.named_parameters(recurse=False):
            _draw(layer, name, parameter, gain)


@torch.no_grad()
def fit_batch_norms(model: nn.Module, inputs: tuple[Tensor, ...]) -> None:
    """Gives each batch norm the statistics that it meets with these inputs, as training would."""

    def fit(norm: nn.Module, arguments: tuple[Tensor, ...]) -> None:
        (x,) = arguments
        variance, mean = torch.var_mean(x, [0, *range(2, x.ndim)])
        norm.get_buffer("running_mean").copy_(mean)
        # A channel that hardly varies with these inputs would otherwise magnify its rounding errors.
        norm.get_buffer("running_var").copy_(variance + 0.1 * variance.mean())

    hooks = [layer.register_forward_pre_hook(fit) for layer in model.modules() if isinstance(layer, _BATCH_NORMS)]
    if hooks:
        model(*inputs)
    for hook in hooks:
        hook.remove()

"""The entrants that run inside PyTorch: eager mode, and the back ends of `torch.compile`."""

import importlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, nn

from bench.models.runner import Running


class TrainingStep:
    """A forward and a backward pass, which returns the gradients. The weights stay the same."""

    def __init__(self, model: nn.Module, inputs: tuple[Tensor, ...]) -> None:
        self._model, self._inputs = model.train(), inputs
        self._parameters = list(model.parameters())
        self._target: Tensor | None = None

    def __call__(self) -> list[Any]:
        for parameter in self._parameters:
            parameter.grad = None
        output = self._model(*self._inputs)
        if self._target is None:
            values = torch.randn(output.shape, generator=torch.Generator().manual_seed(0))
            self._target = torch.empty_like(output).copy_(values)  # It has the output's layout.
        nn.functional.mse_loss(output, self._target).backward()
        return [parameter.grad for parameter in self._parameters]


def _inference(model: Callable[..., Tensor], inputs: tuple[Tensor, ...]) -> Running:
    def run() -> Tensor:
        with torch.inference_mode():
            return model(*inputs)

    return Running(run, Tensor.numpy)


@dataclass(frozen=True)
class InPyTorch:
    """Starts a model. The settings last as long as the process, which therefore runs nothing else."""

    backend: str | None = None
    options: Mapping[str, Any] | None = None
    inductor_settings: Mapping[str, object] = field(default_factory=dict)
    channels_last: bool = False
    enabled: bool = False  # Whether to call tilewright.torch.enable().
    training: bool = False

    def __call__(self, model: Any, inputs: tuple[Tensor, ...]) -> Running:
        if self.channels_last:
            layout = torch.channels_last if inputs[0].ndim == 4 else torch.channels_last_3d
            model, inputs = model.to(memory_format=layout), tuple(x.to(memory_format=layout) for x in inputs)
        if self.enabled:
            importlib.import_module("tilewright.torch").enable()
        # Dynamo reads Inductor's `freezing` while it traces, which is before the options of a compilation apply.
        for name, value in self.inductor_settings.items():
            setattr(importlib.import_module("torch._inductor.config"), name, value)
        if self.backend == "inductor" and not importlib.import_module("torch._inductor.cpu_vec_isa").pick_vec_isa():
            raise RuntimeError("Inductor cannot build vector code here, so its time would flatter us")
        if self.backend:
            model = torch.compile(model, backend=self.backend, options=dict(self.options or {}) or None)
        if self.training:
            return Running(
                TrainingStep(model, inputs), lambda grads: torch.cat([x.flatten() for x in grads]).numpy()
            )
        return _inference(model, inputs)

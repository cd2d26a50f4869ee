"""Who takes part, in inference and in training, and in which forms."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

from bench.models import engines
from bench.models.pytorch import InPyTorch
from bench.models.runner import Form

# Only a peer counts towards a ratio. An entrant of the role "other" is merely shown.
Role = Literal["ours", "peer", "other"]


@dataclass(frozen=True)
class Entrant:
    role: Role
    forms: tuple[Form, ...]  # The fastest counts. The first is the plainest, and is the one that is started cold.
    is_checked: bool = True  # If not, its error is shown but may be of any size.
    is_timed: bool = True  # If not, it is only started cold.
    is_default: bool = True  # If not, it takes part only when it is named.
    can_be_capped: bool = True  # Whether the environment can limit its instruction set.


def _as_built(start: InPyTorch) -> Form:
    imports = ["torch._dynamo"] if start.backend else []
    if start.backend == "inductor":
        imports.append("torch._inductor.compile_fx")
    if start.backend == "tilewright" or start.enabled:
        imports.append("tilewright.torch")
    return Form("as built", start, tuple(imports))


def _channels_last(start: InPyTorch) -> Form:
    return replace(_as_built(replace(start, channels_last=True)), name="channels-last", channels_last=True)


def _both_layouts(start: InPyTorch) -> tuple[Form, ...]:
    return _as_built(start), _channels_last(start)


def _openvino(*, in_float32: bool) -> tuple[Form, ...]:
    start = partial(engines.start_openvino, in_float32=in_float32)
    return Form("from PyTorch", start, ("openvino",), "openvino"), Form(
        "from ONNX", start, ("openvino",), "onnx-20"
    )


_ONNXRUNTIME = tuple(
    Form(f"opset {opset}", engines.start_onnxruntime, ("onnxruntime",), f"onnx-{opset}") for opset in (20, 23)
)
_TUNED = InPyTorch("inductor", inductor_settings={"freezing": True, "max_autotune": True, "cpp_wrapper": True})

INFERENCE = {
    "tilewright": Entrant("ours", (_as_built(InPyTorch("tilewright", {"freeze": True})),)),
    "tilewright-unfrozen": Entrant("ours", (_as_built(InPyTorch("tilewright")),)),
    "eager": Entrant("peer", (_as_built(InPyTorch()),)),
    "eager-channels-last": Entrant("peer", (_channels_last(InPyTorch()),)),
    "inductor": Entrant("peer", _both_layouts(InPyTorch("inductor", inductor_settings={"freezing": True}))),
    "inductor-unfrozen": Entrant("peer", _both_layouts(InPyTorch("inductor"))),
    "inductor-tuned": Entrant("peer", (_as_built(_TUNED),), is_default=False),
    "onnxruntime": Entrant("peer", _ONNXRUNTIME, can_be_capped=False),
    "openvino": Entrant("peer", _openvino(in_float32=True)),
    "ncnn": Entrant("peer", (Form("from pnnx", engines.start_ncnn, ("ncnn",), "ncnn"),), can_be_capped=False),
    "openvino-default": Entrant("other", _openvino(in_float32=False), is_checked=False),
    "aot_eager": Entrant("other", (_as_built(InPyTorch("aot_eager")),), is_timed=False),
}

TRAINING = {
    "tilewright": Entrant("ours", (_as_built(InPyTorch("tilewright", enabled=True, training=True)),)),
    "enabled": Entrant("ours", (_as_built(InPyTorch(enabled=True, training=True)),)),
    "enabled-channels-last": Entrant("ours", (_channels_last(InPyTorch(enabled=True, training=True)),)),
    "eager": Entrant("peer", (_as_built(InPyTorch(training=True)),)),
    "eager-channels-last": Entrant("peer", (_channels_last(InPyTorch(training=True)),)),
    "inductor": Entrant("peer", _both_layouts(InPyTorch("inductor", training=True))),
}

# Each of these entrants of ours is also set against the peer that works under the same conditions.
COUNTERPARTS = {
    "tilewright-unfrozen": "inductor-unfrozen",
    "enabled": "eager",
    "enabled-channels-last": "eager-channels-last",
}

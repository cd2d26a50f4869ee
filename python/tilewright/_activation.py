from tilewright._native import bind_operator
from tilewright._types import Activation, ArrayLike, Real, Result

_activate = bind_operator("activate")


def name_and_slope(op: str, activation: Activation) -> tuple[str, Real]:
    """The two options that an activation is in the catalog."""
    if activation is None:
        return "none", 1.0
    if isinstance(activation, str):
        return activation, 0.01 if activation == "leaky_relu" else 1.0
    if isinstance(activation, (tuple, list)) and len(activation) == 2 and isinstance(activation[0], str):
        return activation
    raise TypeError(
        f"{op}: activation is {activation!r:.120}; it must be None, a name such as 'relu', or (name, slope)"
    )


def activate(
    x: ArrayLike,
    activation: Activation,
    *,
    out: ArrayLike | None = None,
    strategy: str | None = None,
    backend: str | None = None,
) -> Result:
    """Apply an activation to each element, keeping the memory order of `x`.

    NaN stays NaN. Unlike in PyTorch, an infinity always gives the function's limit, so that silu gives 0 for -inf.

    Args:
        x: An array of float16, bfloat16, float32 or float64.
        activation: "relu", "relu6", "leaky_relu", "elu", "silu", "gelu", "gelu_tanh", "sigmoid", "tanh",
            "hardswish", "hardsigmoid", "mish" or "softplus", as in PyTorch; or None for a copy. Three take a slope:
            ("leaky_relu", slope), whose default is 0.01; ("elu", alpha); and ("silu", slope) for
            `x * sigmoid(slope * x)`.
        out, strategy, backend: As for every operator; see `help(tilewright)`. `out` may be `x` itself.
    """
    name, slope = name_and_slope("activate", activation)
    return _activate(x, name, slope, out, strategy, backend)

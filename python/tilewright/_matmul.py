from tilewright._activation import name_and_slope
from tilewright._native import bind_operator
from tilewright._types import Activation, ArrayLike, Epilogue, Result

_matmul = bind_operator("matmul")


def matmul(
    a: ArrayLike,
    b: ArrayLike,
    bias: ArrayLike | None = None,
    *,
    activation: Activation = None,
    epilogue: Epilogue = None,
    out: ArrayLike | None = None,
    strategy: str | None = None,
    backend: str | None = None,
) -> Result:
    """Multiply matrices, or stacks of them: `activation(a @ b + bias)`, by NumPy's rules.

    A linear layer is `matmul(x, weight.T, bias)`; the transposition costs nothing. If `b` does not change,
    `plan(matmul, a, b, bias, constant_weight=True)` packs it once. A float32 result is within 2e-5 of the sum of
    its absolute products.

    Args:
        a: An array of float16, bfloat16, float32 or float64, shaped (..., m, k). With one axis it is a row, and the
            result lacks the axis m.
        b: (..., k, n), in the dtype of `a`. With one axis it is a column, and the result lacks the axis n. The axes
            before the last two are broadcast with those of `a`.
        bias: An addend that is broadcast to the result, usually (n,). It has the dtype of `a`, or float32 if that
            has 16 bits.
        activation: As for `activate`. It comes before any rounding.
        epilogue: A formula that follows the activation, such as `(lambda y, r: y + r, residual)`.
        out, strategy, backend: As for every operator; see `help(tilewright)`.
    """
    name, slope = name_and_slope("matmul", activation)
    return _matmul(a, b, bias, name, slope, epilogue, out, strategy, backend)

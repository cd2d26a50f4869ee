"""ATen's elementwise operators. Each becomes one small formula, which the graph then fuses with its neighbours."""

import functools
import math
import operator
from collections.abc import Callable
from typing import Any

import torch
from torch import fx

import tilewright as tw
from tilewright import Expr, Value, where
from tilewright.torch._compiler.table import Call, Kind, aten, checked_fill, decline, is_float, name_of, translates

_OPERANDS = [Expr(letter) for letter in "abcd"]


@functools.cache
def _conversion(source: str, dtype: str) -> Expr:
    # PyTorch wraps a float into a narrow integer, where `cast` alone would clamp it.
    wraps = is_float(source) and dtype in ("int8", "uint8", "int16")
    return (_OPERANDS[0].cast("int64") if wraps else _OPERANDS[0]).cast(dtype)


def converted(x: Value, dtype: str) -> Any:
    return x if x.dtype == dtype else tw.elementwise(_conversion(x.dtype, dtype), x, dtype=dtype)


def _evaluate(function: Callable[..., Any], common: str, result: str, *args: Any, **kwargs: Any) -> Any:
    """Converts the tensors to one type first, as PyTorch does, and calls the function on a term for each."""
    operands: list[Value] = []

    def term(arg: Any) -> Any:
        if type(arg) is not Value:
            is_number = isinstance(arg, int | float)
            return arg if not is_number else float(arg) if is_float(common) else +arg
        if arg.dtype not in (common, "bool"):
            # PyTorch multiplies and divides 16-bit floats by a tensor without axes in float32.
            stays_wide = function in (operator.mul, _divide) and "float16" in common and not arg.shape
            arg = converted(arg, "float32" if stays_wide else common)
        operands.append(arg)
        return _OPERANDS[len(operands) - 1]

    formula = function(*map(term, args), **{name: term(arg) for name, arg in kwargs.items()})
    return tw.elementwise(formula, *operands, dtype=result)


def _overloads(names: str) -> list[Any]:
    return [operator.attrgetter(name if "." in name else f"{name}.default")(aten) for name in names.split()]


def _arithmetic(
    names: str, function: Callable[..., Any], *, only_floats: bool = False, kind: Kind = "light"
) -> None:
    @translates(kind, *_overloads(names))
    def translate(call: Call, *args: Any, **kwargs: Any) -> Any:
        if only_floats and not is_float(call.dtype):
            decline(f"its result is {call.dtype}")
        return _evaluate(function, call.dtype, call.dtype, *args, **kwargs)


def _comparison(name: str, function: Callable[[Any, Any], Any]) -> None:
    @translates("light", *_overloads(f"{name}.Tensor {name}.Scalar"))
    def translate(call: Call, a: Value, b: Any) -> Any:
        common = a.dtype
        if (b.dtype != common) if type(b) is Value else (isinstance(b, float) and not is_float(common)):
            traced: Any = fx.node.map_arg(call.node.args, lambda node: node.meta["val"])
            common = name_of(torch.result_type(traced[0], traced[1] if type(b) is Value else b))
        if common.startswith(("int", "uint")) and type(b) is not Value:
            checked_fill(b, common)
        return _evaluate(function, common, "bool", a, b)


def _logical(names: str, function: Callable[..., Any]) -> None:
    @translates("light", *_overloads(names))
    def translate(call: Call, *args: Any) -> Any:
        if call.dtype != "bool":
            decline("it works on the bits of integers")
        return _evaluate(function, "bool", "bool", *args)


def _scaled(x: Any, factor: Any) -> Any:
    return x if factor == 1 else x * factor


def _power(x: Any, exponent: Any) -> Any:
    """PyTorch has these short cuts too, and they decide the results at infinities and zeros."""
    if isinstance(exponent, Expr) or not isinstance(x, Expr):
        return x**exponent
    short_cuts: dict[float, Callable[[], Expr]] = {
        2: lambda: x * x,
        3: lambda: x * x * x,
        0.5: x.sqrt,
        -0.5: x.rsqrt,
        -1: lambda: 1 / x,
        -2: lambda: 1 / (x * x),
    }
    return short_cuts[exponent]() if exponent in short_cuts else x**exponent


def _divide(a: Expr, b: Any, rounding_mode: str | None = None) -> Any:
    if rounding_mode is not None:
        decline("it rounds its quotient")
    return a / b


def _softplus(x: Expr, beta: float = 1.0, threshold: float = 20.0) -> Any:
    scaled = _scaled(x, beta)
    return where(scaled > threshold, x, scaled.softplus() if beta == 1 else scaled.softplus() / beta)


def _elu(x: Expr, alpha: float = 1.0, scale: float = 1.0, input_scale: float = 1.0) -> Any:
    return _scaled(x.elu(alpha) if input_scale == 1 else where(x > 0, x, alpha * (x * input_scale).expm1()), scale)


def _clamp(x: Expr, min: Any = None, max: Any = None) -> Expr:
    return x.clamp(min, max)


for _name in "abs neg sign floor ceil trunc round relu".split():  # noqa: SIM905
    _arithmetic(_name, operator.methodcaller(_name))
for _name in (
    "sqrt rsqrt reciprocal exp expm1 log log1p erf tanh sigmoid sin cos silu hardswish hardsigmoid mish".split()  # noqa: SIM905
):
    _arithmetic(_name, operator.methodcaller(_name), only_floats=True)
_arithmetic("add.Tensor add.Scalar", lambda a, b, alpha=1: a + _scaled(b, alpha))
_arithmetic("sub.Tensor sub.Scalar", lambda a, b, alpha=1: a - _scaled(b, alpha))
_arithmetic("rsub.Tensor rsub.Scalar", lambda a, b, alpha=1: b - _scaled(a, alpha))
_arithmetic("mul.Tensor mul.Scalar", operator.mul)
_arithmetic("div.Tensor div.Scalar div.Tensor_mode", _divide, only_floats=True)
_arithmetic("pow.Tensor_Scalar pow.Tensor_Tensor pow.Scalar", _power, only_floats=True)
_arithmetic("addcmul", lambda x, a, b, value=1: x + _scaled(a, value) * b)
_arithmetic("addcdiv", lambda x, a, b, value=1: x + _scaled(a, value) / b, only_floats=True)
_arithmetic("minimum", lambda a, b: a.minimum(b))
_arithmetic("maximum", lambda a, b: a.maximum(b))
_arithmetic("clamp clamp.Tensor", _clamp)
_arithmetic("clamp_min clamp_min.Tensor", lambda x, low: x.clamp(low, None))
_arithmetic("clamp_max clamp_max.Tensor", lambda x, high: x.clamp(None, high))
_arithmetic("hardtanh", lambda x, low=-1, high=1: x.clamp(low, high), only_floats=True)
_arithmetic("leaky_relu", lambda x, slope=0.01: x.leaky_relu(slope), only_floats=True)
_arithmetic("_prelu_kernel", lambda x, slope: x.leaky_relu(slope), only_floats=True)
_arithmetic("gelu", lambda x, approximate="none": x.gelu() if approximate == "none" else x.gelu_tanh())
_arithmetic("softplus", _softplus, only_floats=True)
_arithmetic("elu", _elu, only_floats=True)
_arithmetic("where.self", where)

for _name in ("lt", "le", "gt", "ge", "eq", "ne"):
    _comparison(_name, getattr(operator, _name))
_logical("logical_not bitwise_not", operator.invert)
_logical("logical_and bitwise_and.Tensor", operator.and_)
_logical("logical_or bitwise_or.Tensor", operator.or_)
translates("light", aten.isnan.default)(lambda _, x: x.isnan())
translates("light", aten.isinf.default)(lambda _, x: tw.elementwise(lambda a: abs(a) == math.inf, x))


@translates("light", aten.masked_fill.Scalar, aten.masked_fill.Tensor)
def _masked_fill(_: Call, x: Value, mask: Value, value: Any) -> Any:
    if type(value) is not Value:
        value = (
            checked_fill(value, x.dtype)
            if is_float(x.dtype) or x.dtype == "bool"
            else int(checked_fill(value, x.dtype))
        )
    return _evaluate(where, x.dtype, x.dtype, mask, value, x)


@translates("light", aten.nan_to_num.default)
def _nan_to_num(
    _: Call, x: Value, nan: float | None = None, high: float | None = None, low: float | None = None
) -> Any:
    if not is_float(x.dtype):
        return x
    largest = torch.finfo(getattr(torch, x.dtype)).max
    high, low = largest if high is None else high, -largest if low is None else low
    return tw.elementwise(
        lambda a: where(a != a, nan or 0.0, where(a == math.inf, high, where(a == -math.inf, low, a))), x
    )


@translates("light", aten._to_copy.default)
def _to_copy(call: Call, x: Value, **_: object) -> Any:
    return converted(x, call.dtype)


@translates("light", aten.glu.default)
def _glu(_: Call, x: Value, dim: int = -1) -> Any:
    half = x.shape[dim] // 2
    return tw.elementwise("a * sigmoid(b)", x.slice(dim, None, half), x.slice(dim, half))

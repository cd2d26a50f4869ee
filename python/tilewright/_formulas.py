"""The operators and methods of formulas, which Expr and a graph's Value share."""

from collections.abc import Callable
from typing import Any, NoReturn

from tilewright import _native
from tilewright._matmul import matmul
from tilewright._native import Expr, Value, apply

_FUNCTIONS = frozenset(_native.expr_functions())
_ARITHMETIC = {
    "add": "add",
    "sub": "sub",
    "mul": "mul",
    "truediv": "div",
    "pow": "pow",
    "and": "logical_and",
    "or": "logical_or",
}
_UNREFLECTED = {"neg": "neg", "abs": "abs", "invert": "logical_not", "lt": "lt", "le": "le", "gt": "gt", "ge": "ge"}
# NumPy's names, where they are not ours.
_ALIASES = {
    "absolute": "abs",
    "bitwise_and": "logical_and",
    "bitwise_or": "logical_or",
    "clip": "clamp",
    "divide": "div",
    "equal": "eq",
    "greater": "gt",
    "greater_equal": "ge",
    "invert": "logical_not",
    "less": "lt",
    "less_equal": "le",
    "multiply": "mul",
    "negative": "neg",
    "not_equal": "ne",
    "power": "pow",
    "rint": "round",
    "subtract": "sub",
    "true_divide": "div",
}


def _method(name: str) -> Callable[..., Any]:
    return lambda self, *others: apply(name, self, *others)


def _reflected(name: str) -> Callable[..., Any]:
    return lambda self, other: apply(name, other, self)


def _clamp(self: Any, min: Any = None, max: Any = None) -> Any:
    if min is not None and max is not None:
        return apply("clamp", self, min, max)
    if min is None and max is None:
        raise TypeError("clamp: min and max are None; it must have one of them")
    return apply("maximum", self, min) if max is None else apply("minimum", self, max)


def _foreign(function: Any, arguments: tuple[Any, ...], keywords: dict[str, Any] | None) -> Any:
    """Serves a function of NumPy's, if we have the same. Its keywords would change its meaning."""
    name = _ALIASES.get(function.__name__, function.__name__)
    if name == "matmul" and not keywords and any(isinstance(argument, Value) for argument in arguments):
        return matmul(*arguments)
    if name not in _FUNCTIONS or keywords:
        return NotImplemented
    return _clamp(*arguments) if name == "clamp" else apply(name, *arguments)


def _array_ufunc(_: object, ufunc: Any, method: str, *arguments: Any, **keywords: Any) -> Any:
    return _foreign(ufunc, arguments, keywords) if method == "__call__" else NotImplemented


def _array_function(
    _: object, function: Any, _types: object, arguments: tuple[Any, ...], keywords: dict[str, Any]
) -> Any:
    return _foreign(function, arguments, keywords)


def _no_truth(_: object) -> NoReturn:
    raise TypeError("a formula has no truth value; use where(condition, a, b), and & | ~ for and, or and not")


def _truth_of_value(value: Value) -> bool:
    """`bias or x` asks only whether there is a value, but `if x > 0` asks what no graph can know."""
    return _no_truth(value) if value.dtype == "bool" else True


def add_operators() -> None:
    # PyTorch's method `where` has its arguments in another order than the function, so we have only the function.
    shared: dict[str, object] = {name: _method(name) for name in _FUNCTIONS - {"where"}}
    shared |= {f"__{operator}__": _method(name) for operator, name in (_ARITHMETIC | _UNREFLECTED).items()}
    shared |= {f"__r{operator}__": _reflected(name) for operator, name in _ARITHMETIC.items()}
    shared |= {
        "clamp": _clamp,
        "cast": lambda self, dtype: apply(_native.dtype_name(dtype), self),
        "__pos__": lambda self: self,
        "__array_ufunc__": _array_ufunc,
        "__array_function__": _array_function,
    }
    # Values are kept in lists and dictionaries, so `==` stays their identity.
    only_exprs = {"__eq__": _method("eq"), "__ne__": _method("ne"), "__hash__": None, "__bool__": _no_truth}
    only_values = {
        "__bool__": _truth_of_value,
        "__matmul__": lambda a, b: matmul(a, b),
        "__rmatmul__": lambda b, a: matmul(a, b),
    }
    for kind, attributes in ((Value, shared | only_values), (Expr, shared | only_exprs)):
        for name, attribute in attributes.items():
            setattr(kind, name, attribute)

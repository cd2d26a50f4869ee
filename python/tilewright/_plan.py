import typing
from collections.abc import Callable
from typing import ParamSpec, overload

from tilewright import fft
from tilewright._native import Plan, PlanRequest, operator_names

_Arguments = ParamSpec("_Arguments")
_OPERATORS = list(dict.fromkeys(operator_names() + fft.__all__))


@overload
def plan(op: Callable[..., object], /, *args: object, constant_weight: bool, **kwargs: object) -> Plan: ...
@overload
def plan(op: Callable[_Arguments, object], /, *args: _Arguments.args, **kwargs: _Arguments.kwargs) -> Plan: ...
def plan(op: Callable[..., object], /, *args: object, constant_weight: object = False, **kwargs: object) -> Plan:
    """Plan the call `op(*args, **kwargs)` without running it.

    The arrays give only their dtypes, shapes and strides, to which the plan is then bound. An `out` among the
    keywords binds the result's strides too; without one, they are the operator's usual ones.

        p = plan(softmax, x, axis=-1)
        y = p(x)

    The plan takes every array again, with the optional ones that were given here:

        p = plan(group_norm, x, 32, weight, bias)
        y = p(x, weight, bias)

    Args:
        op: An operator of this package, such as `softmax`.
        args, kwargs: Its arguments.
        constant_weight: For a convolution with a weight: packs a copy of it now, and keeps a reference to the bias.
            The plan is then called as `p(x)`. It also takes all the arrays, but does not read that weight.
    """
    ours = str(getattr(op, "__module__", "")).startswith("tilewright.")
    if not ours or getattr(op, "__name__", None) not in _OPERATORS:
        raise TypeError(f"plan: op is {op!r}; it must be one of the functions {', '.join(_OPERATORS)}")
    kwargs["backend"] = PlanRequest(kwargs.get("backend"), constant_weight)
    return typing.cast(Plan, op(*args, **kwargs))

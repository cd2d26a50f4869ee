import sys
import typing
from collections.abc import Callable
from typing import ParamSpec, overload

from tilewright import fft
from tilewright._native import Plan, PlanRequest, operator_names

_Arguments = ParamSpec("_Arguments")
_OPERATORS = list(dict.fromkeys(operator_names() + fft.__all__))


def _show_progress(line: str) -> None:
    if sys.stderr is not None and sys.stderr.isatty():
        print(line, file=sys.stderr)


def _listener(tune: object) -> Callable[[int, int, str, float, float], object] | None:
    if tune is False:
        return None
    show = _show_progress if tune is True else tune
    if not callable(show):
        raise TypeError(f"plan: tune is {tune!r}; it must be True, False or a function that takes a line of text")
    return lambda number, most, what, own, planners: show(
        f"{number:2}/{most} {own * 1e6:12.1f} us {planners / own:6.2f}x  {what}"
    )


@overload
def plan(op: Callable[..., object], /, *args: object, constant_weight: bool, **kwargs: object) -> Plan: ...
@overload
def plan(
    op: Callable[..., object], /, *args: object, tune: bool | Callable[[str], object], **kwargs: object
) -> Plan: ...
@overload
def plan(op: Callable[_Arguments, object], /, *args: _Arguments.args, **kwargs: _Arguments.kwargs) -> Plan: ...
def plan(
    op: Callable[..., object],
    /,
    *args: object,
    constant_weight: object = False,
    tune: object = False,
    **kwargs: object,
) -> Plan:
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
        constant_weight: For a convolution with a weight, or `matmul` and its `b`: packs a copy of it now, and keeps
            a reference to the bias. The plan is then called as `p(x)`. It also takes all the arrays, and then
            refuses a weight whose values are not those that it packed.
        tune: Times the strategies and nearby tile sizes on these arrays, and keeps the winner in the bank (see
            `use_bank`). That takes about a second, or a few runs of each if that is longer. Progress goes to a
            terminal, or to a function given in place of True.
    """
    ours = str(getattr(op, "__module__", "")).startswith("tilewright.")
    if not ours or getattr(op, "__name__", None) not in _OPERATORS:
        raise TypeError(f"plan: op is {op!r}; it must be one of the functions {', '.join(_OPERATORS)}")
    kwargs["backend"] = PlanRequest(kwargs.get("backend"), constant_weight, _listener(tune))
    return typing.cast(Plan, op(*args, **kwargs))

"""Tilewright as an entrant."""

from collections.abc import Callable
from functools import partial
from typing import Any

import tilewright
from bench.task import Form, Task
from bench.timing import calling

# A call shorter than this may use a plan and `out`, as the peers use primitives built once.
_SHORT_CALL = 20e-6


def operator_named(name: str) -> Callable[..., Any] | None:
    """The package's function with a name like "softmax" or "fft.fftn", if it has one."""
    found: object = tilewright
    for part in name.split("."):
        found = getattr(found, part, None)
    return found if callable(found) else None


def our_call(task: Task, **options: object) -> partial[Any]:
    """The one-shot call, with further options."""
    function: Any = operator_named(task.case.op)
    unnamed = len(task.inputs) - len(task.keywords)
    named = dict(zip(task.keywords, task.inputs[unnamed:], strict=True))
    inputs = [task.inputs] if task.variadic else task.inputs[:unnamed]
    given = {**task.case.args, **task.options, **options}
    leading = [given.pop(task.leading_option)] if task.leading_option else []
    return partial(function, *leading, *inputs, **named, **given)


def our_baseline(task: Task, strategy: str | None = None) -> Callable[[], object] | None:
    """The call that the task is to cost little more than, if it has one."""
    return our_call(task, **task.baseline, strategy=strategy) if task.baseline else None


def our_forms(task: Task, strategy: str | None = None) -> tuple[str, list[Form]]:
    """The strategy that runs, and the forms. Raises what the package raises if it cannot plan the task."""
    call = our_call(task, strategy=strategy) if strategy else our_call(task)
    if task.case.constant_weight:
        plan = tilewright.plan(call.func, *call.args, **call.keywords, constant_weight=True, out=task.outputs[0])
        return plan.strategy, [Form("packed weight", partial(plan, task.inputs[0], out=task.outputs[0]))]
    plan = tilewright.plan(call.func, *call.args, **call.keywords)
    forms = [Form("one shot", call, lambda result: result)]
    if calling(forms[0].run)(0.002) < _SHORT_CALL:
        out: Any = task.outputs if isinstance(call(), tuple) else task.outputs[0]
        forms.append(Form("plan and out", partial(plan, *task.inputs, out=out)))
    return plan.strategy, forms

from typing import Any

from tilewright._formulas import add_operators
from tilewright._native import Expr, Value, apply, bind_operator
from tilewright._types import ArrayLike, DTypeLike, Formula, Real, Result

_elementwise = bind_operator("elementwise", "dtype")
add_operators()


def elementwise(
    expr: Formula,
    *xs: ArrayLike,
    dtype: DTypeLike | None = None,
    out: ArrayLike | None = None,
    strategy: str | None = None,
    backend: str | None = None,
) -> Result:
    """Evaluate a formula for each element, in one pass and with one rounding to the result's dtype.

        y = elementwise(lambda a, b: (a * b + 1).tanh(), x, scale)

    Args:
        expr: A function with an argument for each operand. It is called once, on `Expr`s, and may use arithmetic,
            comparisons, numbers, `where`, methods such as `tanh`, and NumPy's functions of the same names. Text
            such as "tanh(a * b + 1)" will do too.
        xs: 1 to 16 arrays of any real dtypes, which are broadcast against each other as in NumPy.
        dtype: The result's. By default it is bool for a comparison, NumPy's dtype for arithmetic on integers,
            which is exact, and otherwise the widest float dtype that leads to the result.
        out, strategy, backend: As for every operator; see `help(tilewright)`. `out` may be one of `xs`.
    """
    return _elementwise(xs, expr, dtype, out, strategy, backend)


def where(condition: Expr | Value, then: Expr | Real | ArrayLike, otherwise: Expr | Real | ArrayLike) -> Any:
    """Choose between two terms of a formula, or two values of a graph, by whether the condition is other than 0."""
    return apply("where", condition, then, otherwise)

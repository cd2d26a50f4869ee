from typing import Any

import numpy as np
import pytest

import tilewright as tw
from accuracy import normal
from support import assert_same_bits, misaligned

X = normal((2, 6, 5), "float32")
WEIGHT, BIAS = normal((6,), "float32", seed=1), normal((6,), "float32", seed=2)
STATISTIC = np.ones((2, 3), np.float32)
FORWARD: dict[str, Any] = {"x": X, "groups": 3}
BACKWARD: dict[str, Any] = {**FORWARD, "grad": X, "mean": STATISTIC, "rstd": STATISTIC}


@pytest.mark.parametrize(("op", "arguments"), [(tw.group_norm, FORWARD), (tw.group_norm_grad, BACKWARD)])
@pytest.mark.parametrize(
    ("keyword", "value", "error", "complaint"),
    [
        ("x", X.astype(np.int32), TypeError, "has dtype int32"),
        ("x", X[0, 0], ValueError, "has shape"),
        ("groups", 4, ValueError, "is 4.*divide the 6 channels"),
        ("groups", 0, ValueError, "is 0"),
        ("groups", None, TypeError, "is None"),
        ("weight", WEIGHT[:3], ValueError, "has shape.*per channel"),
        ("weight", WEIGHT.astype(np.float64), TypeError, "has dtype float64"),
        ("weight", WEIGHT.tolist(), TypeError, "has type list"),
        ("bias", BIAS[None], ValueError, "has shape.*per channel"),
        ("bias", BIAS.astype(np.int64), TypeError, "has dtype int64"),
        ("bias", misaligned(BIAS), TypeError, "is misaligned"),
        ("activation", "tan", ValueError, "is 'tan'"),
        ("activation", True, TypeError, "is True"),
        ("layout", "NHWC", ValueError, "is 'NHWC'.*channels_last"),
    ],
)
def test_shared_arguments(
    op: Any, arguments: dict[str, Any], keyword: str, value: Any, error: type[Exception], complaint: str
) -> None:
    with pytest.raises(error, match=rf"^{op.__name__}: {keyword} {complaint}"):
        op(**{**arguments, keyword: value})


@pytest.mark.parametrize(("eps", "error"), [(-1e-5, ValueError), (np.nan, ValueError), (None, TypeError)])
def test_wrong_eps(eps: Any, error: type[Exception]) -> None:
    with pytest.raises(error, match=r"^group_norm: eps is "):
        tw.group_norm(X, 3, eps=eps)


def test_eps_is_not_rounded_to_the_inputs_type() -> None:
    _, _, rstd = tw.group_norm(np.ones((1, 2), np.float16), 1, eps=2.0**-40, return_stats=True)
    assert rstd.item() == pytest.approx(2.0**20, rel=4e-6)


@pytest.mark.parametrize(
    ("keyword", "value", "error"),
    [
        ("grad", X[:1], ValueError),
        ("grad", X.astype(np.float16), TypeError),
        ("mean", STATISTIC.ravel(), ValueError),
        ("mean", STATISTIC.astype(np.float64), TypeError),
        ("rstd", STATISTIC.T, ValueError),
        ("rstd", None, TypeError),
    ],
)
def test_wrong_inputs_of_the_gradient(keyword: str, value: Any, error: type[Exception]) -> None:
    with pytest.raises(error, match=rf"^group_norm_grad: {keyword} "):
        tw.group_norm_grad(**{**BACKWARD, keyword: value})


def test_wrong_out_is_refused_and_untouched() -> None:
    dx, dweight = np.ones_like(X), np.ones_like(WEIGHT)
    with pytest.raises(TypeError, match=r"^group_norm_grad: out is one array; .*\(dx, dweight, dbias\)"):
        tw.group_norm_grad(**BACKWARD, out=dx)  # type: ignore[arg-type]
    with pytest.raises(ValueError, match=r"^group_norm_grad: dbias has shape"):
        tw.group_norm_grad(**BACKWARD, out=(dx, dweight, np.ones((1, 6), np.float32)))
    with pytest.raises(ValueError, match=r"^group_norm_grad: dweight overlaps weight"):
        tw.group_norm_grad(**BACKWARD, weight=dweight, out=(dx, dweight, BIAS.copy()))
    with pytest.raises(TypeError, match=r"^group_norm: rstd has dtype float64; it must be float32"):
        tw.group_norm(X, 3, WEIGHT, return_stats=True, out=(dx, STATISTIC.copy(), np.ones((2, 3))))
    assert (dx == 1).all()
    assert (dweight == 1).all()


def test_plan_takes_new_optional_inputs_in_order_or_by_name() -> None:
    plan = tw.plan(tw.group_norm, X, 3, np.empty_like(WEIGHT), np.empty_like(BIAS))
    expected = tw.group_norm(X, 3, WEIGHT, BIAS)
    assert_same_bits(plan(X, WEIGHT, BIAS), expected)
    assert_same_bits(plan(X, WEIGHT, bias=BIAS), expected)
    assert_same_bits(plan(bias=BIAS, x=X, weight=WEIGHT), expected)
    with pytest.raises(TypeError, match=r"^group_norm: bias is float64 .*the plan was made for float32"):
        plan(X, WEIGHT, BIAS.astype(np.float64))


def test_plan_takes_none_for_the_inputs_that_it_lacks() -> None:
    plan = tw.plan(tw.group_norm, X, 3, None, BIAS)
    for y in (plan(X, BIAS), plan(X, None, BIAS), plan(X, weight=None, bias=BIAS)):
        assert_same_bits(y, tw.group_norm(X, 3, bias=BIAS))


@pytest.mark.parametrize(
    ("positional", "named", "given"),
    [
        ((X,), {}, r"\(x\)"),
        ((X, WEIGHT, BIAS), {}, "3 inputs"),
        ((X, WEIGHT, None), {}, r"\(x, weight\)"),
        ((X,), {"weight": WEIGHT}, r"\(x, weight\)"),
        ((X, BIAS), {"bias": BIAS}, r"\(x, bias, bias\)"),
        ((X, BIAS), {"eps": None}, r"\(x, bias, eps\)"),
    ],
)
def test_plan_refuses_other_inputs(positional: tuple[Any, ...], named: dict[str, Any], given: str) -> None:
    with pytest.raises(TypeError, match=rf"^group_norm: the plan was given {given}; it takes \(x, bias\)$"):
        tw.plan(tw.group_norm, X, 3, bias=BIAS)(*positional, **named)

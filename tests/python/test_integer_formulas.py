"""Integers in formulas and epilogues are exact, and have NumPy's types."""

import itertools
from typing import Any

import numpy as np
import pytest

import tilewright as tw
from support import every_way

INTEGERS = ["int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64"]
TIME = 1_700_000_000_123_456_789

# NumPy evaluates each as it stands. No step before the last can overflow, unless the last wraps in the same way.
CLOSED = {
    "copy": lambda a, b: +a,
    "ring": lambda a, b: (a + b) * b - 3 * a,
    "neg": lambda a, b: -a,
    "abs": lambda a, b: abs(a),
    "sign": lambda a, b: np.sign(a),
    "power": lambda a, b: a**3,
    "extremes": lambda a, b: np.minimum(np.maximum(a, b), np.maximum(a, 5)),
    "clip": lambda a, b: np.clip(a, np.minimum(b, 7), 100),
    "where": lambda a, b: np.where(b, a, np.where(a > b, b, 1)),
    "count": lambda a, b: (a > 0) * 2 + (b > 0),
}
COMPARISONS = [np.less, np.less_equal, np.greater, np.greater_equal, np.equal, np.not_equal]


def edges(dtype: str) -> Any:
    limits = np.iinfo(dtype)
    near = [sign * 2**power + step for sign in (1, -1) for power in (0, 7, 24, 31, 53, 62) for step in (-1, 0, 1)]
    values = [limits.min, limits.min + 1, limits.max - 1, limits.max, 2**63 - 1, 2**63, *near]
    return np.array([value for value in values if limits.min <= value <= limits.max], dtype)


def assert_gives(expected: Any, formula: Any, *xs: Any, **options: Any) -> None:
    for label, y in every_way(tw.elementwise, formula, *xs, **options):
        assert y.dtype == expected.dtype, label
        np.testing.assert_array_equal(y, np.broadcast_to(expected, y.shape), label)


@pytest.mark.parametrize("dtype", INTEGERS)
@pytest.mark.parametrize("name", CLOSED)
def test_operations_that_are_closed_over_integers(name: str, dtype: str) -> None:
    a, b = edges(dtype), edges(dtype)[:, None]
    assert_gives(CLOSED[name](a, b), CLOSED[name], a, b)


@pytest.mark.parametrize(("first", "second"), list(itertools.product(INTEGERS, repeat=2)))
def test_two_types_meet_as_in_numpy(first: str, second: str) -> None:
    a, b = edges(first), edges(second)[:, None]
    for function in (np.subtract, np.maximum):
        assert_gives(function(a, b), function, a, b)
    for function in COMPARISONS:
        assert_gives(function(a.astype(object), b.astype(object)), function, a, b)


@pytest.mark.parametrize("dtype", ["uint8", "int32", "int64", "uint64"])
@pytest.mark.parametrize("constant", [-(2**63), -1, 2**24 + 1, 2**53 + 1, 2**63 - 1, 2**64 - 1])
def test_a_constant_is_compared_exactly(dtype: str, constant: int) -> None:
    x = edges(dtype)
    assert_gives(x.astype(object) >= constant, f"a >= {constant}", x)
    assert_gives(x.astype(object) == constant, lambda a: a == constant, x)


def test_a_comparison_of_unsigned_integers_is_a_bool_like_any_other() -> None:
    assert_gives(np.array([True]), "(a > 0) > b", np.array([5], "uint64"), np.array([-1]))


def test_neighbouring_constants_have_plans_of_their_own() -> None:
    for step in range(3):
        assert_gives(np.array([-step]), f"a - {TIME + step}", np.array([TIME]))


def test_an_integer_becomes_a_float_only_where_it_meets_one() -> None:
    times, x = TIME + np.arange(40), np.linspace(-1, 1, 40, dtype="float32")
    assert_gives((times - TIME) / 4, lambda t: (t - TIME) / 4, times)
    assert_gives(np.where(times == TIME + 3, x, -x), lambda t, x: np.where(t == TIME + 3, x, -x), times, x)
    assert_gives(np.where(x > 0, times, -1), "where(b > 0, a, -1)", times, x)
    assert_gives(np.array([400.0], "float32"), "a * 2.0", np.array([200], "uint8"))
    assert_gives(np.array([1e30]), "a * 10 ** 30", np.array([1]))


def test_narrow_integers_do_not_overflow_on_the_way() -> None:
    x = np.array([0, 200, 255], "uint8")
    assert_gives(np.array([-64, 36, 63.5], "float32"), "(a - 128) / 2", x)
    assert_gives(np.array([0, 255, 255], "uint8"), "minimum(a + a, 255)", x)
    assert_gives(np.array([0, 60_000, 76_500]), "a * 300", x)
    assert_gives(np.array([2**32 - 2]), "a + a", np.array([2**31 - 1], "int32"), dtype="int64")
    assert_gives(np.array([2**31 - 1], "int32"), "maximum(a + 1, 0) - 1", np.array([2**31 - 1], "int32"))
    assert_gives(np.array([True]), "a * a * a + 1 > a ** 3", np.array([32767], "int16"))
    assert_gives(np.array([0, 1, 2]), "(a > 0) + (a > 200)", x)


def test_a_negative_power_of_an_integer() -> None:
    assert_gives(
        np.array([1, -1, 1, 0, 3**39]), "a ** b", np.array([1, -1, -1, 2, 3]), np.array([-5, -3, -2, -1, 39])
    )
    assert_gives(np.array([0.5]), "a ** -1", np.array([2]))


@pytest.mark.parametrize("source", ["int32", "int64", "uint64", "float32"])
@pytest.mark.parametrize("dtype", ["bool", *INTEGERS, "float16", "float32", "float64"])
def test_casts_are_those_of_the_operator(source: str, dtype: str) -> None:
    x = edges("int64").astype(source) if source == "float32" else edges(source)
    expected = tw.cast(x, dtype)
    assert_gives(expected, "a", x, dtype=dtype)
    assert_gives(expected, f"{dtype}(a)", x)
    assert_gives(expected, f"maximum({dtype}(a), {dtype}(a))", x)


def test_a_graph_computes_indices() -> None:
    graph = tw.Graph()
    positions = graph.input_like(np.array([TIME]))
    graph.output(tw.take(graph.constant(np.arange(5.0)), positions - TIME + 1))
    assert graph.plan()(np.array([TIME + 2])).tolist() == [3]


RNG = np.random.default_rng(0)
X = RNG.integers(-3, 4, (2, 20, 5, 6)).astype("float32")
W = RNG.integers(-3, 4, (20, 20, 1, 1)).astype("float32")
WITH_EPILOGUES = {
    "matmul": (tw.matmul, X, X[0, 0, :1].repeat(6, 0), X[0, 0, 0]),
    "conv": (tw.conv, X, W, W[0, :, 0, 0]),
    "depthwise": (lambda *xs, **options: tw.conv(*xs, groups=20, **options), X, W[:, :1]),
    "batch_norm": (
        lambda *xs, **options: tw.batch_norm(*xs, eps=0, **options),
        X,
        np.zeros_like(W[0, :, 0, 0]),
        np.ones_like(W[0, :, 0, 0]),
    ),
}
EPILOGUES = {
    "int32": ("a + b - 16777216", 2**24 + RNG.integers(0, 9, X.shape).astype("int32")),
    "int64": (f"where(b == {TIME}, a, b - {TIME})", TIME + RNG.integers(0, 3, (5, 1))),
    "float64": ("(a + b - 1) * 2 ** 30", 1 + RNG.integers(0, 9, (20, 1, 1)) / 2**30),
    "cast": ("float64(a) + b - b", np.full(X.shape, 2**30, "float32")),
    "float16": ("where(b == 0.1, a, 0)", np.full(6, 0.1, "float16")),
}


@pytest.mark.parametrize("operator", WITH_EPILOGUES)
@pytest.mark.parametrize("name", EPILOGUES)
@pytest.mark.parametrize("backend", ["reference", "cpu"])
def test_an_epilogue_gives_what_the_formula_would_afterwards(operator: str, name: str, backend: str) -> None:
    function, *inputs = WITH_EPILOGUES[operator]
    formula, operand = EPILOGUES[name]
    expected = tw.elementwise(formula, function(*inputs), operand, dtype="float32")
    assert expected.any()
    np.testing.assert_array_equal(function(*inputs, epilogue=(formula, operand), backend=backend), expected)


def test_an_epilogue_refuses_bitwise_operators() -> None:
    with pytest.raises((TypeError, ValueError), match=r"^conv: .*only conditions"):
        tw.conv(X, W, epilogue=("a * (b & 1)", np.arange(6)))


# Each step is exact or correctly rounded, and none that is fused would round less, so the back ends must agree.
STEPS = [
    *(f"{{}} {operator} {{}}" for operator in ["+", "-", "<", ">=", "==", "!="]),
    *(f"{name}({{}})" for name in ["-", "abs", "sign", "relu", "floor", "bool", "float16", "float32", *INTEGERS]),
    "{} / 4",
    "maximum({}, {})",
    "clamp({}, {}, {})",
    "where({}, {}, {})",
    "({} > 0) & ~({} > {})",
    "float32({} * {})",
]


@pytest.mark.parametrize("seed", range(8))
def test_the_cpu_agrees_with_the_reference_on_any_mixture(seed: int) -> None:
    rng = np.random.default_rng(seed)
    for _ in range(150):
        dtypes = rng.choice(["bool", "float32", *INTEGERS[: rng.choice([5, 8])]], 4).tolist()
        shapes = [(3, 70), (3, 1), (70,)]
        xs = [
            rng.choice(edges(t if t in INTEGERS else "int32"), s).astype(t)
            for t, s in zip(dtypes, shapes, strict=False)
        ]
        names = ["a", "b", "c", rng.choice(["0", "-1", "3", "0.5", "2 ** 40 + 1", str(2**64 - 1)])]
        text = f"k = {names.pop()}; "
        names.append("k")
        for index in range(rng.integers(1, 7)):
            text += f"t{index} = {rng.choice(STEPS).format(*rng.permutation([names[-1], *rng.choice(names, 2)]))}; "
            names.append(f"t{index}")
        text += names[-1]
        dtype = dtypes[3] if rng.random() < 0.5 else None
        expected = tw.elementwise(text, *xs, dtype=dtype, backend="reference")
        np.testing.assert_array_equal(tw.elementwise(text, *xs, dtype=dtype), expected, f"{text} on {dtypes}")

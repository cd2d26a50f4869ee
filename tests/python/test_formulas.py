"""How Python spells a formula, for `elementwise`, an epilogue and a graph's values."""

import numpy as np
import pytest

import tilewright as tw

RNG = np.random.default_rng(0)
A, B = RNG.standard_normal((2, 5, 12), np.float32)
IMAGES = RNG.standard_normal((2, 4, 6, 6), np.float32)
FILTERS = RNG.standard_normal((4, 4, 3, 3), np.float32)
BIAS = RNG.standard_normal(4, np.float32)

# NumPy evaluates each of these as it stands.
FORMULAS = {
    "arithmetic": lambda a, b: (a * b + 1) / (2 + abs(b)) - (-a),
    "reflected": lambda a, b: 3 - a + 2 / (1 + b**2) + 2**a,
    "numpy-scalars": lambda a, b: np.float32(2) * a + np.int64(3) * b - np.float64(0.5),
    "ufuncs": lambda a, b: np.maximum(np.tanh(a), np.exp(-np.square(b))) + np.rint(a),
    "where": lambda a, b: np.where((a > 0) & ~(b >= 0.5) | (b > 1), a, 0.25),
    "equality": lambda a, b: np.where((np.floor(a) == np.floor(b)) | (a != a), a, b),
    "clip": lambda a, b: np.clip(a, -0.5, 0.5) + np.clip(b, None, 0) + np.clip(a, 0.25, None),
    "unused": lambda a, b: +b,
}


@pytest.mark.parametrize("name", FORMULAS)
def test_a_function_is_traced(name):
    formula = FORMULAS[name]
    expected = formula(A.astype(np.float64), B.astype(np.float64))
    np.testing.assert_allclose(tw.elementwise(formula, A, B), expected, rtol=1e-6, atol=1e-6)


@pytest.mark.parametrize("name", sorted(set(FORMULAS) - {"equality"}))
def test_a_graphs_values_have_the_same_operators(name):
    graph = tw.Graph()
    graph.output(FORMULAS[name](graph.input_like(A), graph.input_like(B)))
    np.testing.assert_allclose(graph.plan()(A, B), FORMULAS[name](A, B), rtol=1e-6, atol=1e-6)


def test_an_array_beside_a_value_is_a_constant_on_either_side():
    graph = tw.Graph()
    x = graph.input_like(A)
    graph.output(B[0] - x, tw.where(x > B, x, B).cast("float16"))
    difference, larger = graph.plan()(A)
    assert (difference == B[0] - A).all()
    assert larger.dtype == np.float16
    assert (larger == np.maximum(A, B).astype(np.float16)).all()


def test_values_cannot_be_mistaken_for_truths():
    graph = tw.Graph()
    x = graph.input_like(A)
    for mistake in (lambda: tw.where(x == 1, x, 5), lambda: x * (x != 0), lambda: max(x, 5)):
        with pytest.raises(TypeError, match=r"x\.eq|no truth value"):
            mistake()
    assert (x or None) is x
    assert x in [graph.input_like(B), x]
    graph.output(tw.where(x.eq(A[0, 0]), x, 0) @ B.T)
    np.testing.assert_allclose(graph.plan()(A, B)[0], A[0, 0] * B[:, 0])


def test_text_and_an_expr_mean_the_same_as_a_function():
    expected = tw.elementwise(lambda a, b: (a * b + 1).tanh().clamp(min=0), A, B)
    text = "maximum(tanh(a * b + 1), 0)"
    assert str(tw.Expr(text)) == text
    for formula in (text, tw.Expr(text)):
        assert (tw.elementwise(formula, A, B) == expected).all()


def test_a_closure_that_changes_gives_another_plan():
    for factor in (2.0, 3.0, -0.0, 0.0):
        assert tw.elementwise(lambda a: a * factor, A).tobytes() == (A * np.float32(factor)).tobytes()  # noqa: B023


def test_a_plan_takes_a_list_or_the_arrays_themselves():
    plan = tw.plan(tw.elementwise, "a - b", A, B)
    for result in (plan(A, B), plan([A, B]), plan(x1=B, x0=A)):
        assert (result == A - B).all()
    with pytest.raises(TypeError, match=r"given 1 inputs; it takes \(x0, x1\)"):
        plan([A])


@pytest.mark.parametrize(
    ("formula", "error", "words"),
    [
        (lambda a: a if a > 0 else 0, TypeError, "no truth value; use where"),
        (lambda a: max(a, 0), TypeError, "no truth value"),
        (lambda a: a + B, TypeError, "pass an array as an operand"),
        (lambda a: B + a, TypeError, "pass an array as an operand"),
        (lambda a: a * 1j, TypeError, "real number"),
        (lambda a: np.arctan(a), TypeError, "arctan"),
        (lambda a: np.round(a, 2), ValueError, "round"),
        (lambda a: None, TypeError, "returned None"),
        (lambda a, b: a, TypeError, "missing 1 required"),
        ("a +", ValueError, "a \\+"),
        ("a + b", ValueError, "elementwise"),
        (3, TypeError, "expr is 3"),
    ],
)
def test_what_is_no_formula_is_refused(formula, error, words):
    with pytest.raises(error, match=words):
        tw.elementwise(formula, A)


def test_a_formula_needs_an_operand():
    with pytest.raises(ValueError, match="xs is empty"):
        tw.elementwise(lambda: 1)


def shortcut(y, x, scale):
    return (y * scale + x).relu()


SCALE = BIAS.reshape(4, 1, 1)
BLOCK = np.maximum(tw.conv(IMAGES, FILTERS, BIAS, padding=1) * SCALE + IMAGES, 0)


@pytest.mark.parametrize("constant_weight", [False, True])
def test_a_plan_takes_an_epilogues_operands_last(constant_weight):
    options = {"padding": 1, "epilogue": (shortcut, IMAGES, SCALE)}
    plan = tw.plan(tw.conv, IMAGES, FILTERS, BIAS, **options, constant_weight=constant_weight)
    results = [tw.conv(IMAGES, FILTERS, BIAS, **options), plan(IMAGES, FILTERS, BIAS, IMAGES, SCALE)]
    if constant_weight:
        results += [plan(IMAGES, IMAGES, SCALE), plan(IMAGES, x2=SCALE, x1=IMAGES)]
    for result in results:
        np.testing.assert_allclose(result, BLOCK, atol=1e-5)


def test_a_constant_weight_without_a_bias_does_not_take_an_operand_for_one():
    plan = tw.plan(tw.conv, IMAGES, FILTERS, padding=1, epilogue=("a + b", IMAGES), constant_weight=True)
    other = IMAGES + 1
    np.testing.assert_allclose(plan(IMAGES, other), tw.conv(IMAGES, FILTERS, padding=1) + other, atol=1e-5)


def test_an_epilogue_in_a_graph_keeps_its_place_before_a_later_activation():
    graph = tw.Graph()
    x = graph.input_like(IMAGES)
    y = tw.conv(x, FILTERS, BIAS, padding=1, epilogue=(shortcut, x, SCALE))
    graph.output(tw.activate(y, "tanh"))
    assert "epilogue=relu(a * c + b) with x0 with" in str(graph)
    np.testing.assert_allclose(graph.plan()(IMAGES), np.tanh(BLOCK), atol=1e-5)

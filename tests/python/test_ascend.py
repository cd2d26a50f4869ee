"""The simulated back ends, through the front door. Their random cases are in the C++ tests."""

import re
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tilewright as tw
from test_plan import CALLS, as_tuple

pytestmark = pytest.mark.parametrize("backend", ["ascend910b-sim", "ascend950-sim"])

X = np.random.default_rng(0).standard_normal((2, 4, 9, 10), np.float32)
# The back end must refuse every other operator by name.
SUPPORTED = re.compile(
    "transpose|broadcast|expand|.*_packed|cast|.*softmax|pad|max_pool|group_norm|lp_norm|sum|activate|.*fftn"
    "|.*_panels|conv$|conv_transpose|conv_input_grad|quantized_conv_transpose"
)


@pytest.mark.parametrize(("op", "inputs", "options"), CALLS, ids=[op.__name__ for op, _, _ in CALLS])
def test_every_operator_agrees_with_the_reference_or_is_refused(op, inputs, options, backend):
    assert backend in tw.backends()
    if not SUPPORTED.match(op.__name__):
        with pytest.raises(NotImplementedError, match=f"^{op.__name__}: (this back end|ascend)"):
            op(*inputs, **options, backend=backend)
        return
    results = as_tuple(op(*inputs, **options, backend=backend))
    for actual, expected in zip(results, as_tuple(op(*inputs, **options, backend="reference")), strict=True):
        np.testing.assert_allclose(actual, expected, rtol=1e-5, atol=1e-5, strict=True)


def test_explain_shows_each_launch(backend):
    text = tw.plan(tw.softmax, X, backend=backend).explain()
    assert all(word in text for word in (backend, "tiling key", "blocks", "UB input", "tiling data", "workspace"))


def test_a_graph_runs_on_it(backend):
    graph = tw.Graph()
    graph.output(tw.softmax(tw.max_pool(graph.input_like(X), 2)))
    np.testing.assert_allclose(graph.plan(backend=backend)(X), tw.softmax(tw.max_pool(X, 2)), rtol=1e-5)


def test_threads_may_simulate_at_once(backend):
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda shift: tw.transpose(X + shift, backend=backend), range(8)))
    assert all(np.array_equal(result, (X + shift).T) for shift, result in enumerate(results))

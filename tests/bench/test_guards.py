"""The measures of whole models' accuracy."""

import pytest

torch = pytest.importorskip("torch")

from bench.accuracy.guards import layers_of, refusals  # noqa: E402
from bench.accuracy.networks import errors_of  # noqa: E402


@pytest.fixture
def network():
    torch.manual_seed(0)
    model = torch.nn.Sequential(torch.nn.Conv2d(64, 64, 3, padding=1), torch.nn.Conv2d(64, 64, 1)).eval()
    return model, (torch.randn(1, 64, 32, 32),)


def test_only_the_results_beside_an_outlier_count_as_refused(network):
    model, (x,) = network
    clean = refusals(layers_of(model, [x]))
    assert (clean.layers, clean.share) == (1, 0)
    x[0, 0, 1, 1] = 1e6
    assert refusals(layers_of(model, [x])).share == 7 / 32**2  # Nine of its patch's 16 windows hold it.


def test_errors_are_those_of_float32(network):
    assert all(1e-8 < error < 1e-5 for error in errors_of(network))
